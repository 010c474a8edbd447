"""Linear models fitted by stochastic gradient descent."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from steepest._backends.sgd import Loss, Task
from steepest._base.estimator import atomic, store_parameters, thread_limit
from steepest._base.types import (
    Block,
    Indices,
    Labels,
    Matrix,
    MatrixLike,
    Seed,
    Vector,
    contiguous,
)
from steepest._linalg.softmax import softmax_of_rows
from steepest._validation.data import check_sample_weight, check_targets
from steepest._validation.labels import (
    check_labels,
    class_codes,
    class_factors,
    find_classes,
    require_some_weight,
)
from steepest.linear._base import ClassWeight, LinearClassifier
from steepest.linear._losses.compiled import UserLoss
from steepest.linear._sgd.base import SGDModel, Start
from steepest.linear._sgd.losses import ALL_LOSSES, REGRESSION_LOSSES, losses_by_name
from steepest.linear._sgd.settings import Schedule, Settings, settings_of


class SGDRegressor(RegressorMixin, SGDModel):
    """Linear regression by stochastic gradient descent.

    It minimises the mean weighted loss plus ``alpha`` times the penalty. Where the default
    schedule does not suit the scale of the data, steps that are fitted to the data replace it. A
    schedule of your own is followed exactly, and raises ValueError if it diverges.

    Parameters
    ----------
    loss : str or (value, derivative)
        "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive", or two
        plain functions of ``(prediction, target)``, which Numba compiles.
    penalty : {"l2", "l1", "elasticnet", None}
        ``|coef|^2 / 2``, ``|coef|_1``, or a mix with the share ``l1_ratio`` of the latter.
    alpha, l1_ratio : float
        The strength of the penalty, and the share of L1 in "elasticnet".
    fit_intercept : bool
        Whether to learn a constant term.
    max_iter : int
        The most epochs in `fit`.
    tol : float or None
        Stop when ``n_iter_no_change`` epochs in a row fail to better the best objective by this.
    shuffle : bool
        Give each epoch its own order of rows.
    verbose : bool or int
        Show a progress bar.
    epsilon : float
        The width of the Huber and epsilon-insensitive losses.
    random_state : int, RandomState or None
        Seeds the order of the rows, and which of them ``early_stopping`` holds out.
    learning_rate : {"invscaling", "constant", "adaptive", "optimal", "pa1", "pa2"}
        At step t, "invscaling" is ``eta0 / t**power_t`` and "optimal" is ``1 / (alpha (t0 + t))``.
        "adaptive" is ``eta0``, divided by 5 whenever progress stops. The last two are the
        passive-aggressive rules, for the loss "epsilon_insensitive", with ``eta0`` as their C.
    eta0, power_t : float
        The first learning rate, and the power by which "invscaling" lowers it. "optimal" uses
        neither.
    early_stopping : bool
        Hold out ``validation_fraction`` of the rows, and apply ``tol`` to their score.
    validation_fraction : float
        The share of the rows that ``early_stopping`` holds out.
    n_iter_no_change : int
        How many epochs in a row without progress end the fit, or make "adaptive" lower the rate.
    warm_start : bool
        Start `fit` from the earlier coefficients. The schedule starts again.
    average : bool or int
        Give the mean of the weights after each step, from the first step or from this one.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column, and the constant term.
    loss_curve_ : list of float
        The mean loss during each epoch of the last call, without the penalty.
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the steps taken.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 1000)[:, None]
    >>> SGDRegressor(random_state=0).fit(X, 2 * X[:, 0] + 1).predict([[1]]).round(1)
    array([3.])
    """

    loss_functions: ClassVar[dict[str, Loss]] = losses_by_name(REGRESSION_LOSSES)

    def __init__(
        self,
        loss: str | UserLoss = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Seed = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        store_parameters(self, locals())

    def _settings(self) -> Settings:
        return settings_of(
            self, REGRESSION_LOSSES, "epsilon_insensitive", Schedule("invscaling", 0.01, 0.25)
        )

    def _task(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> Task:
        targets = contiguous(check_targets(y, X.shape[0], several=False), np.float64)
        return Task(targets, check_sample_weight(sample_weight, X.shape[0]))

    @atomic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run epochs until ``tol`` or ``max_iter`` stops them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,)
            The numbers to predict.
        coef_init : array-like, optional
            The coefficients to start from.
        intercept_init : array-like, optional
            The intercepts to start from.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        settings = self._settings()
        X, earlier = self._begin_fit(X, settings)
        task = self._task(X, y, sample_weight)
        return self._fit(
            X, task, task.row_weights, settings, earlier, Start(coef_init, intercept_init)
        )

    @atomic
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Run one epoch over these rows, going on from the last call.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            One batch of rows to learn from.
        y : array-like of shape (n_rows,)
            The numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        settings = self._settings()
        X = self._begin_batch(X, settings)
        return self._fit_batch(X, self._task(X, y, sample_weight), settings)

    def predict(self, X: MatrixLike) -> Vector:
        """Return a prediction for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        # A sparse coef_ is a matrix of one row.
        return self._scores(X).ravel()


def _has_probabilities(model: "SGDClassifier") -> bool:
    if not (isinstance(model.loss, str) and model.loss in ("log_loss", "modified_huber")):
        raise AttributeError("Probabilities need loss='log_loss' or loss='modified_huber'.")
    return True


class SGDClassifier(LinearClassifier, SGDModel):
    """A linear classifier by stochastic gradient descent.

    Of more than two classes, each has its own model against the rest, which stops on its own.

    Parameters
    ----------
    loss : str or (value, derivative)
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", a loss of
        `SGDRegressor`, or two plain functions of ``(prediction, target)``. A target is -1 or 1.
    n_jobs : int or None
        A limit on the threads, which share out the classes. It does not change the result.
    learning_rate : str
        "pa1" and "pa2" are for the loss "hinge".
    class_weight : dict, "balanced" or None
        Of more than two classes, a class's weight counts only in its own model.
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle : object
        As in `SGDRegressor`.
    verbose, epsilon, random_state, eta0, power_t, early_stopping : object
        As in `SGDRegressor`.
    validation_fraction, n_iter_no_change, warm_start, average : object
        As in `SGDRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted.
    coef_, intercept_ : ndarray
        A row for each class; of two classes, only for the second. With ``shuffle`` and no
        ``average``, an intercept is its mean over the last tenth of the last epoch.
    loss_curve_ : list of float
        The mean loss during each epoch of the last call, without the penalty.
    n_iter_ : int
        The most epochs that a model took in the last call.
    t_ : float
        One more than the most steps that a model has taken.

    Examples
    --------
    >>> model = SGDClassifier(random_state=0).fit([[-2], [-1], [1], [2]], ["a", "a", "b", "b"])
    >>> model.predict([[3]]).tolist()
    ['b']
    """

    loss_functions: ClassVar[dict[str, Loss]] = losses_by_name(ALL_LOSSES)

    def __init__(
        self,
        loss: str | UserLoss = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Seed = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        store_parameters(self, locals())

    def _settings(self) -> Settings:
        return settings_of(self, ALL_LOSSES, "hinge", Schedule("optimal", 0.01, 0.5))

    def _task(self, codes: Indices, weights: Vector, factors: Vector) -> Task:
        targets = codes.astype(np.float64)
        if len(factors) == 2:
            return Task(targets, weights * factors[codes], np.ones(1), np.ones(1))
        return Task(targets, weights, np.arange(len(factors), dtype=np.float64), factors)

    def _check_rows(
        self, labels: Labels, sample_weight: ArrayLike | None
    ) -> tuple[Indices, Vector, Vector]:
        """Return each row's class and weight, and each class's weight."""
        codes = class_codes(labels, self.classes_)
        factors = class_factors(self.class_weight, self.classes_, codes, np.ones(len(codes)))
        return codes, check_sample_weight(sample_weight, len(codes)), factors

    @atomic
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run epochs until ``tol`` or ``max_iter`` stops them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,)
            The label of each row.
        coef_init : array-like, optional
            The coefficients to start from.
        intercept_init : array-like, optional
            The intercepts to start from.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        settings = self._settings()
        with thread_limit(self.n_jobs):
            X, earlier = self._begin_fit(X, settings)
            labels = check_labels(y, X.shape[0])
            self.classes_ = find_classes(labels)
            codes, weights, factors = self._check_rows(labels, sample_weight)
            require_some_weight(weights * factors[codes])
            task = self._task(codes, weights, factors)
            return self._fit(X, task, weights, settings, earlier, Start(coef_init, intercept_init))

    @atomic
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch over these rows. The first call must list all the ``classes``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            One batch of rows to learn from.
        y : array-like of shape (n_rows,)
            The label of each row.
        classes : array-like, optional
            Every label that the batches will hold.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        settings = self._settings()
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all of y, which partial_fit does not see. Pass a "
                "dict, such as one from sklearn.utils.class_weight.compute_class_weight."
            )
        self._keep_classes(classes)
        with thread_limit(self.n_jobs):
            X = self._begin_batch(X, settings)
            labels = check_labels(y, X.shape[0])
            task = self._task(*self._check_rows(labels, sample_weight))
            return self._fit_batch(X, task, settings)

    def _keep_classes(self, classes: ArrayLike | None) -> None:
        if classes is not None:
            listed = find_classes(check_labels(classes, None, "classes"), "classes")
            self.classes_ = getattr(self, "classes_", listed)
            if not np.array_equal(listed, self.classes_):
                raise ValueError(f"classes must be those of the first call, {self.classes_}.")
        elif not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")

    def _both_scores(self, X: MatrixLike) -> Block:
        scores = self.decision_function(X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    @available_if(_has_probabilities)
    def predict_proba(self, X: MatrixLike) -> Block:
        """Return each model's probability of its own class, scaled so that a row sums to 1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        scores = self._both_scores(X)
        if self.loss == "log_loss":
            return expit(scores) if scores.shape[1] == 2 else softmax_of_rows(log_expit(scores))
        shares = scores.clip(-1, 1) + 1
        shares[~shares.any(axis=1)] = 1
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: MatrixLike) -> Block:
        """Return the logarithms of `predict_proba`. For "log_loss" they never underflow.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        if self.loss == "log_loss":
            return log_softmax(log_expit(self._both_scores(X)), axis=1)
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
