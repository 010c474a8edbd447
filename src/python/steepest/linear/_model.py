"""A linear model with any loss and any penalty."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from steepest._base.draws import random_key
from steepest._base.estimator import atomic, forget_fit, store_parameters, warn_unconverged
from steepest._base.fields import Fields, optional, require, require_set
from steepest._base.kinds import COUNT, NUMBER, TEXT, Array
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number, refusal
from steepest._base.types import AnyArray, Block, Floats, Labels, Matrix, MatrixLike, Seed, Vector
from steepest._linalg.centred import centred
from steepest._validation.data import check_features, check_sample_weight, check_targets
from steepest._validation.labels import (
    best_classes,
    check_labels,
    class_codes,
    find_classes,
    require_some_weight,
)
from steepest.linear._base import LinearPredictor
from steepest.linear._logistic.task import LogisticTask
from steepest.linear._losses.base import Loss
from steepest.linear._losses.compiled import UserLoss
from steepest.linear._losses.margin import Hinge, Logistic, SquaredHinge, signs_of
from steepest.linear._losses.regression import Huber, Poisson, Squared
from steepest.linear._losses.user import User
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.registry import SOLVERS, solve, solvers_for

_LOSSES: dict[str, type[Loss]] = {
    "squared_error": Squared,
    "squared": Squared,
    "huber": Huber,
    "poisson": Poisson,
    "log_loss": Logistic,
    "logistic": Logistic,
    "softmax": Logistic,
    "hinge": Hinge,
    "squared_hinge": SquaredHinge,
}
# The squares of targets, and of penalties, stay in range between these sizes.
_LEAST_TARGET = 1e-140
_MAX_ALPHA = 1e130


def _kind_of(loss: object) -> type[Loss]:
    """Tags are read before parameters are checked, so anything unknown counts as a user's loss."""
    return _LOSSES.get(loss, User) if isinstance(loss, str) else User


def _classifies(model: "LinearModel") -> bool:
    return _kind_of(model.loss).classifies


def _has_probabilities(model: "LinearModel") -> bool:
    return _kind_of(model.loss) is Logistic


class LinearModel(LinearPredictor):
    """A linear model with any loss and any penalty: a classifier or a regressor, by its loss.

    It minimises ``mean(loss(X @ coef.T + intercept, y)) + alpha * penalty(coef)``.

    Parameters
    ----------
    loss : str or pair of functions
        "squared_error" (or "squared"), "huber" and "poisson" regress. "log_loss" (or "logistic" or
        "softmax"), "hinge" and "squared_hinge" classify. A pair ``(value, derivative)`` of
        functions of ``(prediction, target)`` regresses; Numba compiles them. Such a loss must be
        convex and never negative, and its derivative continuous.
    penalty : {"l2", "l1", "elasticnet", "none", None} or Penalty
        "l2" is ``|coef|^2 / 2``, and "l1" is ``|coef|_1``. The intercept is never penalised.
    alpha : float
        The strength of the penalty.
    l1_ratio : float
        The share of L1 in "elasticnet", from 0 to 1.
    positive : bool
        Allow no negative coefficient. It needs a built-in penalty.
    epsilon : float
        The error at which "huber" turns from a parabola to a line.
    fit_intercept : bool
        Whether to learn a constant term.
    tol : float
        The solver stops when the objective is within ``tol**2`` of its minimum, relatively, or
        within ``tol / 100`` if the penalty has no squared term.
    max_iter : int
        The most steps or epochs.
    solver : str
        "auto", or the name of one that serves the pair.
    random_state : int, RandomState or None
        The order of coordinate descent. With None it is the same in every fit.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray
        Of a classifier.
    coef_, intercept_ : ndarray
        A row for each class, or for each column of a matrix y. Two classes have one row, for the
        second. For a vector y, a regressor has a vector and a number.
    solver_ : str
        The solver that ran.
    n_iter_ : int
        The steps or epochs that the solver took.
    dual_gap_ : float
        A bound on how far the objective is above its minimum. It is an estimate if there is no
        penalty, or if a `Penalty` has neither ``dual_norm`` nor ``conjugate``.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4]], [0, 2, 400, 6, 8]
    >>> LinearModel("huber", None).fit(X, y).coef_.round(3)
    array([2.])
    >>> LinearModel("squared_hinge", "l1").fit(X, list("aabbb")).predict([[0.5], [3]]).tolist()
    ['a', 'b']
    """

    loss: str | UserLoss
    penalty: str | Penalty | None
    alpha: float
    l1_ratio: float
    positive: bool
    epsilon: float
    tol: float
    max_iter: int
    solver: str
    random_state: Seed
    verbose: int
    classes_: Labels

    _saved_fields: ClassVar[Fields] = {
        "classes_": optional(Array("classes")),
        "solver_": TEXT,
        "n_iter_": COUNT,
        "dual_gap_": NUMBER,
    }

    def __init__(
        self,
        loss: str | UserLoss = "squared_error",
        penalty: str | Penalty | None = "l2",
        *,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        positive: bool = False,
        epsilon: float = 0.1,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        max_iter: int = 10_000,
        solver: str = "auto",
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Minimise the objective.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,), or for a regressor also (n_rows, n_targets)
            The label of each row, or the numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        loss = self._loss()
        penalty = self._penalty()
        settings = self._settings()
        solvers_for(loss, penalty, settings.solver)
        forget_fit(self)
        X = check_features(self, X, reset=True)
        n_rows = X.shape[0]
        given = (
            self._codes(y, n_rows) if loss.classifies else check_targets(y, n_rows, several=True)
        )
        weights = check_sample_weight(sample_weight, n_rows)
        require_some_weight(weights)
        # With weights whose mean is one, the solvers minimise n_rows times the objective.
        weights = weights / weights.max()
        weights /= weights.mean()
        found = self._solve(X, given, weights, loss, penalty._scaled(n_rows), settings)
        self._keep(found, X, is_single=given.ndim == 1 and not loss.classifies)
        return self

    def _loss(self) -> Loss:
        epsilon = check_number("epsilon", self.epsilon, ends="()")
        loss = self.loss
        if isinstance(loss, str) and loss in _LOSSES:
            return Huber(epsilon) if loss == "huber" else _LOSSES[loss]()
        if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
            return User(loss)
        listed = ", ".join(map(repr, _LOSSES))
        raise refusal("loss", f"one of {listed}, or a pair of functions (value, derivative)", loss)

    def _penalty(self) -> Penalty:
        alpha = check_number("alpha", self.alpha, 0, _MAX_ALPHA)
        ratio = check_number("l1_ratio", self.l1_ratio, 0, 1, "[]")
        positive = check_flag("positive", self.positive)
        penalty = self.penalty
        if isinstance(penalty, Penalty):
            if positive:
                raise ValueError("positive=True needs a built-in penalty. Put the bound in prox.")
            return penalty._scaled(alpha) if alpha else Elastic()
        shares = {"l2": (0, 1), "l1": (1, 0), "elasticnet": (ratio, 1 - ratio), "none": (0, 0)}
        name = "none" if penalty is None else penalty
        if not (isinstance(name, str) and name in shares):
            raise refusal("penalty", "'l2', 'l1', 'elasticnet', None or a Penalty object", penalty)
        return Elastic(*shares[name], positive)._scaled(alpha)

    def _settings(self) -> Settings:
        check_flag("fit_intercept", self.fit_intercept)
        names = dict.fromkeys(["auto", *(solver.name for solver in SOLVERS)])
        return Settings(
            check_choice("solver", self.solver, list(names)),
            check_number("tol", self.tol),
            check_integer("max_iter", self.max_iter, 1),
            0 if self.random_state is None else random_key(self.random_state),
        )

    def _codes(self, y: ArrayLike, n_rows: int) -> AnyArray:
        labels = check_labels(y, n_rows)
        self.classes_ = find_classes(labels)
        return class_codes(labels, self.classes_)

    def _solve(
        self,
        X: Matrix,
        y: AnyArray,
        weights: Vector,
        loss: Loss,
        penalty: Penalty,
        settings: Settings,
    ) -> Solution:
        """``y`` has a classifier's codes of classes."""
        matrix = centred(X, weights, centre=self.fit_intercept)
        with Monitor(self.verbose, "solving", "steps") as monitor:
            if isinstance(loss, Logistic):
                task = LogisticTask(y, len(self.classes_), weights, self.fit_intercept)
                return task.solve(matrix, penalty, settings, None, monitor)
            if loss.classifies:
                targets = signs_of(y, len(self.classes_))
            else:
                targets = _regression_targets(y, weights, loss, self.fit_intercept)
            return solve(Problem(matrix, targets, weights, loss, penalty), settings, None, monitor)

    def _keep(self, found: Solution, X: Matrix, is_single: bool) -> None:
        with np.errstate(over="ignore"):
            coef = found.coef.astype(X.dtype)
            intercept = found.intercept.astype(X.dtype)
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError(
                f"The coefficients overflow {X.dtype}. Rescale X or y, or raise alpha."
            )
        self.coef_ = coef[0] if is_single else coef
        self.intercept_ = intercept[0] if is_single else intercept
        self.solver_ = found.solver
        self.n_iter_ = int(found.n_iter)
        self.dual_gap_ = float(found.gap) / X.shape[0]
        if not found.converged:
            warn_unconverged(
                f"The solver {found.solver!r} stopped short of tol={self.tol:g} after "
                f"{found.n_iter} steps. Raise max_iter or alpha, or scale the columns."
            )

    @available_if(_classifies)
    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a score for each class; of two classes, only the score of the second.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def predict(self, X: MatrixLike) -> AnyArray:
        """Return a classifier's best class, or a regressor's score; for "poisson", ``exp`` of it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        if _classifies(self):
            scores = self.decision_function(X)
            return best_classes(self.classes_, scores)
        scores = self._scores(X)
        return np.exp(scores) if _kind_of(self.loss) is Poisson else scores

    @available_if(_has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Block:
        """Return each class's probability, in the order of ``classes_``. Only for "log_loss".

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        scores = self.decision_function(X)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros_like(scores), scores])
        return softmax(scores, axis=1)

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return a classifier's accuracy, or a regressor's R².

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to score, with the columns of the fit.
        y : array-like, with a row for each row of X
            The true label or numbers of each row.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        metric = accuracy_score if _classifies(self) else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if _classifies(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        else:
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
            tags.target_tags.multi_output = True
            tags.target_tags.positive_only = _kind_of(self.loss) is Poisson
        return tags

    def _check_fields(self) -> None:
        super()._check_fields()
        if _classifies(self):
            require_set(self, "classes_")
            n_scores = len(np.atleast_2d(self.coef_))
            require(len(self.classes_) == max(n_scores, 2), "coef_ and classes_")


def _regression_targets(y: Floats, weights: Vector, loss: Loss, fit_intercept: bool) -> Block:
    """Return a column for each target. A row with no weight takes the targets of another."""
    targets = y.reshape(len(y), -1)
    if isinstance(loss, Poisson) and (targets < 0).any():
        raise ValueError("y must not be negative for the loss 'poisson'.")
    if not weights.all():
        targets = np.where(weights[:, None] > 0, targets, targets[weights.argmax()])
    if isinstance(loss, Poisson) and fit_intercept and not targets.any(axis=0).all():
        raise ValueError("y must have a positive count for the loss 'poisson', or no fit is best.")
    if 0 < np.abs(targets).max() < _LEAST_TARGET:
        raise ValueError("y holds values whose squares underflow. Rescale y.")
    if isinstance(loss, User):
        loss.require_finite_at(0.0, targets)
    return targets
