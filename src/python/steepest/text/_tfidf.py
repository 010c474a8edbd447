"""TF-IDF weights of a matrix of counts."""

from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from steepest._backends.text import Weighting, weigh_counts
from steepest._base.estimator import Estimator, atomic, forget_fit, require_fit, store_parameters
from steepest._base.fields import FEATURES, Fields, optional
from steepest._base.kinds import FLOAT_TYPE, Numbers
from steepest._base.parameters import check_choice, check_flag, refusal
from steepest._base.types import Csr, Indices, MatrixLike, Vector
from steepest._validation.data import check_features
from steepest.text._term_counts import gather
from steepest.text._vectorizer import NORMS, SparseRows, sparse_class


def tfidf_weighting(
    norm: str | None, use_idf: bool, smooth_idf: bool, sublinear_tf: bool
) -> Weighting:
    """Check the parameters, and return all of their weighting but the columns' weights."""
    check_flag("use_idf", use_idf)
    check_flag("smooth_idf", smooth_idf)
    return Weighting(
        logarithmic=check_flag("sublinear_tf", sublinear_tf),
        norm=NORMS[check_choice("norm", norm, NORMS)],
    )


def inverse_frequencies(text_counts: Indices, n_texts: int, smooth: bool) -> Vector:
    """A term that no text holds counts as held by one, so that its weight is finite."""
    smoothing = 1 if smooth else 0
    # Many terms share a count, so each logarithm is taken once.
    counts = np.maximum(np.arange(text_counts.max(initial=0) + 1) + smoothing, 1)
    return gather(1 + np.log(max(n_texts + smoothing, 1) / counts), text_counts)


def check_idf(idf: ArrayLike, n_terms: int) -> Vector:
    checked = np.array(idf, np.float64)
    if checked.shape != (n_terms,) or not np.isfinite(checked).all():
        raise refusal("idf_", f"{n_terms} finite numbers, one for each term", checked)
    return checked


def _copied(counts: Csr) -> SparseRows:
    copy = sparse_class()(counts)  # SciPy's own copy checks the indices again
    copy.data, copy.indices, copy.indptr = (
        array.copy() for array in (counts.data, counts.indices, counts.indptr)
    )
    return copy


class TfidfTransformer(  # type: ignore[call-arg]
    OneToOneFeatureMixin, TransformerMixin, Estimator, auto_wrap_output_keys=None
):
    """Weigh a matrix of counts by how rare each term is, as `TfidfVectorizer` does.

    Parameters
    ----------
    norm, use_idf, smooth_idf, sublinear_tf : object
        As in `TfidfVectorizer`.

    Attributes
    ----------
    idf_ : ndarray of shape (n_features,)
        The inverse document frequency of each term.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of str
        The names of those columns, if X had names.

    Examples
    --------
    >>> TfidfTransformer().fit_transform([[0, 1, 1], [1, 1, 0]]).toarray().round(2)
    array([[0.  , 0.58, 0.81],
           [0.81, 0.58, 0.  ]])
    """

    norm: str | None
    use_idf: bool
    smooth_idf: bool
    sublinear_tf: bool
    _idf: Vector | None = None
    _dtype: np.dtype = np.dtype(np.float64)

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "_idf": optional(Numbers("features")),
        "_dtype": optional(FLOAT_TYPE),
    }

    def __init__(
        self,
        *,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Learn how many rows hold each term.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_texts, n_features)
            How often each term occurs in each text.
        y : None
            Ignored.
        """
        self._fit(X)
        return self

    @atomic
    def fit_transform(self, X: MatrixLike, y: object = None) -> SparseRows:
        """Learn from the counts, and return their weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_texts, n_features)
            How often each term occurs in each text.
        y : None
            Ignored.
        """
        return self._weigh(_copied(self._fit(X)))

    def transform(self, X: MatrixLike, copy: bool = True) -> SparseRows:
        """Return a CSR matrix of weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_texts, n_features)
            How often each term occurs in each text.
        copy : bool
            If False, a CSR matrix of floats may be overwritten.
        """
        require_fit(self, "n_features_in_")
        counts = self._counts(X, reset=False)
        container = sparse_class()
        if check_flag("copy", copy) or not counts.data.flags.writeable:
            return self._weigh(_copied(counts))
        if isinstance(X, container) and np.may_share_memory(X.data, counts.data):
            return self._weigh(X)
        return self._weigh(container(counts))

    @property
    def idf_(self) -> Vector:
        """The inverse document frequency of each term."""
        return self._fitted_idf().astype(self._dtype, copy=False)

    @idf_.setter
    def idf_(self, idf: ArrayLike) -> None:
        self._idf = check_idf(idf, getattr(self, "n_features_in_", np.size(idf)))
        self.n_features_in_ = len(self._idf)

    def _fitted_idf(self) -> Vector:
        if self._idf is None:
            raise NotFittedError(f"This {type(self).__name__} has learnt no idf_. Call fit.")
        return self._idf

    def _counts(self, X: MatrixLike, reset: bool) -> Csr:
        checked = check_features(self, X, reset=reset)
        return sp.csr_array(checked) if isinstance(checked, np.ndarray) else checked

    def _fit(self, X: MatrixLike) -> Csr:
        self._weighting()
        forget_fit(self)
        counts = self._counts(X, reset=True)
        if self.use_idf:
            text_counts = np.bincount(counts.indices, minlength=counts.shape[1])
            self._idf = inverse_frequencies(text_counts, counts.shape[0], self.smooth_idf)
            self._dtype = counts.dtype
        return counts

    def _weighting(self) -> Weighting:
        return tfidf_weighting(self.norm, self.use_idf, self.smooth_idf, self.sublinear_tf)

    def _fitted_weighting(self) -> Weighting:
        idf = self._fitted_idf() if self.use_idf else None
        return self._weighting()._replace(column_weights=idf)

    def _weigh(self, counts: SparseRows) -> SparseRows:
        """Turn the counts into weights, in place."""
        weighting = self._fitted_weighting()
        if weighting.logarithmic:
            least = counts.data.min(initial=1)
            if least < 0:
                raise ValueError(f"X holds {least:g}, but sublinear_tf takes no negative count.")
            if least == 0:
                counts.eliminate_zeros()
        indptr = counts.indptr.astype(np.int64)
        indices = np.ascontiguousarray(counts.indices, np.int32)
        weigh_counts((indptr, indices, counts.data), weighting)
        return counts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
