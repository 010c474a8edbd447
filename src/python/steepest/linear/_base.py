"""Prediction from coefficients."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from steepest._base.estimator import Estimator, require_fit
from steepest._base.fields import FEATURES, Fields, require
from steepest._base.kinds import NUMBER, Array, Either, Kind, Numbers, Sizes, Sparse
from steepest._base.types import Csr, Floats, Indices, Labels, MatrixLike
from steepest._validation.data import check_features
from steepest._validation.labels import best_classes
from steepest._validation.plain import has_finite_sum, is_plain_csr
from steepest._validation.sparse import is_sparse
from steepest.linear._products import linear_scores

# A weight for each label, or "balanced".
ClassWeight: TypeAlias = Mapping[Any, float] | str | None
# A scorer of scikit-learn's, or its name.
Scoring: TypeAlias = str | Callable[..., float] | None


class Splitter(Protocol):
    def split(self, X: MatrixLike) -> Iterable[tuple[Indices, Indices]]: ...


_DENSE_COEF = Either(Numbers("scores", "features"), Numbers("features"))


class _DenseOrSparseCoef(Kind):
    """A file holds a sparse matrix as a CSR array."""

    def check(self, value: object, place: str, sizes: Sizes) -> None:
        kind = Sparse("scores", "features") if sp.issparse(value) else _DENSE_COEF
        kind.check(self.store(value, place), place, sizes)

    def store(self, value: object, place: str) -> object:
        return sp.csr_array(value) if is_sparse(value) else value

    def restore(self, data: object, place: str) -> object:
        return sp.csr_matrix(data) if is_sparse(data) else data


class LinearPredictor(Estimator):
    """A model whose scores are ``X @ coef_.T + intercept_``."""

    fit_intercept: bool
    coef_: Floats
    intercept_: Any

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "coef_": _DENSE_COEF,
        "intercept_": Either(NUMBER, Numbers("scores")),
    }

    def _scores(self, X: MatrixLike) -> Floats:
        require_fit(self, "coef_")
        scores = self._scores_in_one_pass(X) if is_plain_csr(X) else None
        if scores is not None:
            return scores
        checked = check_features(self, X, reset=False)
        return linear_scores(checked, self.coef_, self.intercept_)

    def _scores_in_one_pass(self, X: Csr) -> Floats | None:
        """Return None if anything is amiss, which the full checks then name.

        Those take longer than the product. Its kernel checks each index as it reads it, and an
        entry that is not finite spoils its row's score.
        """
        if type(self.coef_) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return None
        try:
            with np.errstate(all="ignore"):
                scores = linear_scores(X, self.coef_, self.intercept_)
        except ValueError:
            return None
        return scores if has_finite_sum(scores) else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _n_scores(self) -> int:
        shape = np.shape(self.coef_)
        return shape[0] if len(shape) == 2 else 1

    def _check_fields(self) -> None:
        require(np.size(self.intercept_) in (1, self._n_scores()), "coef_ and intercept_")


class Sparsifiable(LinearPredictor):
    """A model whose ``coef_`` may be held as a sparse matrix."""

    _saved_fields: ClassVar[Fields] = {"coef_": _DenseOrSparseCoef()}

    def sparsify(self) -> Self:
        """Hold ``coef_`` as a CSR matrix, which saves memory if most of it is zero.

        The model predicts the same. More fitting makes ``coef_`` dense again.
        """
        require_fit(self, "coef_")
        self.__dict__["coef_"] = sp.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold ``coef_`` as an array, as fitting leaves it."""
        require_fit(self, "coef_")
        self.coef_ = self._dense_coef()
        return self

    def _dense_coef(self) -> Floats:
        coef: object = self.coef_
        return self._shaped(coef.toarray()) if is_sparse(coef) else self.coef_

    def _shaped(self, coef: Floats) -> Floats:
        """Return a row for each score as ``coef_`` has them. A regressor's is a vector."""
        return coef if hasattr(self, "classes_") else coef[0]


class LinearClassifier(ClassifierMixin, LinearPredictor):
    classes_: Labels

    _saved_fields: ClassVar[Fields] = {
        "classes_": Array("classes"),
    }

    def decision_function(self, X: MatrixLike) -> Floats:
        """Return a score for each class; of two classes, only the score of the second.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def predict(self, X: MatrixLike) -> Labels:
        """Return the class of highest score for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        scores = self.decision_function(X)
        return best_classes(self.classes_, scores)

    def _check_fields(self) -> None:
        super()._check_fields()
        require(len(self.classes_) == max(self._n_scores(), 2), "coef_ and classes_")
