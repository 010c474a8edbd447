"""Classification by least squares."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.multiclass import is_multilabel

from steepest._base.estimator import atomic, store_parameters
from steepest._base.fields import Fields, optional
from steepest._base.kinds import FLAG
from steepest._base.types import Floats, Mask, Matrix, MatrixLike, Seed, Vector
from steepest._validation.data import check_sample_weight, check_targets, naming
from steepest._validation.labels import (
    check_labels,
    class_factors,
    find_classes,
    require_some_weight,
)
from steepest.linear._base import ClassWeight, LinearClassifier
from steepest.linear._ridge import RidgeModel, SquaredLossModel


def _is_label_matrix(y: ArrayLike) -> bool:
    if isinstance(y, np.ndarray) and y.ndim == 1:
        return False
    with naming("y"):
        return is_multilabel(y)


class LeastSquaresClassifier(LinearClassifier, SquaredLossModel):
    class_weight: ClassWeight

    _saved_fields: ClassVar[Fields] = {
        "_multilabel": optional(FLAG),
    }

    def _check_data(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[Matrix, Floats, Vector]:
        """Learn the classes, and return targets of -1 and 1, and weights with the classes' in."""
        X = self._begin_fit(X)
        weights = check_sample_weight(sample_weight, X.shape[0])
        self._multilabel = _is_label_matrix(y)
        if self._multilabel:
            is_member = self._check_label_matrix(y, X.shape[0])
            self.classes_ = np.arange(is_member.shape[1])
        else:
            labels = check_labels(y, X.shape[0])
            self.classes_ = find_classes(labels)
            codes = self.classes_.searchsorted(labels)
            if self.class_weight is not None:
                factors = class_factors(self.class_weight, self.classes_, codes, weights)
                weights = weights * factors[codes]
                require_some_weight(weights)
            first_scored = 1 if len(self.classes_) == 2 else 0
            is_member = (np.arange(first_scored, len(self.classes_))[:, None] == codes).T
        return X, 2.0 * is_member - 1, weights

    def _check_label_matrix(self, y: ArrayLike, n_rows: int) -> Mask:
        if self.class_weight is not None:
            raise ValueError("class_weight needs one label for each row. Use sample_weight.")
        members = check_targets(y, n_rows, several=True)
        if not np.isin(members, (0, 1)).all():
            raise ValueError("y has several columns, so it must hold only zeros and ones.")
        return members == 1

    def predict(self, X: MatrixLike) -> NDArray[Any]:
        """Return the class of highest score or, after a fit to a matrix, a matrix of labels.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        if getattr(self, "_multilabel", False):
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RidgeClassifier(LeastSquaresClassifier, RidgeModel):
    """`Ridge` on one-hot labels: the target of a class is 1 in its own rows and -1 in the others.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        Multiplies the weight of each row of a class. "balanced" gives the classes equal totals.
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state : object
        As in `Ridge`.
    verbose : bool
        As in `Ridge`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels or, after a fit to a matrix, the numbers of its columns.
    coef_, intercept_, solver_, n_iter_, dual_gap_
        As in `Ridge`, with a target for each class. Two classes need only that of the second.

    Examples
    --------
    >>> model = RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> model.predict([[0.5], [6]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: ClassWeight = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from labels or, where a row may have several, from a matrix of zeros and ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to learn from.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The label of each row, or a column of zeros and ones for each label.
        sample_weight : array-like of shape (n_rows,), optional
            How many copies of each row to count.
        """
        return self._fit_ridge(*self._check_data(X, y, sample_weight))
