"""Threads cut a long sequence into pieces, and change nothing but rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends import markov
from steepest._base.draws import normalized

N_STATES, N_SYMBOLS = 4, 5
EYE = np.eye(N_STATES)
EVEN = np.full(N_STATES, 1 / N_STATES)
# Each has a start, moves, and how much the states' emissions differ.
MODELS = {
    "mixing": (EVEN, normalized(EYE + np.arange(1, N_STATES + 1)), 1),
    "slowly mixing": (EVEN, normalized(EYE + 1e-2), 0.2),
    "hardly mixing": (EVEN, normalized(EYE + 1e-9), 0.01),
    "banded": (EYE[0], normalized(EYE + np.roll(EYE, 1, axis=1)), 1),
    "left to right": (EYE[0], normalized(EYE + 1e-4 * np.eye(N_STATES, k=1)), 0.1),
    "periodic": (EYE[0], np.roll(EYE, 1, axis=1), 1),
    # Warm-ups of all lengths agree with one another, and are wrong.
    "deceptive": (normalized(np.arange(1.0, N_STATES + 1)), EYE, 0),
}


def chain_of(rng, model, lengths, symbolic):
    start, moves, contrast = MODELS[model]
    table = contrast * rng.normal(size=(N_SYMBOLS, N_STATES)) - 2
    symbols = rng.integers(N_SYMBOLS, size=sum(lengths))
    emissions = (table, symbols) if symbolic else (table[symbols], None)
    return markov.Chain(start, moves, *emissions, np.cumsum([0, *lengths]))


def infer(chain, scaled, n_threads):
    with steepest.config_context(n_threads=n_threads):
        smoothed = markov.forward_backward(chain, scaled, True)
        return *smoothed, *markov.forward_backward(chain, scaled, False), *markov.viterbi(chain)


def assert_threads_agree(chain, scaled):
    *expected, path = infer(chain, scaled, 1)
    for n_threads in (3, 16, 64):
        *found, found_path = infer(chain, scaled, n_threads)
        for ours, truth in zip(found, expected, strict=True):
            assert_allclose(ours, truth, rtol=1e-9, atol=1e-100)
        assert_array_equal(found_path, path)
    for again, first in zip(infer(chain, scaled, 64), [*found, found_path], strict=True):
        assert_array_equal(again, first)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("scaled", "symbolic"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("lengths", [[16_501], [1, 5000, 40, 4096, 9000, 2]])
def test_pieces_give_what_the_whole_sequence_does(rng, model, scaled, symbolic, lengths):
    assert_threads_agree(chain_of(rng, model, lengths, symbolic), scaled)


@pytest.mark.parametrize("step", [0, 2999, 3000, 8999, 9000])
def test_an_impossible_step_spoils_its_own_sequence_alone(rng, step):
    chain = chain_of(rng, "mixing", [9000, 9000], symbolic=False)
    chain.log_table[step] = -np.inf
    logs, _, _, posteriors, *_ = infer(chain, True, 6)
    spoiled = step // 9000
    assert np.isneginf(logs).tolist() == [spoiled == 0, spoiled == 1]
    assert_allclose(posteriors.sum(axis=1), np.repeat(np.isfinite(logs), 9000))
    assert_threads_agree(chain, True)


def test_one_call_may_scale_some_long_sequences_and_take_logarithms_of_others(rng):
    chain = chain_of(rng, "mixing", [9000, 9000], symbolic=False)
    chain = chain._replace(transitions=normalized(1 - EYE))
    chain.log_table[14_000, 1:] = -1000
    assert_threads_agree(chain, True)


def test_the_likeliest_path_of_a_long_sequence_has_the_score_of_the_definition(rng):
    chain = chain_of(rng, "mixing", [9000], symbolic=True)
    *_, score, path = infer(chain, True, 4)
    moves = np.log(chain.transitions)[path[:-1], path[1:]].sum()
    along_path = np.log(chain.start[path[0]]) + moves + chain.log_table[chain.symbols, path].sum()
    with steepest.config_context(backend="numpy"):
        best, _ = markov.viterbi(chain)
    assert_allclose([along_path, score[0]], best[0], rtol=1e-12)
