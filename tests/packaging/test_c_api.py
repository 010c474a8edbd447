import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import steepest
from steepest import capi
from steepest.mdp import MDP
from tests.parity.harness import ENGINES, running_on

EXAMPLE = Path(__file__).parents[2] / "examples" / "extension"
CHECK = """
import example, numpy as np, scipy.sparse as sp
from numpy.testing import assert_allclose
from steepest.mdp import MDP

rng = np.random.default_rng(0)
X, y, expected = rng.random((30, 40)) * (rng.random((30, 40)) < 0.5), rng.random(30), np.zeros(40)
for x, target in zip(X, y):
    expected += 0.1 * (target - x @ expected) * x
assert_allclose(example.least_mean_squares(sp.csr_array(X), y, 0.1), expected)
x, w, b = (rng.standard_normal(shape, np.float32) for shape in ((5, 9), (9, 21), 21))
assert_allclose(example.layer(x, w, b), np.tanh(x @ w + b), atol=1e-5)
wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
forest = MDP([wait, cut], [[0, 0], [0, 1], [4, 2]], 0.9)
assert_allclose(example.value_iteration(forest, 1e-10), [26.244, 29.484, 33.484])
"""


@pytest.mark.parametrize("version", [1, 999])
def test_a_cython_extension_builds_and_checks_the_tables_version(version, tmp_path):
    def python(*arguments):
        flags = os.environ | {"CFLAGS": f"-O0 -DSTEEPEST_API_VERSION={version}"}
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=flags, capture_output=True, text=True
        )

    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    built = python("setup.py", "build_ext", "--inplace")
    assert built.returncode == 0, built.stderr
    ran = python("-c", CHECK)
    assert ran.returncode == (version > 1), ran.stderr
    assert ("needs version 999" in ran.stderr) == (version > 1)


@numba.njit(nogil=True)
def step(indices, values, weights):
    capi.sparse_update(indices, values, -capi.sparse_dot(indices, values, weights), weights)


@pytest.mark.parametrize("engine", ENGINES[1::2], ids=str)
def test_numba_calls_each_function_on_each_instruction_set(engine, rng):
    with running_on(*engine):
        for size in (0, 3, 37):
            indices, values, weights = (
                rng.integers(20, size=size, dtype=np.int32),
                rng.random(size),
                rng.random(20),
            )
            row = np.bincount(indices, values, 20)
            expected = weights - (row @ weights) * row
            step(indices, values, weights)
            assert_allclose(weights, expected, atol=1e-12)
        a, b = (sp.csr_array(own[None]) for own in (row, row > 1))
        assert capi.sparse_pair_dot(a.indices, a.data, b.indices, 1.0 * b.data) == pytest.approx(
            row[row > 1].sum()
        )
        for dtype, (n, d, k) in zip(
            "fdfd", [(1, 1, 1), (100, 130, 37), (7, 300, 64), (2, 0, 17)], strict=True
        ):
            x, w, bias, out = (rng.standard_normal(s, dtype) for s in ((n, d), (d, k), k, (n, k)))
            for code, f in enumerate([np.asarray, lambda z: z.clip(0), np.tanh, expit]):
                capi.dense_forward(x, w, bias, code, out)
                assert_allclose(out, f(x @ w + bias), atol=2e-4)
        large = MDP(
            rng.random((3, 300, 300)), rng.random((300, 3)), 0.9, normalize=True, terminal=[5]
        )
        for mdp in (MDP([[[1.0]]], [2], 0.5), large):
            states, _, P, rewards = mdp.to_pairs()
            values, new, choices = (
                rng.random(mdp.n_states),
                np.empty(mdp.n_states),
                np.empty(mdp.n_states, np.int64),
            )
            offsets = (
                np.searchsorted(states, np.arange(mdp.n_states + 1)),
                P.indptr.astype(np.int64),
            )
            change = capi.bellman_backup(
                *offsets, P.indices, P.data, rewards, mdp.discount, values, new, choices
            )
            expected = steepest.kernels.bellman_backup(mdp, values)
            assert_allclose(new, expected[0])
            assert change == pytest.approx(np.abs(new - values).max())
        assert_array_equal(np.delete(choices, 5), np.delete(expected[1], 5))


@pytest.mark.parametrize("index", [-1, 3])
def test_numbas_forms_refuse_an_index_out_of_range(index):
    with pytest.raises(ValueError, match="out of range"):
        step(np.array([index], np.int32), np.ones(1), np.ones(3))
