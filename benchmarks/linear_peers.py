"""LIBLINEAR, Snap ML and skglm, and the race to the minimum of an objective."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from benchmarks.racing import Peer
from benchmarks.report import THREADS

# A peer's answer counts if its objective is above ours by no more than this share.
_CLOSE_ENOUGH = 1e-3
_WARM_UP_ROWS = 100


class Weights(NamedTuple):
    coef_: np.ndarray
    intercept_: np.ndarray | float = 0.0


def race_to_the_minimum(race, work, ours, peers, objective, slack):
    """Our objective may be above the peer's by the share ``slack``."""

    def excess(ours, theirs):
        return objective(theirs) / objective(ours) - 1

    def check(*models):
        assert excess(*models) >= -slack
        return f"objective gap {excess(*models):+.0e}"

    race(work, ours, peers, check, close_enough=lambda *models: excess(*models) < _CLOSE_ENOUGH)


def _weights_of(model):
    """LIBLINEAR keeps its classes in the order in which it met them, and its bias last."""
    has_bias, n_vectors = model.bias >= 0, model.nr_class if model.nr_class > 2 else 1
    weights = np.ctypeslib.as_array(model.w, (model.nr_feature + has_bias, n_vectors)).T.copy()
    if n_vectors > 1:
        weights = weights[np.argsort(model.get_labels())]
    elif not model.is_regression_model() and model.get_labels()[0] != 1:
        weights = -weights
    return Weights(weights[:, :-1], weights[:, -1]) if has_bias else Weights(weights)


def _prepare_liblinear(X, y, options):
    from liblinear.liblinearutil import train

    rows, targets = sp.csr_matrix(X), np.asarray(y, float)
    train(targets[:_WARM_UP_ROWS], rows[:_WARM_UP_ROWS], "-q")  # compiles its conversion of rows
    return lambda: _weights_of(train(targets, rows, f"{options} -q"))


def liblinear(X, y, options):
    return Peer("liblinear", functools.partial(_prepare_liblinear, X, y, options))


def _prepare_snap_ml(name, X, y, settings):
    import snapml

    rows = sp.csr_matrix(X) if sp.issparse(X) else X

    def fit():
        model = getattr(snapml, name)(n_jobs=THREADS, **settings)
        model.fit(rows, y)
        return Weights(model.coef_, model.intercept_ if model.fit_intercept else 0.0)

    return fit


def snap_ml(name, X, y, **settings):
    return Peer("snapml", functools.partial(_prepare_snap_ml, name, X, y, settings), in_child=True)


def skglm(fit, X, y):
    """``fit(skglm, X, y)`` runs first on a few rows, which compiles its solver."""

    def prepare():
        import skglm

        fit(skglm, X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS])
        return lambda: fit(skglm, X, y)

    return Peer("skglm", prepare)


def logistic_objective(X, y, C, l1_ratio=0):
    def objective(model):
        coef = np.atleast_2d(model.coef_).astype(float)
        scores = X @ coef.T + model.intercept_
        if len(coef) == 1:
            scores = np.column_stack([0 * scores, scores])
        losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y.astype(int)]
        penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.sum(coef**2) / 2
        return C * losses.sum() + penalty

    return objective


def sum_of_squares(model, X, y):
    return np.sum((X @ np.ravel(model.coef_).astype(float) + model.intercept_ - y) ** 2)
