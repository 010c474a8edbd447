import functools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from liblinear.liblinearutil import train
from sklearn import linear_model as peer

from benchmarks.report import THREADS, peak_megabytes
from steepest.linear import LogisticRegression

# As an error, a deprecation inside Snap ML would keep it from finding AVX2.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import snapml

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def no_worse(X, y, C, l1_ratio=0, slack=0):
    def objective(coef, intercept):
        coef = np.atleast_2d(coef).astype(float)
        scores = X @ coef.T + intercept
        if len(coef) == 1:
            scores = np.column_stack([0 * scores, scores])
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y.astype(int)]
        return (
            C * losses.sum() + l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.sum(coef**2) / 2
        )

    def check(ours, theirs):
        excess = objective(*theirs) / objective(*ours) - 1
        assert excess >= -slack
        return f"the peer's objective differs by {excess:+.0e} of ours"

    return check


def fitting(model, X, y):
    def fit():
        model.fit(X, y)
        return model.coef_, model.intercept_ if model.fit_intercept else 0

    return fit


def liblinear(X, y, options):
    def fit():
        model = train(y, X, f"{options} -q")
        weights = np.ctypeslib.as_array(model.w, (X.shape[1],))
        return weights * (1 if model.get_labels()[0] == 1 else -1), 0

    return fit


@pytest.mark.parametrize("copies", [1, 10])
def test_text(copies, race, tfidf):
    X, y = sp.vstack([tfidf[0]] * copies, format="csr"), np.tile(tfidf[1], copies)
    snap = snapml.LogisticRegression(regularizer=0.1, fit_intercept=False, n_jobs=THREADS)
    race(
        "IMDB, C 10, no intercept" + (", ten times the rows" if copies > 1 else ""),
        fitting(LogisticRegression(C=10, fit_intercept=False), X, y),
        {"LIBLINEAR's dual": liblinear(X, y, "-s 7 -c 10 -e 0.01"), "Snap ML": fitting(snap, X, y)},
        no_worse(X, y, 10, slack=0 if copies == 1 else 1e-8),
        rounds=21 if copies == 1 else 3,
    )


@pytest.mark.parametrize(
    ("n_rows", "dtype"), [(20_000, "float64"), (20_000, "float32"), (60_000, "float32")]
)
def test_softmax(n_rows, dtype, race, fashion):
    X, y = fashion[0][:n_rows].astype(dtype), fashion[1][:n_rows]
    theirs = functools.partial(peer.LogisticRegression, C=0.1, max_iter=10_000)
    race(
        f"{n_rows:,} Fashion-MNIST images, C 0.1, {dtype}",
        fitting(LogisticRegression(C=0.1), X, y),
        {f"scikit-learn, `{s}`": fitting(theirs(solver=s), X, y) for s in ("newton-cg", "lbfgs")},
        no_worse(X, y, 0.1),
        peer_rounds=2 if n_rows == 20_000 else 1,
    )


def test_memory(record):
    setup = """
from benchmarks.fashion import load_fashion
from steepest.linear import LogisticRegression
X, y, *_ = load_fashion()
"""
    peak = peak_megabytes(setup, "LogisticRegression(C=0.1).fit(X, y)")
    record("peak memory on the 60,000 images", f"{peak:.0f} MB", note="X takes 188 MB")
