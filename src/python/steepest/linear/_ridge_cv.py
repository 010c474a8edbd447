"""Ridge regression and classification, with the penalty chosen on held-out rows."""

from collections.abc import Iterable

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from steepest._base.estimator import store_parameters
from steepest._base.types import AnyArray, Block, Floats, Labels
from steepest._validation.labels import best_classes
from steepest.linear._base import ClassWeight, Scoring, Splitter
from steepest.linear._ridge import LeastSquaresRegressor, Ridge
from steepest.linear._ridge_classifier import LeastSquaresClassifier, RidgeClassifier
from steepest.linear._ridge_search import RidgeSearch


class _Predictions(RegressorMixin, BaseEstimator):
    def predict(self, X: Block) -> Block:
        return X


class _Decisions(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: Labels, multilabel: bool) -> None:
        self.classes = classes
        self.multilabel = multilabel

    @property
    def classes_(self) -> Labels:
        return self.classes

    def decision_function(self, X: Floats) -> Floats:
        return X

    def predict(self, X: Floats) -> AnyArray:
        return (X > 0).astype(int) if self.multilabel else best_classes(self.classes, X)


class RidgeCV(RidgeSearch, LeastSquaresRegressor):
    """`Ridge` with the alpha that predicts held-out rows best. All the alphas share one solve.

    Parameters
    ----------
    alphas : array of float
        The penalties to try.
    fit_intercept : bool
        Whether to learn a constant term.
    scoring : str, callable or None
        A scorer of scikit-learn's. None is the negated squared error if ``cv`` is None, and
        otherwise R².
    cv : int, splitter, iterable of splits or None
        None is exact leave-one-out while the smaller side of X is at most 3,000, and five
        shuffled folds past that.
    gcv_mode : {"auto", "svd", "eigen"} or None
        With "svd", leave-one-out never forms a Gram matrix. The others do where that is accurate.
    store_cv_results, alpha_per_target : bool
        Keep ``cv_results_``; choose an alpha for each target. Both need ``cv=None``.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weight of each column, and the constant term. Each of several targets has a row.
    alpha_, best_score_ : float or ndarray
        The alpha chosen, and its held-out score. With ``alpha_per_target``, one for each target.
    cv_method_ : {"leave-one-out", "folds"}
        How rows were held out.
    alphas_, cv_scores_ : ndarray
        The alphas tried, and the held-out score of each.
    cv_results_ : ndarray
        For each row, target and alpha: the squared error, or the prediction if ``scoring`` is set.

    Examples
    --------
    >>> model = RidgeCV(alphas=[0.01, 1, 100]).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.alpha_, model.cv_method_
    (0.01, 'leave-one-out')
    """

    _fold_scoring = "r2"

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _single_model(self) -> Ridge:
        return Ridge(fit_intercept=self.fit_intercept)

    def _stand_in(self) -> _Predictions:
        return _Predictions()


class RidgeClassifierCV(RidgeSearch, LeastSquaresClassifier):
    """`RidgeClassifier` with the alpha that predicts held-out rows best.

    Parameters
    ----------
    alphas, fit_intercept : object
        As in `RidgeCV`.
    scoring : str, callable or None
        A scorer of scikit-learn's. None is the negated squared error if ``cv`` is None, and
        otherwise accuracy.
    cv : int, splitter, iterable of splits or None
        As in `RidgeCV`. A number gives stratified folds.
    class_weight : dict, "balanced" or None
        As in `RidgeClassifier`. It weighs the held-out rows too.
    store_cv_results, verbose : bool
        As in `RidgeCV`.

    Attributes
    ----------
    classes_, coef_, intercept_ : ndarray
        As in `RidgeClassifier`.
    alpha_, best_score_, cv_method_, alphas_, cv_scores_, cv_results_ : object
        As in `RidgeCV`.

    Examples
    --------
    >>> model = RidgeClassifierCV().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [6]]).tolist()
    ['low', 'high']
    """

    gcv_mode = None
    alpha_per_target = False
    _fold_scoring = "accuracy"

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Scoring = None,
        cv: int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
        class_weight: ClassWeight = None,
        store_cv_results: bool = False,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _single_model(self) -> RidgeClassifier:
        return RidgeClassifier(fit_intercept=self.fit_intercept)

    def _stand_in(self) -> _Decisions:
        return _Decisions(self.classes_, self._multilabel)

    def _truth(self, y: Floats) -> AnyArray:
        """The targets are scores that give the labels back."""
        return self._stand_in().predict(y[:, 0] if y.shape[1] == 1 else y)
