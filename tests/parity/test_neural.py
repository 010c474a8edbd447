import numpy as np
import pytest
import scipy.sparse as sp

from steepest.kernels import dense_backward, dense_forward
from steepest.neural import (
    SGD,
    AdaGrad,
    Adam,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAvgPool,
    GlobalMaxPool,
    MaxPool2D,
    Network,
    Tanh,
)
from tests.neural.nets import N_WORDS, NETS, samples_for
from tests.parity.harness import accumulated, assert_parity

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def joined(arrays):
    """Judge errors by the largest of all: a bias before a normalisation has no gradient."""
    return np.concatenate([np.ravel(array) for array in arrays])


@dtypes
@pytest.mark.parametrize(
    ("shape", "activation"),
    [
        ((1, 1, 1), "identity"),
        ((1, 33, 7), "relu"),
        ((7, 17, 33), "tanh"),
        ((13, 7, 100), "sigmoid"),
        ((11, 130, 17), "relu"),
        ((600, 70, 290), "tanh"),
        ((9, 1700, 65), "identity"),
    ],
)
def test_a_dense_layer(shape, activation, dtype, rng):
    n_rows, n_inputs, n_outputs = shape
    X, weights, bias, gradient = (
        rng.normal(size=size).astype(dtype)
        for size in (shape[:2], shape[1:], n_outputs, (n_rows, n_outputs))
    )
    weights /= n_inputs**0.5
    output = dense_forward(X, weights, bias, activation)
    assert_parity(
        lambda: (
            dense_forward(X, weights, bias, activation),
            dense_backward(X, weights, output, gradient, activation),
        )
    )


@dtypes
@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_activations_over_their_whole_range(activation, dtype):
    for x in (0, 1e-30, 1e-4, 0.3, 0.35, 2, 20, 80):
        for X in np.array([[[x]], [[-x]]], dtype):
            assert_parity(lambda X=X: dense_forward(X, np.ones((1, 1), dtype), [0], activation), 4)
    X = np.array([[-1e30], [1e30]], dtype)
    assert_parity(lambda: dense_forward(X, np.ones((1, 1), dtype), [0], activation), 1)


LARGE = {
    "wide": ([Dense(300), Tanh(), BatchNorm(), Dropout(), Dense(300), Tanh(), Dense(3)], (600,)),
    "images": (
        [Conv2D(20, 3), BatchNorm(), MaxPool2D(), Conv2D(7, 3, 1, 1), Flatten(), Dense(3)],
        (12, 12, 3),
    ),
    "long texts": ([Embedding(N_WORDS, 40), Conv1D(70, 5), GlobalMaxPool(), Dense(3)], (130,)),
    "wide windows": (
        [Conv1D(130, 2), Tanh(), Conv1D(20, 5, padding="same"), GlobalAvgPool(), Dense(3)],
        (12, 3),
    ),
}


@dtypes
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", [*NETS, *LARGE])
def test_the_passes(name, training, dtype, rng):
    layers, shape = (NETS | LARGE)[name]
    X, gradient = samples_for(layers, (70, *shape), rng, dtype), rng.normal(size=(70, 3))

    def call():
        net = Network(layers, dtype=dtype, random_state=0)
        results = net.forward(X, training), net.backward(gradient), net.predict(X)
        return results, joined(net.gradients_), joined([*net.running_statistics_, dtype(1)])

    assert_parity(call, roundings=200)


@pytest.mark.parametrize(
    ("loss", "optimizer", "batch_size"),
    [
        ("squared_error", SGD(0.005), 1),
        ("squared_error", SGD(0.1, momentum=0.5, weight_decay=0.1, clip_norm=0.3), 1000),
        ("cross_entropy", SGD(0.1, momentum=0.9, nesterov=True, schedule="linear"), 7),
        ("cross_entropy", AdaGrad(epsilon=1e-3), 8),
        ("binary_cross_entropy", Adam(0.01, epsilon=1e-3, weight_decay=0.1), 7),
        ("binary_cross_entropy", Adam(0.01, epsilon=1e-3, clip_norm=0.1), 7),
    ],
)
@pytest.mark.parametrize("width", [1, 7, 17, 33, 500])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_an_epoch(loss, optimizer, batch_size, width, form, rng):
    X = rng.normal(size=(15, 90)) * (rng.random((15, 90)) < 0.2)
    y = np.arange(15) % 3 if loss == "cross_entropy" else rng.random((15, 3))
    layers, weights = [Dense(width), Tanh(), Dropout(0.1), Dense(3)], np.arange(15) % 4

    def call():
        net = Network(
            layers,
            loss=loss,
            optimizer=optimizer,
            alpha=0.1,
            batch_size=batch_size,
            max_iter=1,
            random_state=0,
        )
        return net.fit(form(X), y, weights).loss_, joined(net.weights_)

    assert_parity(call, accumulated(X.shape[1] + width + len(X)))


@pytest.mark.parametrize("clip_norm", [None, 0.2])
@pytest.mark.parametrize("name", NETS)
def test_two_epochs_of_every_net(name, clip_norm, rng):
    """Without clipping, a step is fused with the backward pass."""
    layers, shape = NETS[name]
    X, y = samples_for(layers, (12, *shape), rng), np.arange(12) % 3
    optimizer = Adam(0.01, epsilon=1e-2, weight_decay=0.1, clip_norm=clip_norm)
    options = {"alpha": 0.3, "batch_size": 4, "max_iter": 2, "dtype": "float64", "random_state": 0}

    def call():
        net = Network(layers, loss="cross_entropy", optimizer=optimizer, **options).fit(X, y)
        return net.loss_, joined(net.weights_)

    assert_parity(call, roundings=1000)
