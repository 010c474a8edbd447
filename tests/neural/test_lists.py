"""Lists within lists, Residual and Parallel."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steepest
from steepest.generative import VAE
from steepest.neural import (
    Adam,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    Network,
    Parallel,
    ReLU,
    Residual,
    Tanh,
)

X = np.random.default_rng(0).normal(size=(60, 4))
LABELS = X[:, 0] * X[:, 1] > 0
NESTED = [
    [Dense(8), ReLU()],
    Residual([Parallel([[Dense(5), Tanh()], Dense(3)]), Dropout(0.1)]),
    Parallel([Dense(), [[Dense(), Tanh()]]]),
    Dense(),
]


def classifier(layers, **options):
    return Network(layers, loss="cross_entropy", optimizer=Adam(0.03), random_state=0, **options)


def test_a_list_within_a_list_stands_for_its_layers():
    flat = [Dense(5), ReLU(), Dropout(0.2), Dense(5), ReLU(), Dropout(0.2), Dense()]
    block = flat[:3]
    nested = [block, [], (Dense(5), [[ReLU()], Dropout(0.2)]), [Dense()]]
    expected = classifier(flat).fit(X, LABELS).predict_proba(X)
    assert_array_equal(classifier(nested).fit(X, LABELS).predict_proba(X), expected)


def test_the_outputs_are_the_sum_and_the_join(backend):
    layers = [Residual([Dense(4), Tanh()]), ReLU(), Parallel([[Dense(2)], [], [Dense(3), Tanh()]])]
    net = Network(layers, random_state=0)
    found = net.forward(X)
    w1, b1, w2, b2, w3, b3 = net.weights_
    summed = np.maximum(X + np.tanh(X @ w1 + b1), 0)
    assert_allclose(found, np.c_[summed @ w2 + b2, summed, np.tanh(summed @ w3 + b3)], atol=1e-14)
    w3[:] = b3[:] = 0
    assert not net.predict(X)[:, -3:].any()


def test_each_use_of_a_layer_has_its_own_weights_and_dropout(backend):
    block = [Dropout(0.5), Dense(4)]
    net = Network([Parallel([block, block])], random_state=0).build(4)
    assert not np.array_equal(net.weights_[0], net.weights_[2])
    net = Network([Parallel([Dropout(), Dropout(), Parallel([Dropout()])])], random_state=0)
    masks = np.split(net.forward(np.ones((200, 100))), 3, axis=1)
    assert_allclose(np.corrcoef([mask.ravel() for mask in masks]), np.eye(3), atol=0.03)


@pytest.mark.parametrize("last", [Dense(32), Parallel([Dense(16), Dense(16)])])
def test_values_keep_their_size_through_many_residual_blocks(last, rng):
    net = Network([Residual([Dense(32), ReLU(), last])] * 100, random_state=0)
    assert 1 < net.forward(rng.normal(size=(50, 32))).std() < 2


def test_dense_branches_take_sparse_rows(backend):
    rows = X * (X > 0.5)
    net = classifier([Parallel([[Dense(3), Tanh()], Dense(20)]), Dense()])
    expected = clone(net).fit(rows, LABELS).predict_proba(rows)
    assert_allclose(net.fit(sp.csr_array(rows), LABELS).predict_proba(sp.csr_array(rows)), expected)


def test_nested_layers_work_with_scikit_learn():
    pipeline = make_pipeline(StandardScaler(), classifier([Dense()], max_iter=100))
    search = GridSearchCV(pipeline, {"network__layers": [[Dense()], NESTED]}, cv=3).fit(X, LABELS)
    assert search.best_params_["network__layers"] == NESTED
    assert search.score(X, LABELS) > 0.9
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert_array_equal(copy.predict_proba(X), search.predict_proba(X))


def test_a_later_change_to_a_list_does_not_reach_the_fitted_net():
    inner = [Dense(3)]
    net = classifier([inner, Dense()], warm_start=True).fit(X, LABELS)
    inner.append(ReLU())
    with pytest.raises(ValueError, match="The layers or the dtype have changed"):
        net.fit(X, LABELS)


def test_a_normalisation_within_a_branch_is_seen():
    net = classifier([Residual([BatchNorm()]), Dense()])
    assert len(net.fit(X, LABELS).running_statistics_) == 2
    with pytest.raises(ValueError, match="batch of one sample"):
        net.set_params(batch_size=1).fit(X, LABELS)


def test_the_hidden_layers_of_other_models_may_be_nested():
    hidden = [[Dense(6), ReLU()], Residual([Dense(6), Tanh()])]
    model = VAE(2, encoder=hidden, decoder=hidden, max_iter=1, random_state=0).fit(X)
    assert model.transform(X).shape == (60, 2)


@pytest.mark.parametrize("wrap", [lambda inner: Residual([inner]), lambda inner: Parallel([inner])])
def test_the_deepest_nesting_trains_and_is_saved(wrap, tmp_path):
    layer = Dense(4)
    for _ in range(16):
        layer = wrap(layer)
    net = classifier([layer, Dense()], max_iter=1).fit(X, LABELS)
    steepest.save(net, tmp_path / "net")
    assert_array_equal(steepest.load(tmp_path / "net").predict_proba(X), net.predict_proba(X))
    with pytest.raises(ValueError, match="limit of 16 lists"):
        classifier([wrap(layer), Dense()]).fit(X, LABELS)


def test_endless_lists_are_refused_at_once():
    circle = [ReLU()]
    circle.append(circle)
    with pytest.raises(ValueError, match="limit of 16 lists"):
        Residual(circle)
    many = [ReLU()]
    for _ in range(10):
        many = [many] * 100
    with pytest.raises(ValueError, match="1 to 10,000 layers"):
        Residual(many)


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ([[ReLU(), [Conv2D(1, 1)]]], 4, r"layers\[0\]\[1\]\[0\], Conv2D.*shape \(4,\), but needs"),
        ([Residual([Dense(3)])], 4, r"layers\[0\], Residual, gets .* \(4,\), .* give \(3,\)"),
        (
            [ReLU(), Residual([Parallel([[], [Flatten(), Conv2D(1, 1)]])])],
            (3, 3, 1),
            r"layers\[1\].layers\[0\].branches\[1\]\[1\], Conv2D.* \(9,\)",
        ),
        ([Parallel([[], Conv2D(2, 2)])], (3, 3, 1), r"Parallel, .* give \(3, 3, 1\), \(2, 2, 2\)"),
        ([Residual([Dense()])], 4, r"layers\[0\].layers\[0\] needs its units"),
        ([[Dense(1), [ReLU]]], 4, r"layers\[0\]\[1\]\[0\] must be a layer"),
        ([[], [[]]], 4, "only empty lists"),
    ],
)
def test_an_error_gives_the_path_of_its_layer(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        Network(layers, random_state=0).build(shape)


@pytest.mark.parametrize("cls", [Residual, Parallel])
@pytest.mark.parametrize("given", [Dense(3), [], [[None]], "ab"])
def test_a_container_needs_a_list_of_layers(cls, given):
    with pytest.raises(ValueError, match=r"(layers|branches).* must be a"):
        cls(given)
