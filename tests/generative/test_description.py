"""What `SelfSupervisedEncoder.transform` gives by default."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter, zoom
from sklearn.datasets import load_digits, load_wine
from sklearn.preprocessing import scale

import steepest
from steepest.linear import LogisticRegression
from steepest.neural import SGD, SelfSupervisedEncoder
from steepest.neural._features import image_shape


def described(X, **options):
    return SelfSupervisedEncoder(**{"max_iter": 2, "random_state": 0, **options}).fit_transform(X)


def accuracy_from_few_labels(X, y):
    """The mean over three draws of ten rows from each class."""
    X = X.reshape(len(X), -1)
    rng = np.random.default_rng(0)
    scores = []
    for _ in range(3):
        rows = np.concatenate([rng.choice(np.flatnonzero(y == c), 10, False) for c in np.unique(y)])
        model = LogisticRegression().fit(X[rows], y[rows])
        scores.append(model.score(np.delete(X, rows, axis=0), np.delete(y, rows)))
    return np.mean(scores)


def smooth(rng, *shape):
    """Images of noise, in which neighbouring pixels are alike."""
    return gaussian_filter(rng.standard_normal(shape), shape[1] / 12, axes=(1, 2))


@pytest.fixture(scope="module")
def digits():
    """Digits of 16 by 16 pixels, each at a random place in a frame of 20 by 20."""
    X, y = load_digits(return_X_y=True)
    enlarged = zoom(X[:600].reshape(-1, 8, 8), (1, 2, 2), order=1)
    corners = np.random.default_rng(0).integers(5, size=(600, 2))
    images = np.zeros((600, 20, 20))
    for image, digit, (top, left) in zip(images, enlarged, corners, strict=True):
        image[top : top + 16, left : left + 16] = digit
    return images, y[:600]


def test_few_labels_go_further_on_a_description_of_images(digits):
    X, y = digits
    description = described(X)
    least = accuracy_from_few_labels(X, y) + 0.1
    assert accuracy_from_few_labels(description, y) > least
    assert accuracy_from_few_labels(scale(description.astype(float)), y) > least


def test_training_finds_what_columns_share(rng):
    """The class shows faintly in each of 100 noisy columns."""
    y = rng.integers(4, size=2000)
    X = 0.25 * rng.standard_normal((4, 100))[y] + rng.standard_normal((2000, 100))
    trained = accuracy_from_few_labels(described(X, max_iter=10), y)
    assert trained > accuracy_from_few_labels(described(X, optimizer=SGD(1e-30)), y) + 0.02
    assert trained > accuracy_from_few_labels(X, y)


@pytest.mark.parametrize("load", [load_digits, load_wine])
def test_a_description_of_a_table_is_no_worse_than_its_columns(load):
    X, y = load(return_X_y=True)
    description = described(X, max_iter="auto")
    assert accuracy_from_few_labels(description, y) >= accuracy_from_few_labels(X, y)


def test_the_layout_and_units_of_images_do_not_matter(digits):
    X = digits[0][:100]
    expected = described(X, dtype="float64")
    for same in (X.reshape(100, -1), X[..., None], X[:, None], X * 1e-9, X * 255 - 3):
        assert_allclose(described(same, dtype="float64"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((12, 30), (12, 30, 1)), ((16, 16, 3), (16, 16, 3)), ((90, 60), (90, 60, 1)), ((4, 4), None)],
)
def test_images_of_any_shape_are_described_and_saved(shape, expected, rng, tmp_path):
    X = smooth(rng, 20, *shape)
    assert image_shape(X.reshape(20, -1), shape) == expected
    model = SelfSupervisedEncoder(max_iter=1, random_state=0).fit(X)
    description = model.transform(X)
    assert description.shape == (20, 64)
    assert np.mean(description**2) == pytest.approx(0.25 if expected else 1, rel=0.01)
    assert_allclose(model.transform(X[3:4]), description[3:4], atol=1e-3)
    steepest.save(model, tmp_path / "model")
    assert_array_equal(steepest.load(tmp_path / "model").transform(X), description)
    with pytest.raises(ValueError, match="too large for the network"):
        model.transform(X * 1e200)


def test_flat_rows_are_images_only_if_they_look_so(rng):
    assert image_shape(smooth(rng, 50, 16, 16, 3).reshape(50, -1), (768,)) == (16, 16, 3)
    noise = rng.standard_normal((200, 256))
    curves = noise.cumsum(axis=1)
    one_factor = noise + 3 * noise[:, :1]
    for X in (noise, curves, one_factor, np.ones((5, 256))):
        assert image_shape(X, (256,)) is None


@pytest.mark.parametrize(("mask", "reads_all"), [("auto", True), ("random", True), ("last", False)])
def test_only_the_last_mask_keeps_columns_from_the_description(mask, reads_all, rng):
    X = smooth(rng, 30, 16, 16)
    model = SelfSupervisedEncoder(mask=mask, max_iter=1, random_state=0).fit(X)
    changed = X.copy()
    changed[:, 12:] = 0
    assert np.array_equal(model.transform(changed), model.transform(X)) != reads_all


@pytest.mark.parametrize("X", [np.ones((1, 2)), np.zeros((9, 8, 8)), np.full((9, 5), 0.1)])
def test_rows_that_are_all_alike_are_described_by_zeros(X):
    assert_allclose(described(X), 0, atol=1e-3)
