"""Layers that a user writes."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from signal import SIGINT, raise_signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import steepest
from steepest.generative import VAE
from steepest.neural import (
    SGD,
    Adam,
    Conv1D,
    Conv2D,
    Dense,
    Embedding,
    Flatten,
    GlobalAvgPool,
    Layer,
    Network,
    Parallel,
    ReLU,
    Residual,
    Tanh,
    check_gradients,
    to_onnx,
)


class OwnTanh(Layer):
    def forward(self, x):
        return np.tanh(x)

    def backward(self, x, gradient, output):
        return gradient * (1 - output**2)


@dataclass
class OwnDense(Layer):
    units: int

    def parameters(self, shape, rng):
        return {"weights": rng.normal(size=(shape[-1], self.units)), "bias": np.zeros(self.units)}

    def forward(self, x, weights, bias):
        return x @ weights + bias

    def backward(self, x, gradient, weights):
        rows, slopes = x.reshape(-1, len(weights)), gradient.reshape(-1, self.units)
        return gradient @ weights.T, rows.T @ slopes, slopes.sum(axis=0)


class OwnFlatten(Layer):
    def forward(self, x):
        return x.reshape(len(x), -1)

    def backward(self, x, gradient):
        return gradient.reshape(x.shape)


class Mean(Layer):
    def forward(self, x):
        return x.mean(axis=1)

    def backward(self, x, gradient):
        return np.broadcast_to(gradient[:, None] / x.shape[1], x.shape)


class MaskedMean(Layer):
    def forward(self, x, mask, memo):
        memo["lengths"] = mask.sum(axis=1)[:, None]
        return x.sum(axis=1) / memo["lengths"]

    def backward(self, x, gradient, memo):
        return np.broadcast_to((gradient / memo["lengths"])[:, None], x.shape)


class Noise(Layer):
    def parameters(self, shape, rng):
        return {"size": 0.5}

    def forward(self, x, size, training, rng):
        return x + training * size * rng.normal(size=x.shape)

    def backward(self, x, gradient, training, rng):
        return gradient, training * np.sum(gradient * rng.normal(size=x.shape))


class Given(Layer):
    def __init__(self, ahead=lambda x: x, back=lambda gradient: gradient):
        self._ahead = ahead
        self._back = back

    def output_shape(self, shape):
        return shape

    def forward(self, x):
        return self._ahead(x)

    def backward(self, x, gradient):
        return self._back(gradient)


def vectors(dense, tanh, flatten, mean):
    same = tanh()
    branches = Parallel([[same], [dense(2), same]])
    return [dense(17), ReLU(), Residual([Dense(17), same]), branches, dense(3), Tanh()]


def images(dense, tanh, flatten, mean):
    return [tanh(), Conv2D(3, 2), Residual([tanh()]), flatten(), Dense(3)]


def sequences(dense, tanh, flatten, mean):
    return [dense(4), Conv1D(3, 2), tanh(), mean(), Dense(3)]


def words(dense, tanh, flatten, mean):
    return [Embedding(9, 4), Residual([dense(4), tanh()]), Conv1D(3, 2), mean(), Dense(3)]


def samples_for(layers, rng):
    if layers is words:
        return rng.integers(9, size=(20, 6)) * (
            rng.random((20, 6)) < np.linspace(0, 1, 20)[:, None]
        )
    return rng.normal(size=(20, *{vectors: (5,), images: (4, 3, 2), sequences: (5, 2)}[layers]))


@pytest.mark.parametrize(
    ("layers", "mean"),
    [(vectors, None), (images, None)]
    + [(layers, mean) for layers in (sequences, words) for mean in (Mean, MaskedMean)],
)
def test_own_layers_train_as_the_built_in_ones_do(layers, mean, rng, backend):
    X, y = samples_for(layers, rng), np.arange(20) % 3
    options = {"loss": "cross_entropy", "optimizer": Adam(0.01), "alpha": 0.1, "dtype": "float64"}
    options |= {
        "batch_size": 7,
        "shuffle": False,
        "max_iter": 2,
        "warm_start": True,
        "random_state": 0,
    }
    own = Network(layers(OwnDense, OwnTanh, OwnFlatten, mean), **options).build(X.shape[1:])
    built_in = Network(layers(Dense, Tanh, Flatten, GlobalAvgPool), **options)
    own.weights_ = built_in.build(X.shape[1:]).weights_
    assert_allclose(own.fit(X, y).loss_curve_, built_in.fit(X, y).loss_curve_)
    for found, expected in zip(own.weights_, built_in.weights_, strict=True):
        assert_allclose(found, expected, atol=1e-9)
    assert_allclose(own.predict_proba(X), built_in.predict_proba(X))


@pytest.mark.parametrize("after", [[], [Flatten()]])
def test_a_layer_gets_samples_of_two_axes_as_they_are(after):
    net = Network([OwnDense(2), *after], random_state=0).build((4, 3))
    assert net.weights_[0].shape == (3, 2)


def test_a_layer_may_be_compiled_by_numba(rng):
    numba = pytest.importorskip("numba")

    class Square(Layer):
        forward = staticmethod(numba.njit(lambda x: x * x))
        backward = staticmethod(numba.njit(lambda x, gradient: 2 * x * gradient))

    assert check_gradients(Square(), rng.normal(size=(2, 3)))["X"] < 1e-5


def test_draws_follow_the_seed_and_only_training_has_them(rng, backend):
    X = np.float32(rng.normal(size=(30, 2)))
    first, second = (Network([Noise()], random_state=0) for _ in range(2))
    outputs = first.forward(X)
    assert outputs.dtype == np.float32
    assert_array_equal(second.forward(X), outputs)
    assert (second.forward(X) != outputs).all()
    assert_array_equal(first.predict(X), X)
    first.backward(np.ones_like(X))
    assert first.gradients_[0] == pytest.approx(2 * np.sum(outputs - X), abs=1e-4)


def test_threads_clones_and_pickles_agree(rng):
    X, y = np.float32(rng.normal(size=(3000, 4))), rng.normal(size=3000)
    net = Network([Dense(64), OwnTanh(), Noise(), OwnDense(1)], max_iter=1, random_state=0)
    expected = net.fit(X, y).predict(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(net.predict, [X] * 8):
            assert_array_equal(found, expected)
    assert_array_equal(clone(net).fit(X, y).predict(X), expected)
    copy = pickle.loads(pickle.dumps(net)).set_params(layers=clone(net).layers)
    assert_array_equal(copy.partial_fit(X, y).predict(X), net.partial_fit(X, y).predict(X))


def double_in_place(x):
    x *= 2
    return x


FAULTS = [
    (lambda x: x[:, 1:], ValueError, r"returned the shape \(8, 2\)"),
    (lambda x: x[1:], ValueError, r"must be \(8, 3\)"),
    (lambda x: x > 0, ValueError, "returned bool"),
    (lambda x: x * 1j, ValueError, "returned complex128"),
    (np.float32, ValueError, "returned float32"),
    (lambda x: None, ValueError, "must return an array"),
    (lambda x: x * np.nan, ValueError, "NaN or infinity"),
    (double_in_place, ValueError, "may not change the arrays"),
    (lambda x: {}["lost"], KeyError, "lost"),
    (lambda x: raise_signal(SIGINT), KeyboardInterrupt, None),
]


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize(("fault", "kind", "message"), FAULTS)
def test_a_fault_names_the_layer_and_spares_the_model(fault, kind, message, method, rng, backend):
    X, y, layer = rng.normal(size=(8, 2)), rng.normal(size=8), Given()
    net = Network([Dense(3), Residual([layer]), Dense(1)], random_state=0).fit(X, y)
    expected = net.predict(X)
    setattr(layer, "_ahead" if method == "forward" else "_back", fault)
    for train in (net.fit, net.partial_fit):
        with pytest.raises(kind, match=message) as caught:
            train(X, y)
        assert caught.match(rf"{method} of .*Given\(\)")
    layer.__init__()
    assert_array_equal(net.predict(X), expected)


class Keeps(OwnTanh):
    def forward(self, x):
        self.x = x
        return np.tanh(x)


class Caches(OwnTanh):
    def __init__(self):
        self.cache = {}

    def forward(self, x):
        self.cache["x"] = x
        return np.tanh(x)


class Forgets(OwnDense):
    def backward(self, x, gradient, weights):
        return gradient @ weights.T


class Halves(OwnTanh):
    def forward(self, x):
        return x[:, ::2]


def starting_from(values):
    return type("Starts", (OwnTanh,), {"parameters": lambda self, shape, rng: values})()


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Keeps(), r"forward of Keeps\(\) at layers\[1\] keeps an array in self.x"),
        (Caches(), r"keeps an array in self.cache"),
        (Forgets(2), r"backward of Forgets\(units=2\) .* must return .* x, weights, bias"),
        (Layer(), r"Layer\(\) .* needs the methods forward and backward"),
        (Halves(), r"Halves\(\) .* must keep each sample's length"),
        (starting_from([1.0]), r"parameters of Starts\(\) .* must return a dict"),
        (starting_from({"rng": 1.0}), r"parameters of Starts\(\) .* named 'rng'"),
        (starting_from({"a": np.nan}), r"parameters of Starts\(\) .* finite"),
    ],
)
def test_a_layer_that_cannot_work_is_refused(layer, message):
    net = Network([Embedding(3, 2), layer, GlobalAvgPool(), Dense(1)], random_state=0)
    with pytest.raises(ValueError, match=message):
        net.fit([[1, 2], [2, 0]], [0.0, 1.0])


def test_a_divergence_elsewhere_is_not_blamed_on_the_layer(rng, backend):
    X = np.float32(rng.normal(size=(64, 4)))
    layers = [Dense(8), Dense(8), Given(), Dense(1)]
    with pytest.raises(ValueError, match="Training diverged"):
        Network(layers, optimizer=SGD(1e6), batch_size=4, random_state=0).fit(X, X[:, 0])


def test_an_exception_leaves_a_model_that_has_its_own_steps(rng):
    def fail(x):
        raise ValueError("mine")

    with pytest.raises(ValueError, match="mine"):
        VAE(encoder=[Dense(4), Given(fail)], random_state=0).fit(rng.random((20, 3)))


class Preset(Dense):
    pass


class Leaky(ReLU):
    def forward(self, x):
        return np.maximum(x, x / 2)

    def backward(self, x, gradient):
        return np.where(x > 0, gradient, gradient / 2)


def test_the_passes_of_a_built_in_layer_may_be_replaced():
    net = Network([Dense(1), Leaky()], dtype="float64", random_state=0).build(1)
    net.weights_ = [[[1.0]], [0.0]]
    assert_array_equal(net.predict([[-4.0], [4.0]]), [[-2], [4]])


@pytest.mark.parametrize("layer", [OwnTanh(), OwnDense(2), Preset(2), Leaky()], ids=repr)
def test_files_refuse_a_users_layer_by_name(layer, tmp_path):
    net = Network([Dense(2), Residual([[layer]])], random_state=0).build(2)
    with pytest.raises(ValueError, match=type(layer).__name__):
        steepest.save(net, tmp_path / "net")
    with pytest.raises(ValueError, match=type(layer).__name__):
        to_onnx(net)
    assert not list(tmp_path.iterdir())
