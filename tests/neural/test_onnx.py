import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession

from steepest.linear import Ridge
from steepest.neural import Conv2D, Dense, Flatten, MLPClassifier, MLPRegressor, Network, to_onnx
from tests.neural.nets import NETS, samples_for

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def run(model, X):
    graph = to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    return InferenceSession(graph.SerializeToString()).run(None, {"X": X})


def assert_close(found, expected):
    assert_allclose(found, expected, 0, 100 * np.finfo(expected.dtype).eps, strict=True)


@dtypes
@pytest.mark.parametrize("name", NETS)
def test_every_layer(name, dtype, rng):
    layers, shape = NETS[name]
    X, y = samples_for(layers, (12, *shape), rng, dtype), np.tile(["a", "b", "ç"], 4)
    net = Network(layers, loss="cross_entropy", dtype=dtype, random_state=0).fit(X, y)
    for rows in (X, X[:1]):
        labels, probabilities = run(net, rows)
        assert_array_equal(labels, net.predict(rows))
        assert_close(probabilities, net.predict_proba(rows))


@dtypes
def test_every_kind_of_target(dtype, rng):
    X, options = (
        rng.normal(size=(20, 3)).astype(dtype),
        {"max_iter": 2, "tol": None, "random_state": 0},
    )
    for y in (X[:, 0] > 0, X.argmax(axis=1) + 5, 1 * (X > 0)):
        model = MLPClassifier(**options).fit(X, y)
        labels, probabilities = run(model, X)
        assert_array_equal(labels, model.predict(X), strict=True)
        assert_close(probabilities, model.predict_proba(X))
    for y in (X[:, 0], X):
        model = MLPRegressor(**options).fit(X, y)
        assert_close(*run(model, X), model.predict(X))
    images = X.reshape(2, 5, 2, 3)
    net = Network([Conv2D(4, 2)], dtype=dtype, random_state=0).build((5, 2, 3))
    assert_close(*run(net, images), net.predict(images))


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        ([Conv2D(2, 3), Flatten(), Dense()], (5, 4)),
        ([Flatten(), Dense()], (5, 4)),
        ([Flatten(), Dense()], (5, 4, 1)),
        ([Flatten(), Dense()], (1, 1)),
        ([Conv2D(3, (5, 4)), Flatten()], (5, 4, 2)),
    ],
)
@dtypes
def test_the_graph_takes_the_array_of_the_fit(layers, shape, dtype, rng):
    X = rng.integers(256, size=(12, *shape)).astype(dtype)
    net = Network(layers, loss="cross_entropy", random_state=0).fit(X, np.arange(12) % 3)
    labels, probabilities = run(net, X)
    assert_array_equal(labels, net.predict(X))
    assert_close(probabilities, net.predict_proba(X))


@pytest.mark.parametrize("shift", [5e5, 1e12])
@dtypes
def test_the_graph_takes_and_gives_unscaled_numbers(shift, dtype, rng):
    X = rng.normal([shift, 0], [1e5, 1], (50, 2)).astype(dtype)
    model = MLPRegressor(max_iter=5, tol=None, random_state=0).fit(X, X[:, 1] / 1000)
    assert_allclose(*run(model, X), model.predict(X), atol=1e-8, strict=True)


def test_only_a_fitted_network_is_taken():
    with pytest.raises(ValueError, match="model must be a Network"):
        to_onnx(Ridge())
    with pytest.raises(ValueError, match="not fitted"):
        to_onnx(MLPRegressor())
