"""Logistic regression at one penalty."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import log_softmax
from sklearn.utils import Tags

from steepest._base.draws import random_key
from steepest._base.estimator import (
    atomic,
    forget_fit,
    store_parameters,
    thread_limit,
    warn_unconverged,
)
from steepest._base.fields import Fields, optional
from steepest._base.kinds import NUMBER, TEXT, Integers
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Block, Indices, Matrix, MatrixLike, Seed, Vector
from steepest._base.warn import warn
from steepest._linalg.softmax import softmax_of_rows
from steepest._validation.data import check_features, check_sample_weight
from steepest._validation.labels import (
    check_labels,
    class_codes,
    class_factors,
    find_classes,
    require_some_weight,
)
from steepest.linear._base import ClassWeight, LinearClassifier, Sparsifiable
from steepest.linear._constant_column import check_scaling
from steepest.linear._logistic.task import LogisticTask, penalty_of
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Solution
from steepest.linear._solvers.base import Settings

_SOLVERS = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)


def is_placeholder(value: object) -> bool:
    """Saved models, and ``get_params`` of scikit-learn's classes, hold these for a default."""
    return isinstance(value, str) and value in ("deprecated", "warn")


class Plan(NamedTuple):
    penalty: Elastic
    settings: Settings
    start: Solution | None

    def start_for(self, n_scores: int, n_columns: int) -> Solution | None:
        if self.start is not None and self.start.coef.shape != (n_scores, n_columns):
            raise ValueError("warm_start needs as many columns and classes as the last fit had.")
        return self.start


def _probabilities(scores: Block) -> Block:
    if scores.ndim == 1:
        with np.errstate(over="ignore", under="ignore", divide="ignore"):
            odds = np.exp(scores)
            return np.column_stack([1 / (1 + odds), 1 / (1 + 1 / odds)])
    return softmax_of_rows(scores)


class LogisticModel(LinearClassifier, Sparsifiable):
    """What logistic regression shares with its cross-validated form."""

    penalty: str | None
    dual: bool
    tol: float
    intercept_scaling: float
    class_weight: ClassWeight
    random_state: Seed
    solver: str
    max_iter: int
    verbose: int
    n_jobs: int | None

    def predict_log_proba(self, X: MatrixLike) -> Block:
        """Return the logarithm of each class's probability, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return -np.logaddexp(0, np.column_stack([scores, -scores]))
        return log_softmax(scores, axis=1)

    def predict_proba(self, X: MatrixLike) -> Block:
        """Return each class's probability, in the order of ``classes_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        return _probabilities(self.decision_function(X))

    def _settings(self) -> Settings:
        check_flag("fit_intercept", self.fit_intercept)
        if not is_placeholder(self.dual):
            check_flag("dual", self.dual)
        solver = check_choice("solver", self.solver, _SOLVERS)
        return Settings(
            solver if solver == "newton-cg" else "auto",
            check_number("tol", self.tol),
            check_integer("max_iter", self.max_iter, 0),
            0 if self.random_state is None else random_key(self.random_state),
        )

    def _scaling(self) -> float:
        """Return the constant whose weight is a penalised intercept, or zero if there is none."""
        given = self.intercept_scaling
        scaling = 1.0 if is_placeholder(given) else check_scaling(given)
        return scaling if self.solver == "liblinear" and self.fit_intercept else 0.0

    def _l1_ratio(self, name: str, value: object) -> float:
        """Reconcile a share of L1 with the older parameter ``penalty``."""
        ratio = 0.0 if value is None else check_number(name, value, 0, 1, "[]")
        if is_placeholder(self.penalty):
            return ratio
        penalty = check_choice("penalty", self.penalty, ("auto", "l1", "l2", "elasticnet", None))
        if penalty == "elasticnet" and value is None:
            raise ValueError(f"penalty='elasticnet' needs {name}.")
        if penalty in ("auto", "elasticnet"):
            return ratio
        implied = 1.0 if penalty == "l1" else 0.0
        if ratio not in (0, implied):
            warn(f"penalty={penalty!r} overrides {name}={value!r}. Give only one of them.")
        return implied

    def _check_data(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, Indices, Vector]:
        forget_fit(self)
        X = check_features(self, X, reset=True)
        labels = check_labels(y, X.shape[0])
        self.classes_ = find_classes(labels)
        codes = class_codes(labels, self.classes_)
        return X, codes, check_sample_weight(sample_weight, len(labels))

    def _row_weights(self, codes: Indices, weights: Vector) -> Vector:
        weights = weights * class_factors(self.class_weight, self.classes_, codes, weights)[codes]
        require_some_weight(weights)
        return weights

    def _task(self, codes: Indices, weights: Vector) -> LogisticTask:
        n_classes = len(self.classes_)
        if self.solver == "liblinear" and n_classes > 2:
            raise ValueError(
                f"solver='liblinear' has an objective for two classes, and y has {n_classes}. "
                "Leave solver out, or use sklearn.multiclass.OneVsRestClassifier."
            )
        return LogisticTask(codes, n_classes, weights, self.fit_intercept, self._scaling())

    def _coef_dtype(self, X: Matrix) -> DTypeLike:
        return np.float64 if self.solver == "liblinear" else X.dtype

    def _keep(self, coef: Block, intercept: Vector, dtype: DTypeLike) -> None:
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError(f"The coefficients overflow {dtype}. Rescale X, or lower C.")
        self.coef_ = coef.astype(dtype, copy=False)
        self.intercept_ = intercept.astype(dtype)

    def _warn_unless_converged(self, fits: list[Solution]) -> None:
        steps = [fit.n_iter for fit in fits if not fit.converged]
        if steps:
            warn_unconverged(
                f"The solver stopped short of tol={self.tol:g} after {max(steps)} steps. "
                "Raise max_iter, lower C, or remove columns that nearly repeat others."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags


class LogisticRegression(LogisticModel):
    """Logistic regression, or softmax regression if there are more than two classes.

    It minimises ``sum(weight * loss) + alpha * penalty``, where the penalty is
    ``l1_ratio * |coef|_1 + (1 - l1_ratio) * |coef|^2 / 2``. The columns need no scaling for the
    solver's sake.

    Parameters
    ----------
    penalty : {"auto", "l1", "l2", "elasticnet", None}
        The older way to set ``l1_ratio``, which "l1" and "l2" override. None is no penalty.
    alpha, C : float
        The penalty's strength, which may be zero, or its inverse. Set only one of them.
    l1_ratio : float
        From 0 to 1. A larger one makes more coefficients exactly zero.
    dual : bool
        It would only pick an algorithm, so it is accepted and ``solver_`` says what ran.
    tol : float
        The solver stops when the objective is provably within ``tol**2`` of its minimum,
        relatively, or within ``tol / 100`` if ``l1_ratio`` is 1.
    fit_intercept : bool
        Whether to learn a constant term.
    intercept_scaling : float
        With "liblinear", ``intercept / intercept_scaling`` is penalised as a coefficient is.
        Otherwise the intercept is free, and its scale does not matter.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each row of a class. "balanced" gives the classes equal totals.
    random_state : int, RandomState or None
        The order of the rows in dual coordinate descent. With None it is the same in every fit.
    solver : str
        "auto" takes the quickest solver for the data, and "newton-cg" always Newton's method.
        scikit-learn's other names mean "auto". "liblinear" also penalises the intercept, and
        takes only two classes.
    max_iter : int
        The most Newton steps or epochs. Three steps of L-BFGS count as one.
    verbose : bool
        Show a progress bar.
    warm_start : bool
        Start Newton's method from the last fit, if that is better than no model.
    n_jobs : int or None
        A limit on the threads of the kernels.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    coef_, intercept_ : ndarray
        A row for each class. Two classes have one row, for the second.
    solver_ : {"lbfgs", "dual_cd", "newton-cg", "newton-cd"}
        The solver that ran.
    n_iter_ : ndarray of one int
        The steps or epochs taken, as ``max_iter`` counts them.
    dual_gap_ : float
        A bound on how far the objective is above its minimum. With no penalty it is an estimate,
        from the last Newton step.

    Examples
    --------
    >>> model = LogisticRegression().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [6]]).tolist()
    ['low', 'high']
    >>> model.predict_proba([[2.5]]).round(6)
    array([[0.5, 0.5]])
    """

    alpha: float
    C: float
    l1_ratio: float | None
    warm_start: bool

    _saved_fields: ClassVar[Fields] = {
        "solver_": optional(TEXT),
        "n_iter_": optional(Integers(None)),
        "dual_gap_": optional(NUMBER),
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labels of any kind. A weight counts copies of a row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,)
            The label of each row.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        plan = self._plan()
        with thread_limit(self.n_jobs):
            X, codes, weights = self._check_data(X, y, sample_weight)
            task = self._task(codes, self._row_weights(codes, weights))
            matrix = task.matrix_of(X)
            start = plan.start_for(task.n_scores, X.shape[1])
            with Monitor(self.verbose, "solving", "steps") as monitor:
                found = task.solve(matrix, plan.penalty, plan.settings, start, monitor)
        self._keep_solution(found, self._coef_dtype(X))
        return self

    def _plan(self) -> Plan:
        settings = self._settings()
        l1_ratio = self._l1_ratio("l1_ratio", self.l1_ratio)
        warm = check_flag("warm_start", self.warm_start) and hasattr(self, "coef_")
        start = Solution(self._dense_coef(), self.intercept_) if warm else None
        return Plan(penalty_of(self._alpha(), l1_ratio), settings, start)

    def _alpha(self) -> float:
        """Return the strength that ``alpha``, ``C`` and ``penalty`` ask for."""
        alpha = check_number("alpha", self.alpha)
        C = 1.0 if is_placeholder(self.C) else check_number("C", self.C, ends="(]")
        if alpha != 1 and C != 1:
            raise ValueError(f"Set alpha={alpha:g} or C={C:g}, not both: alpha is 1 / C.")
        strength = alpha / C
        if self.penalty is not None:
            return strength
        if strength not in (0, 1):
            warn("penalty=None overrides C and alpha. Give only one of them.")
        return 0.0

    def _keep_solution(self, found: Solution, dtype: DTypeLike) -> None:
        self._keep(found.coef, found.intercept, dtype)
        self.solver_ = found.solver
        self.dual_gap_ = found.gap
        self.n_iter_ = np.array([found.n_iter])
        self._warn_unless_converged([found])
