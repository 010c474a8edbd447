"""Made-up data, and a way to run a fresh interpreter."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn

import steepest

recent_peer = pytest.mark.skipif(
    np.lib.NumpyVersion(sklearn.__version__) < "1.8.0", reason="an older scikit-learn differs here"
)

GOOD = ["great", "superb", "moving", "clever"]
BAD = ["awful", "dull", "clumsy", "boring"]


def reviews(n=200, seed=0):
    """Texts whose score from 1 to 5 rises with their good words and falls with their bad ones."""
    rng = np.random.default_rng(seed)
    filler = [f"w{i}" for i in range(60)]
    n_good = rng.integers(0, 5, n)
    texts = []
    for k in n_good:
        words = [
            *rng.choice(GOOD, k, False),
            *rng.choice(BAD, 4 - k, False),
            *rng.choice(filler, 8),
        ]
        texts.append(" ".join(rng.permutation(words)))
    return texts, 1.0 + n_good


def random_csr(rng, n_rows, n_columns, per_row=8, dtype=np.float64):
    """Columns are used with the long-tailed frequencies of words."""
    rows = rng.integers(0, n_rows, n_rows * per_row)
    columns = (n_columns * rng.random(len(rows)) ** 3).astype(int)
    X = sp.csr_array((rng.normal(size=len(rows)), (rows, columns)), shape=(n_rows, n_columns))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X.astype(dtype)


def run_python(code, check=True, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("STEEPEST_", "OMP_"))}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def shares_near_a_ring(seed):
    """Fit a default GAN to eight Gaussians. Return its samples' shares within 3 deviations."""
    rng, angles = np.random.default_rng(seed), np.arange(8) * np.pi / 4
    modes = 100 + 2 * np.c_[np.cos(angles), np.sin(angles)]
    X = rng.normal(modes[rng.integers(8, size=4000)], 0.05)
    samples = steepest.generative.GAN(random_state=seed).fit(X).sample(4000)
    return (np.linalg.norm(samples[:, None] - modes, axis=2) < 0.15).mean(axis=0)
