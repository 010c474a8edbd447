import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from steepest._backends.sparse import pack
from steepest.linear import LogisticRegression
from steepest.linear._losses.margin import Hinge, Logistic, SquaredHinge
from steepest.linear._losses.regression import Squared
from steepest.linear._solvers.dual import descent, sharing
from steepest.linear._solvers.dual.targets import one_against_rest, one_score

N_ROWS, N_COLUMNS, GOAL = 3000, 4000, 1e-7


def words(rng, n_rows=N_ROWS, length=40):
    """Rows of unit length, whose columns follow Zipf's law."""
    columns = (N_COLUMNS ** rng.random(n_rows * length)).astype(int)
    rows = np.repeat(np.arange(n_rows), length)
    X = sp.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, N_COLUMNS))
    return sp.csr_array(sp.diags_array(X.power(2).sum(axis=1) ** -0.5) @ X)


def copies(rng):
    return sp.csr_array(words(rng, 10)[rng.integers(0, 10, N_ROWS)])


def categories(rng):
    """Each field's columns sum to one, so that they cancel against the intercept."""
    columns = 30 * np.arange(25) + (30 * rng.random((N_ROWS, 25)) ** 3).astype(int)
    return sp.csr_array((np.full(columns.size, 0.2), columns.ravel(), 25 * np.arange(N_ROWS + 1)))


def one_long_row_and_empty_ones(rng):
    long, empty = np.full((1, N_COLUMNS), 0.02), sp.csr_array((200, N_COLUMNS))
    return sp.csr_array(sp.vstack([sp.csr_array(long), empty, words(rng, N_ROWS - 201)]))


@pytest.fixture
def schedules(monkeypatch):
    """Lets a small matrix take batches, and lists the schedules that were chosen."""
    chosen = []

    def choose(*arguments):
        chosen.append(sharing.shared_among_threads(*arguments))
        return chosen[-1]

    monkeypatch.setattr(sharing, "_MIN_PART_WORK", 200)
    monkeypatch.setattr(descent, "shared_among_threads", choose)
    return chosen


@pytest.mark.parametrize(
    ("make", "loss", "n_scores", "intercept_penalty"),
    [
        (words, Logistic(), 1, 0.0),
        (words, Hinge(), 1, 1.0),
        (words, SquaredHinge(), 10, 0.0),
        (copies, Squared(), 1, 0.0),
        (copies, Logistic(), 1, None),
        (categories, Logistic(), 1, 0.0),
        (one_long_row_and_empty_ones, SquaredHinge(), 1, None),
    ],
)
def test_descents_repeat_and_agree(make, loss, n_scores, intercept_penalty, schedules, rng):
    X, n_classes = make(rng), max(n_scores, 2)
    scores = X @ rng.normal(size=(X.shape[1], n_classes)) + rng.normal(size=(N_ROWS, n_classes)) / 3
    labels = (scores - scores.mean(axis=0)).argmax(axis=1)
    order = np.argsort(labels)
    X, signs = X[order], labels[order, None] == np.arange(n_scores)
    costs = rng.integers(0, 3, N_ROWS) / 2
    costs[500:900] = 0
    targets = one_against_rest(sp.csr_array(signs), n_scores)
    problem = descent.DualDescent(
        pack(X), (*X.shape, X.nnz), targets, costs, loss, intercept_penalty=intercept_penalty
    )

    def solved(n_threads):
        with steepest.config_context(n_threads=n_threads):
            return problem.run(GOAL, 2000, 0)

    alone = solved(1)
    for n_threads in (3, 16, 64):
        found = solved(n_threads)
        assert found.converged
        assert (schedules[-1].batch_rows > 0) == (n_threads > 3)
        assert found.n_iter <= 2 * alone.n_iter + 5
        # The objective exceeds its minimum by at least half the squared distance from it.
        assert np.linalg.norm(found.coef - alone.coef) <= 2 * np.sqrt(2 * max(found.gap, alone.gap))
        assert_array_equal(solved(n_threads).coef, found.coef)


@pytest.mark.parametrize("make", [words, categories])
@pytest.mark.parametrize("cost", [0.1, 10])
def test_two_replicas_take_about_the_epochs_of_one_thread(make, cost, schedules, monkeypatch, rng):
    monkeypatch.setattr(sharing, "_MIN_REPLICA_ENTRIES", 2**12)
    X = make(rng)
    scores = X @ rng.normal(size=X.shape[1]) + rng.normal(size=N_ROWS) / 3
    targets, costs = one_score(np.sign(scores - scores.mean())), np.full(N_ROWS, float(cost))
    problem = descent.DualDescent(pack(X), (*X.shape, X.nnz), targets, costs, Logistic())
    found = []
    for n_threads in (1, 2):
        with steepest.config_context(n_threads=n_threads):
            found.append(problem.run(GOAL, 200, 0))
    assert schedules[-1].share_rows
    assert found[1].converged
    assert found[1].n_iter <= 1.1 * found[0].n_iter + 2


def test_dense_softmax_fits_repeat_and_agree(rng):
    X = rng.normal(size=(2000, 260)) @ (np.eye(260) + rng.random((260, 260)) / 2)
    y = (X[:, :4] - X[:, 4:8] + rng.normal(size=(2000, 4))).argmax(axis=1)

    def coef(n_threads):
        with steepest.config_context(n_threads=n_threads):
            return LogisticRegression(solver="newton-cg").fit(X, y).coef_

    alone = coef(1)
    for n_threads in (3, 16, 64):
        assert_allclose(coef(n_threads), alone, atol=2e-3)
    assert_array_equal(coef(16), coef(16))
