"""Logistic regression: Newton's method on sums that span the shards, or L-BFGS on wide rows."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from steepest import linear
from steepest._base.estimator import atomic
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice
from steepest._base.types import Labels, Matrix, Vector
from steepest._validation.labels import check_labels, find_classes
from steepest.dask._descent import Objective
from steepest.dask._lazy import Distributed, lazily
from steepest.dask._scores import mean_over, scored_shards
from steepest.dask._shards import Shard, Shards, fitting
from steepest.dask._sums import Classes, ShardSums
from steepest.dask._types import Data
from steepest.dask._wide import is_wide, solve_wide
from steepest.linear._logistic.estimator import Plan
from steepest.linear._losses.base import SmoothLoss
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Solution, uncentred_solution
from steepest.linear._solvers.newton.solver import NewtonCG, minimise


def _class_weights(shard: Shard) -> list[tuple[Labels, NDArray[Any]]]:
    labels, codes = np.unique(shard.y, return_inverse=True)
    return [(labels, np.bincount(codes, shard.weights))]


def _merge_classes(*lists: list[tuple[Labels, NDArray[Any]]]) -> list[tuple[Labels, NDArray[Any]]]:
    labels, weights = zip(*(pair for own in lists for pair in own), strict=True)
    if len({own.dtype.kind in "UO" for own in labels}) > 1:
        raise ValueError("y: some labels are of different types.")
    classes, codes = np.unique(np.concatenate(labels), return_inverse=True)
    return [(classes, np.bincount(codes, np.concatenate(weights)))]


def _minimise(
    shards: Shards,
    loss: SmoothLoss,
    classes: Classes,
    fit_intercept: bool,
    plan: Plan,
    monitor: Monitor,
) -> Solution:
    penalty, settings, start = plan
    intercepts = loss.constant_scores(classes.targets, classes.weights) * fit_intercept
    objective = Objective(loss, np.full(len(intercepts), penalty.l2), fit_intercept)
    if start is None and is_wide(shards, settings, objective.penalties):
        found = solve_wide(shards, classes.of_rows, objective, intercepts, settings, monitor)
        if found is not None:
            return found
    sums = ShardSums(shards, loss, classes, fit_intercept)
    end = minimise(sums, penalty, settings, start, monitor)
    coef, intercept, *_ = uncentred_solution(end.point.model, sums.means, shards.dtype)
    return Solution(coef, intercept, end.gap, end.converged, end.n_iter, NewtonCG.name)


def _is_right(model: BaseEstimator, X: Matrix, y: Vector) -> Vector:
    return model.predict(X) == y


class LogisticRegression(Distributed, linear.LogisticRegression):
    """`steepest.linear.LogisticRegression` for Dask collections, without an L1 penalty.

    Parameters
    ----------
    penalty, alpha, C, l1_ratio, dual, tol, fit_intercept : object
        As in `steepest.linear.LogisticRegression`.
    intercept_scaling, class_weight, random_state : object
        As in `steepest.linear.LogisticRegression`.
    solver, max_iter, verbose, warm_start, n_jobs : object
        As in `steepest.linear.LogisticRegression`.

    Attributes
    ----------
    n_rounds_, n_bytes_ : int
        As in `steepest.dask.Ridge`.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.arange(6.0, chunks=3)[:, None]
    >>> LogisticRegression().fit(X, X[:, 0] > 2).predict(X).compute().tolist()
    [False, False, False, True, True, True]
    """

    decision_function = lazily("decision_function")
    predict = lazily("predict")
    predict_log_proba = lazily("predict_log_proba")
    predict_proba = lazily("predict_proba")

    @atomic
    def fit(self, X: Data, y: Data, sample_weight: "Data | None" = None) -> Self:
        """Learn from all the blocks of X.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_rows, n_features)
            The rows to learn from.
        y : Dask collection or array-like, with a row for each row of X
            The label of each row.
        sample_weight : Dask collection or array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        plan = self._plan()
        check_choice("n_jobs on Dask", self.n_jobs, [None])
        if self._scaling():
            raise ValueError("solver='liblinear' penalises the intercept, which Dask's cannot.")
        if plan.penalty.l1:
            raise ValueError("l1_ratio must be 0 on Dask: the L1 solver needs whole columns.")
        with fitting(self, X, y, sample_weight, check_labels) as shards:
            if plan.start is None:
                shards.drop_empty_columns()
            self._keep_solution(self._solve(shards, plan), shards.dtype)
            self.coef_ = shards.widened(self.coef_)
        return self

    def _solve(self, shards: Shards, plan: Plan) -> Solution:
        ((labels, totals),) = shards.total(_class_weights, merge=_merge_classes)
        self.classes_ = find_classes(labels)
        # Targets and weights depend on the rows only through each class's total weight.
        codes = np.arange(len(labels))
        task = self._task(codes, self._row_weights(codes, totals))
        classes = Classes(labels, task.targets, task.weights, totals)
        n_columns = shards.shape[1]

        def method(penalty: Penalty, start: Solution | None) -> Solution:
            assert isinstance(penalty, Elastic)
            with Monitor(self.verbose, "solving", "steps") as monitor:
                own = plan._replace(penalty=penalty, start=start)
                return _minimise(shards, task.loss, classes, self.fit_intercept, own, monitor)

        start = plan.start_for(task.n_scores, n_columns)
        return task.solve_with(method, n_columns, plan.penalty, start)

    def score(self, X: Data, y: Data, sample_weight: "Data | None" = None) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : Dask array or frame, or array-like, of shape (n_rows, n_features)
            The rows to score, with the columns of the fit.
        y : Dask collection or array-like, with a row for each row of X
            The true label of each row.
        sample_weight : Dask collection or array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        shards = scored_shards(self, X, y, sample_weight, check_labels)
        return float(mean_over(shards, self, _is_right))
