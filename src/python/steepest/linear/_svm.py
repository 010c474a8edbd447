"""The linear support vector machine."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.draws import random_key
from steepest._base.estimator import atomic, forget_fit, store_parameters, warn_unconverged
from steepest._base.fields import Fields
from steepest._base.kinds import COUNT, NUMBER, TEXT
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Indices, Matrix, MatrixLike, Seed, Vector
from steepest._linalg.centred import centred
from steepest._validation.data import check_features, check_sample_weight
from steepest._validation.labels import (
    check_labels,
    class_codes,
    class_factors,
    find_classes,
    require_some_weight,
)
from steepest.linear._base import ClassWeight, LinearClassifier, Sparsifiable
from steepest.linear._constant_column import (
    check_scaling,
    column_to_intercept,
    with_constant_column,
)
from steepest.linear._losses.base import Loss
from steepest.linear._losses.margin import Hinge, SquaredHinge
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.dual.descent import DualDescent
from steepest.linear._solvers.dual.solver import descend, packed_rows, suits_descent
from steepest.linear._solvers.dual.targets import Targets, one_against_rest, one_score
from steepest.linear._solvers.registry import solve, solvers_for

_LOSSES: dict[str, Loss] = {"hinge": Hinge(), "squared_hinge": SquaredHinge()}
_PENALTIES = {"l1": Elastic(l1=1.0), "l2": Elastic(l2=1.0)}
# The square of C times a weight stays in range within this factor of 1.
_RANGE = 1e90


class _Task(NamedTuple):
    """Minimise ``penalty(coef, intercept / scaling) + costs . losses`` for each score."""

    X: Matrix
    targets: Targets
    costs: Vector
    loss: Loss
    penalty: Elastic
    scaling: float  # zero for no intercept

    def solve(self, settings: Settings, monitor: Monitor) -> Solution:
        matrix = centred(self.X, centre=False)
        if not (self.penalty.l2 and suits_descent(matrix, self.loss, settings)):
            return self._solve_each(settings, monitor)
        descent = DualDescent(
            packed_rows(matrix)[0],
            (*matrix.shape, matrix.n_entries),
            self.targets,
            self.costs,
            self.loss,
            intercept_penalty=self.scaling**-2 if self.scaling else None,
        )
        found = descend(descent, self.loss, settings._replace(has_fallback=True), monitor)
        fallback = "interior_point" if isinstance(self.loss, Hinge) else "newton-cg"
        return found or self._solve_each(settings._replace(solver=fallback), monitor)

    def _solve_each(self, settings: Settings, monitor: Monitor) -> Solution:
        X = with_constant_column(self.X, self.scaling) if self.scaling else self.X
        matrix, found = centred(X, centre=False), []
        for score, factor in enumerate(self.targets.factors):
            signs = self.targets.column(score)
            costs = self.costs * np.where(signs > 0, factor, 1)
            unit = costs.mean() or 1.0
            penalty = self.penalty._scaled(1 / unit)
            problem = Problem(matrix, signs[:, None], costs / unit, self.loss, penalty)
            own = solve(problem, settings, None, monitor)
            found.append(own._replace(gap=own.gap * unit))
        joined = Solution(
            np.concatenate([own.coef for own in found]),
            np.zeros(len(found)),
            sum(own.gap for own in found),
            all(own.converged for own in found),
            max(own.n_iter for own in found),
            found[-1].solver,
        )
        return column_to_intercept(joined, self.scaling) if self.scaling else joined


class LinearSVC(LinearClassifier, Sparsifiable):
    """A linear support vector machine. With more than two classes, one for each against the rest.

    It minimises ``C * sum(weight * loss) + penalty(coef, intercept / intercept_scaling)``.

    Parameters
    ----------
    penalty : {"l2", "l1"}
        Half the sum of squares, or the sum of absolute values. "l1" needs the squared hinge.
    loss : {"squared_hinge", "hinge"}
        The hinge is ``max(1 - sign * score, 0)``.
    dual : "auto" or bool
        It would only pick an algorithm, so it is accepted and ``solver_`` says what ran.
    tol : float
        The solver stops when each class's objective is provably within ``tol**2`` of its minimum,
        relatively, or within ``tol / 100`` under "l1".
    C : float
        The inverse of the penalty's strength.
    multi_class : {"ovr"}
        "crammer_singer" is refused.
    fit_intercept : bool
        Whether to learn a constant term.
    intercept_scaling : float
        A larger one penalises the intercept less.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each row of a class; with more than two classes, only in that
        class's own score. "balanced" gives the classes equal totals.
    verbose : bool
        Show a progress bar.
    random_state : int, RandomState or None
        The order of the rows in dual coordinate descent. With None it is the same in every fit.
    max_iter : int
        The most epochs or steps for each class.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    coef_, intercept_ : ndarray
        A row for each class. Two classes have one row, for the second.
    solver_ : str
        The solver that ran.
    n_iter_ : int
        The steps or epochs that the solver took.
    dual_gap_ : float
        A bound on how far the sum of the objectives, divided by C, is above its minimum.

    Examples
    --------
    >>> model = LinearSVC(loss="hinge").fit([[-3], [-2], [2], [5]], ["low", "low", "high", "high"])
    >>> model.coef_.round(3)
    array([[-0.5]])
    >>> model.predict([[-1], [1]]).tolist()
    ['low', 'high']
    """

    penalty: str
    loss: str
    dual: str | bool
    tol: float
    C: float
    multi_class: str
    intercept_scaling: float
    class_weight: ClassWeight
    verbose: int
    random_state: Seed
    max_iter: int

    _saved_fields: ClassVar[Fields] = {"solver_": TEXT, "n_iter_": COUNT, "dual_gap_": NUMBER}

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labels of any kind.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,)
            The label of each row.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        loss = _LOSSES[check_choice("loss", self.loss, list(_LOSSES))]
        penalty = _PENALTIES[check_choice("penalty", self.penalty, list(_PENALTIES))]
        solvers_for(loss, penalty)
        settings = self._settings()
        C = check_number("C", self.C, ends="()")
        scaling = self._scaling()
        forget_fit(self)
        X = check_features(self, X, reset=True)
        labels = check_labels(y, X.shape[0])
        self.classes_ = find_classes(labels)
        codes = class_codes(labels, self.classes_)
        targets, weights = self._targets(codes, check_sample_weight(sample_weight, len(codes)))
        if not 1 / _RANGE < C * float(weights.max()) < _RANGE:
            raise ValueError(
                f"C times the largest weight must lie between {1 / _RANGE:g} and {_RANGE:g}."
            )
        with Monitor(self.verbose, "solving", "steps") as monitor:
            found = _Task(X, targets, C * weights, loss, penalty, scaling).solve(settings, monitor)
        self._keep(found, C)
        return self

    def _settings(self) -> Settings:
        if not (isinstance(self.dual, str) and self.dual == "auto"):
            check_flag("dual", self.dual)
        if check_choice("multi_class", self.multi_class, ["ovr", "crammer_singer"]) != "ovr":
            raise ValueError(
                "multi_class='crammer_singer' is not supported. Use 'ovr', or for one model of all "
                "the classes LogisticRegression."
            )
        return Settings(
            tol=check_number("tol", self.tol, ends="()"),
            max_iter=check_integer("max_iter", self.max_iter, 0),
            key=0 if self.random_state is None else random_key(self.random_state),
        )

    def _scaling(self) -> float:
        scaling = check_scaling(self.intercept_scaling)
        return scaling if check_flag("fit_intercept", self.fit_intercept) else 0.0

    def _targets(self, codes: Indices, weights: Vector) -> tuple[Targets, Vector]:
        """Return the targets, and the weights that all their scores share."""
        factors = class_factors(self.class_weight, self.classes_, codes, weights)
        require_some_weight(weights * factors[codes])
        if len(factors) > 2:
            return one_against_rest(codes, len(factors), factors), weights
        return one_score(2.0 * codes - 1), weights * factors[codes]

    def _keep(self, found: Solution, C: float) -> None:
        if not (np.isfinite(found.coef).all() and np.isfinite(found.intercept).all()):
            raise ValueError("The coefficients overflow. Rescale X, or lower C.")
        self.coef_ = found.coef
        self.intercept_ = found.intercept if self.fit_intercept else 0.0
        self.solver_ = found.solver
        self.n_iter_ = int(found.n_iter)
        self.dual_gap_ = float(found.gap) / C
        if not found.converged:
            warn_unconverged(
                f"The solver stopped short of tol={self.tol:g} after {found.n_iter} steps. "
                "Raise max_iter, lower C, or scale the columns."
            )
