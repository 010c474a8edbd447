import numpy as np
import pytest

from steepest._backends import boltzmann
from steepest._backends.neural.plan import Goal
from steepest.neural import Adam, Dense, Tanh
from steepest.neural._learner import Learner, drawn_part
from tests.parity.harness import accumulated, assert_parity


@pytest.mark.parametrize("persistent", [True, False])
@pytest.mark.parametrize(("d", "k", "size"), [(1, 1, 1), (7, 17, 3), (700, 130, 10), (33, 5, 40)])
def test_contrastive_steps(d, k, size, persistent, rng):
    parts = [rng.normal(0, 0.3, shape) for shape in ((d, k), d, k)]
    X, chains = rng.random((2 * size + 1, d)), rng.random((size, k)).round()

    def call():
        machine = boltzmann.Machine.of(*parts, chains)
        boltzmann.contrastive_steps(machine, X, boltzmann.Schedule(0.1, 2, persistent, 5, 9))
        return machine[:4]

    assert_parity(call, accumulated(d + k + len(X)))


@pytest.mark.parametrize("learn", [True, False])
@pytest.mark.parametrize("clip_norm", [None, 0.1])
def test_descend(clip_norm, learn, rng):
    X, targets = rng.random((9, 5)), rng.random((9, 3))

    def call():
        state, found = drawn_part("net", [Dense(17), Tanh()], (5,), 3, np.float64, 0), []
        learner = Learner(state, Adam(epsilon=0.01, clip_norm=clip_norm), None)
        for aim in (Goal("squared_error", targets, np.arange(9.0)), targets):
            learner.forward(X)
            found += learner.descend(aim, 0.3, input_wanted=True, learn=learn)
        return *found, state.model.arrays[0]

    assert_parity(call)


@pytest.mark.parametrize("width", [1, 17, 64])
def test_unit_chances(width, rng):
    products, bias = rng.normal(0, 5, (5, width)), rng.normal(size=width)
    products[:2, 0] = -1e4, 1e4
    assert_parity(lambda: boltzmann.unit_chances(products.copy(), bias), accumulated(8))
