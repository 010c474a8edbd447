"""However the threads cut a step, it is the step that one thread takes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest.neural import (
    SGD,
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
    Parallel,
    ReLU,
    Residual,
    Tanh,
)


def numbers(*shape):
    return lambda rng: rng.normal(size=shape)


def sparse_rows(rng):
    return sp.csr_array(rng.normal(size=(60, 900)) * (rng.random((60, 900)) < 0.1))


def sentences(rng):
    """One is long, some are empty, and a word fills a third of them."""
    ids = rng.integers(1, 400, (48, 150))
    ids[rng.random(ids.shape) < 1 / 3] = 7
    lengths = np.r_[150, 0, 0, rng.integers(0, 40, 45)]
    return ids * (np.arange(150) < lengths[:, None])


CASES = {
    "tiles": ([Dense(330), ReLU(), Dense(275), Tanh(), Dropout(0.2)], numbers(90, 410)),
    "rows": ([Dense(90), ReLU(), Residual([Dense(90), ReLU(), Dense(90)])], numbers(200, 70)),
    "tall": ([Dense(150), BatchNorm(), ReLU(), Dense(40), ReLU()], numbers(1400, 130)),
    "branches": ([Dense(200), Parallel([[Dense(210), ReLU()], [Dense(30)]])], numbers(64, 300)),
    "sparse": ([Dense(70), ReLU()], sparse_rows),
    "winograd": (
        [Conv2D(48, 1), Tanh(), Conv2D(100, 3), Tanh(), MaxPool2D(2), Flatten()],
        numbers(40, 10, 10, 2),
    ),
    "skipping": (
        [Conv2D(100, 1), ReLU(), Conv2D(150, 3, stride=2), ReLU(), Flatten()],
        numbers(40, 5, 5, 2),
    ),
    "direct": ([Conv2D(90, 1), Tanh(), Conv2D(70, 6), Tanh(), Flatten()], numbers(40, 6, 6, 2)),
    "peaks": ([Embedding(400, 40), Conv1D(100, 3), ReLU(), GlobalMaxPool()], sentences),
    "means": ([Embedding(400, 70), Conv1D(150, 5), Tanh(), GlobalAvgPool()], sentences),
    "stacked": (
        [
            Embedding(400, 40),
            Conv1D(50, 3),
            Dropout(0.2),
            Residual([Conv1D(50, 3, padding="same")]),
            Parallel([[Conv1D(40, 2), GlobalMaxPool()], [GlobalAvgPool()]]),
        ],
        sentences,
    ),
}


def outputs_after_training(layers, X, y, n_threads, batch_size=None, **options):
    model = Network(
        [*layers, Dense(1)],
        loss="squared_error",
        optimizer=SGD(0.01, **options),
        batch_size=batch_size or len(y) // 2,
        max_iter=1,
        dtype=np.float64,
        random_state=0,
    )
    with steepest.config_context(n_threads=n_threads):
        return model.fit(X, y).predict(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"clip_norm": 0.5}], ids=["fused", "clipped"])
@pytest.mark.parametrize("name", CASES)
def test_a_fit_repeats_and_agrees_with_one_thread(rng, name, options):
    layers, make_rows = CASES[name]
    X = make_rows(rng)
    y = rng.normal(size=X.shape[0])
    alone = outputs_after_training(layers, X, y, 1, **options)
    for n_threads in (3, 16, 64):
        found = outputs_after_training(layers, X, y, n_threads, **options)
        assert_allclose(found, alone, atol=1e-10)
    assert_array_equal(outputs_after_training(layers, X, y, 64, **options), found)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"clip_norm": 0.5}], ids=["fused", "clipped"])
@pytest.mark.parametrize(
    ("layers", "make_rows", "batch_size"),
    [([Dense(40), Tanh()], numbers(700, 300), 110), (*CASES["peaks"], 5)],
    ids=["numbers", "words"],
)
def test_batches_that_are_loaded_ahead_are_the_right_ones(
    rng, layers, make_rows, batch_size, options
):
    X = make_rows(rng)
    y = rng.normal(size=len(X))
    alone = outputs_after_training(layers, X, y, 1, batch_size, **options)
    for n_threads in (3, 16, 64):
        found = outputs_after_training(layers, X, y, n_threads, batch_size, **options)
        assert_allclose(found, alone, atol=1e-10)
    assert_array_equal(outputs_after_training(layers, X, y, 64, batch_size, **options), found)
