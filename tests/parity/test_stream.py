import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends import stream as kernels
from steepest._backends.stream import Banding, Batch, Duals, Model, Plan

N_ROWS, N_COLUMNS = 60, 300
BANDINGS = [
    Banding(np.array([0, N_COLUMNS]), 2**31 - 1),
    Banding(np.array([0, 10, 40, 40, N_COLUMNS]), 16),
    Banding(np.array([0, 0, 100, N_COLUMNS]), 1),
]


def on_both_backends(call):
    with steepest.config_context(backend="numpy"):
        expected = call()
    with steepest.config_context(backend="native", n_threads=3):
        return call(), expected


@pytest.fixture
def presence(rng):
    ones = rng.random((N_ROWS, N_COLUMNS)) < 3 / (3 + np.arange(N_COLUMNS))
    ones[3], ones[4] = False, True
    matrix = sp.csr_array(ones)
    return matrix.indptr.astype(np.int64), matrix.indices


def test_strings_come_back_from_their_bytes(rng):
    edges = "\0\x7f\x80\xff\u0100\u07ff\u0800\ud83d\ude00\uffff\U00010000\U0010ffff"
    strings = ["", edges, "a$b" * 100_000, "é+" * 100_000]
    strings += ["x" * n + edge + "y" * rng.integers(40) for edge in edges for n in range(35)]
    found, expected = on_both_backends(lambda: kernels.encode_strings(strings))
    assert found[0].tobytes() == "".join(strings).encode("utf-8", "surrogatepass")
    assert_array_equal(found[1], expected[1])
    # Equal strings have equal widths, so this also checks that each is as narrow as can be.
    assert on_both_backends(lambda: kernels.decode_strings(*found)) == (strings, strings)
    signs = [("$" in string) + 2 * ("+" in string) for string in strings]
    assert_array_equal(on_both_backends(lambda: kernels.find_signs(strings, b"$+")), [signs] * 2)


@pytest.mark.parametrize("damaged", [b"\x80", b"a\xc3", b"\xc3\xa9\xa9", b"\xf7\xbf\xbf\xbf"])
def test_bytes_that_are_no_characters_are_refused(damaged):
    with pytest.raises(ValueError, match=r"(?i)utf-8"):
        kernels.decode_strings(np.frombuffer(damaged, np.uint8), np.array([0, len(damaged)]))


@pytest.mark.parametrize("banding", BANDINGS)
def test_rows_are_cut_as_in_the_reference(presence, banding, rng):
    order, squares = rng.permutation(N_ROWS), rng.random(N_COLUMNS, np.float32)
    results = on_both_backends(lambda: kernels.cut_into_bands(*presence, order, banding, squares))
    for found, expected in zip(*results, strict=True):
        assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("banding", BANDINGS)
@pytest.mark.parametrize(("n_outputs", "hinged"), [(1, False), (1, True), (11, True)])
def test_steps_agree_with_the_reference(presence, banding, n_outputs, hinged, rng):
    emphasis = rng.random(N_COLUMNS)
    squares = np.float32(emphasis**2)
    *banded, lengths, crowded = kernels.cut_into_bands(
        *presence, np.arange(N_ROWS), banding, squares
    )
    labels = sp.csc_array(rng.random((N_ROWS, n_outputs)) < 0.3 * hinged)
    positives = labels.indptr.astype(np.int64), labels.indices.astype(np.int64)
    targets = -np.ones(N_ROWS) if hinged else rng.random(N_ROWS)
    scales, costs = 1 / np.sqrt(lengths + 1), 5 * rng.random(N_ROWS)
    batch = Batch(*banded, scales, crowded * scales**2 + 0.1, costs, targets, *positives)
    rounds = rng.permutation(-(-N_ROWS // banding.round_rows))
    plan = Plan(banding, rounds, rng.permutation(min(banding.round_rows, N_ROWS)), 0.1, hinged)

    def descend():
        model, duals = Model.without_weights(np.zeros(n_outputs), emphasis), Duals.zeros(n_outputs)
        for _ in range(2):
            duals, gain = kernels.step_on_bands(model, batch, plan, duals)
        return *duals, gain, *model, kernels.multiply_sums(model, *presence)

    for found, expected in zip(*on_both_backends(descend), strict=True):
        assert_allclose(found, expected, rtol=1e-5, atol=2e-5)


def test_a_column_outside_the_model_is_refused():
    model, rows = Model.without_weights(np.zeros(1), np.ones(5)), np.array([0, 1])
    with steepest.config_context(backend="native"), pytest.raises(ValueError, match="column"):
        kernels.multiply_sums(model, rows, np.array([5], np.int32))
