"""Vectorisers that weigh counts: TF-IDF and BM25."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.exceptions import NotFittedError

from steepest._backends.text import Rows, Weighting, weigh_counts
from steepest._base.estimator import store_parameters
from steepest._base.fields import Fields, optional
from steepest._base.kinds import NUMBER, Numbers, OrNone
from steepest._base.parameters import check_choice, check_number
from steepest._base.types import Vector
from steepest._base.warn import warn
from steepest.text._count import CountVectorizer
from steepest.text._options import (
    DEFAULT_PATTERN,
    AccentStripper,
    Preprocessor,
    StopWords,
    Tokenizer,
)
from steepest.text._term_counts import TermCounts
from steepest.text._tfidf import check_idf, inverse_frequencies, tfidf_weighting
from steepest.text._vectorizer import FLOATS, NORMS


class IdfVectorizer(CountVectorizer):
    norm: str | None
    _idf: Vector | None = None

    _saved_fields: ClassVar[Fields] = {
        "_idf": optional(OrNone(Numbers("terms"))),
    }

    @property
    def idf_(self) -> Vector:
        """The inverse document frequency of each term."""
        return self._fitted_idf().astype(self._result_dtype(), copy=False)

    @idf_.setter
    def idf_(self, idf: ArrayLike) -> None:
        if not getattr(self, "use_idf", True):
            raise ValueError("idf_ would have no effect, since use_idf is False.")
        self._idf = check_idf(idf, self._fitted_vocabulary().terms.size)

    def _fitted_idf(self) -> Vector:
        self._fitted_vocabulary()
        if self._idf is None:
            raise NotFittedError(f"This {type(self).__name__} has learnt no idf_. Call fit.")
        return self._idf

    def _result_dtype(self) -> np.dtype:
        dtype = super()._result_dtype()
        return dtype if dtype in FLOATS else np.dtype(np.float64)

    def _weighting(self) -> Weighting:
        """Check the parameters, and return all of their weighting but the columns' weights."""
        raise NotImplementedError

    def _fitted_weighting(self) -> Weighting:
        idf = self._fitted_idf() if getattr(self, "use_idf", True) else None
        return self._weighting()._replace(column_weights=idf)

    def _weigh(self, rows: Rows) -> None:
        weigh_counts(rows, self._fitted_weighting())

    def _begin(self) -> None:
        self._weighting()
        if (dtype := super()._result_dtype()) not in FLOATS:
            warn(f"dtype {dtype} cannot hold weights, so the matrix will be of float64.")
        super()._begin()


class TfidfVectorizer(IdfVectorizer):
    """Turn texts into counts of terms, weighted by how rare each term is.

    Parameters
    ----------
    norm : {"l2", "l1"} or None
        The norm to which each row is scaled.
    use_idf : bool
        Multiply by ``idf_ = 1 + log(n_texts / texts_with_term)``.
    smooth_idf : bool
        Add one to both counts of texts.
    sublinear_tf : bool
        Replace a count by ``1 + log(count)``.
    input, encoding, decode_error, strip_accents, lowercase : object
        As in `CountVectorizer`.
    preprocessor, tokenizer, stop_words, token_pattern, ngram_range : object
        As in `CountVectorizer`.
    analyzer, max_df, min_df, max_features, vocabulary, binary, dtype : object
        As in `CountVectorizer`.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term.
    idf_ : ndarray
        The inverse document frequency of each term.

    Examples
    --------
    >>> TfidfVectorizer().fit_transform(["good film", "bad film"]).toarray().round(2)
    array([[0.  , 0.58, 0.81],
           [0.81, 0.58, 0.  ]])
    """

    use_idf: bool
    smooth_idf: bool
    sublinear_tf: bool

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: AccentStripper = None,
        lowercase: bool = True,
        preprocessor: Preprocessor | None = None,
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Tokenizer = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        binary: bool = False,
        dtype: DTypeLike = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _weighting(self) -> Weighting:
        return tfidf_weighting(self.norm, self.use_idf, self.smooth_idf, self.sublinear_tf)

    def _learn_weights(self, term_counts: TermCounts) -> None:
        idf = inverse_frequencies(term_counts.text_counts, term_counts.n_texts, self.smooth_idf)
        self._idf = idf if self.use_idf else None


class BM25Vectorizer(IdfVectorizer):
    """Turn texts into Okapi BM25 weights.

    A term that occurs ``count`` times in a text of ``length`` known terms has the weight
    ``idf_ * count * (k1 + 1) / (count + k1 * (1 - b + b * length / mean_length_))``, where
    ``idf_ = log(1 + (n_texts - texts_with_term + 0.5) / (texts_with_term + 0.5))``. A row's sum
    over the terms of a query is that text's BM25 score.

    Parameters
    ----------
    k1 : float
        How slowly repeats of a term stop counting.
    b : float
        From 0 to 1: how much a long text is discounted.
    norm : {"l2", "l1"} or None
        The norm to which each row is scaled.
    input, encoding, decode_error, strip_accents, lowercase : object
        As in `CountVectorizer`.
    preprocessor, tokenizer, stop_words, token_pattern, ngram_range : object
        As in `CountVectorizer`.
    analyzer, max_df, min_df, max_features, vocabulary, binary, dtype : object
        As in `CountVectorizer`.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term.
    idf_ : ndarray
        The inverse document frequency of each term.
    mean_length_ : float
        The mean number of known terms in a training text.

    Examples
    --------
    >>> BM25Vectorizer().fit_transform(["good film", "bad film"]).toarray().round(2)
    array([[0.  , 0.18, 0.69],
           [0.69, 0.18, 0.  ]])
    """

    k1: float
    b: float
    _needs_totals = True
    _mean_length = 1.0

    _saved_fields: ClassVar[Fields] = {
        "_mean_length": optional(NUMBER),
    }

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: AccentStripper = None,
        lowercase: bool = True,
        preprocessor: Preprocessor | None = None,
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Tokenizer = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        binary: bool = False,
        dtype: DTypeLike = np.float64,
        k1: float = 1.2,
        b: float = 0.75,
        norm: str | None = None,
    ) -> None:
        store_parameters(self, locals())

    @property
    def mean_length_(self) -> float:
        """The mean number of known terms in a training text."""
        self._fitted_vocabulary()
        return self._mean_length

    def _weighting(self) -> Weighting:
        k1 = check_number("k1", self.k1)
        b = check_number("b", self.b, 0, 1, "[]")
        norm = NORMS[check_choice("norm", self.norm, NORMS)]
        return Weighting(saturation=(k1, b, self._mean_length), norm=norm)

    def _learn_weights(self, term_counts: TermCounts) -> None:
        self._idf = np.log((term_counts.n_texts + 1) / (term_counts.text_counts + 0.5))
        counts = term_counts.text_counts if self.binary else term_counts.totals
        n_terms = int(counts.sum())
        self._mean_length = n_terms / term_counts.n_texts if n_terms else 1.0
