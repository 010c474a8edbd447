import numpy as np
import pytest
import scipy.sparse as sp

from steepest._backends import equations
from steepest._backends.bellman.model import offsets_of, owners
from tests.parity.harness import ENGINES, assert_parity, running_on

UNLIMITED = 10**12


def random_chain(rng, n_states, entries, reach):
    """Rows may be empty, name a successor twice, or hold a zero."""
    first_entry = offsets_of(rng.choice(entries, n_states))
    state = owners(first_entry)
    chances = rng.random(len(state)) * (rng.random(len(state)) < 0.9)
    chances /= np.bincount(state, chances, n_states)[state] + 1e-9
    successors = (state + rng.integers(-reach, reach + 1, len(state))) % n_states
    return equations.Chain(first_entry, successors.astype(np.int32), chances, 0.9)


@pytest.mark.parametrize("threshold", [0, 0.01, 1])
@pytest.mark.parametrize(("entries", "reach"), [([0, 1], 99), ([3], 4), ([0, 2, 9], 99)])
def test_factors(entries, reach, threshold, rng):
    chain = random_chain(rng, 150, entries, reach)
    right, start = rng.normal(size=(2, 150))

    def call():
        made = equations.factor_chain(chain, threshold, 0.9, UNLIMITED, UNLIMITED)
        found = equations.bicgstab(chain, made.factors, right, start, 1e-9, 2)
        return found.solution, found.first_residual, found.n_products, made.n_entries, made.work

    assert_parity(call, 10_000)


@pytest.mark.parametrize("n_states", [5, 30_000])
@pytest.mark.parametrize("max_products", [0, 4])
def test_bicgstab_without_factors(n_states, max_products, rng):
    chain = random_chain(rng, n_states, [2, 5], n_states)
    right, start = rng.normal(size=(2, n_states))
    assert_parity(lambda: equations.bicgstab(chain, None, right, start, 0, max_products), 10**6)


@pytest.mark.parametrize("threshold", [None, 0.01])
def test_bicgstab_leaves_the_constant_to_the_end(threshold, rng):
    successors = rng.integers(150, size=600, dtype=np.int32)
    chain = equations.Chain(np.arange(151) * 4, successors, np.full(600, 0.25), 0.9999)
    right, start = rng.random((2, 150))

    def call():
        made = threshold and equations.factor_chain(chain, threshold, 0.9, UNLIMITED, UNLIMITED)
        found = equations.bicgstab(chain, made and made.factors, right, start, 0, 4)
        assert found.residual < found.first_residual / 5
        return found.solution

    assert_parity(call, 10_000)


@pytest.mark.parametrize("engine", ENGINES[-2:])
@pytest.mark.parametrize(("entries", "reach"), [([0, 3, 4], 6), ([1], 20_000)])
def test_exact_factors_solve_in_one_product_however_the_states_are_cut(engine, entries, reach, rng):
    chain = random_chain(rng, 20_000, entries, reach)
    expected = rng.normal(size=20_000)
    arrays = chain.probabilities, chain.successors, chain.first_entry
    right = expected - 0.9 * (sp.csr_array(arrays, shape=(20_000, 20_000)) @ expected)
    with running_on(*engine):
        factors = equations.factor_chain(chain, 0, 0, UNLIMITED, UNLIMITED).factors
        found = equations.bicgstab(chain, factors, right, np.zeros(20_000), 1e-10, 9)
    assert found.n_products == 1
    np.testing.assert_allclose(found.solution, expected, 0, 1e-11)


@pytest.mark.parametrize("limits", [(500, UNLIMITED), (UNLIMITED, 500)])
def test_factoring_stops_at_a_limit(limits, rng):
    chain = random_chain(rng, 150, [4], 99)
    for engine in [("numpy", None, 1), ENGINES[-1]]:
        with running_on(*engine):
            assert equations.factor_chain(chain, 0, 0, *limits).factors is None
    assert_parity(lambda: equations.factor_chain(chain, 0, 0, *limits).work)
