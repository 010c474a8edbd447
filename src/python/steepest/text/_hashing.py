"""Counts of terms in hashed columns, with no vocabulary."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from steepest._backends import text as kernels
from steepest._base.estimator import store_parameters
from steepest._base.fields import Fields
from steepest._base.kinds import FLAG
from steepest._base.parameters import check_choice, check_flag, check_integer
from steepest._validation.sparse import MAX_COLUMNS
from steepest.text._options import (
    DEFAULT_PATTERN,
    AccentStripper,
    Preprocessor,
    StopWords,
    Tokenizer,
)
from steepest.text._texts import Document
from steepest.text._vectorizer import FLOATS, NORMS, SparseRows, Vectorizer, kernel_dtype, to_matrix


class _Settings(NamedTuple):
    n_columns: int
    signed: bool
    binary: bool
    norm: int
    dtype: np.dtype


class HashingVectorizer(TransformerMixin, Vectorizer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn texts into counts of terms, each in the column of its hash. It needs no fit.

    The hash is scikit-learn's.

    Parameters
    ----------
    n_features : int
        The number of columns.
    norm : {"l2", "l1"} or None
        The norm to which each row is scaled.
    alternate_sign : bool
        Count half of the terms negatively, so that collisions tend to cancel.
    input, encoding, decode_error, strip_accents, lowercase : object
        As in `CountVectorizer`.
    preprocessor, tokenizer, stop_words, token_pattern, ngram_range : object
        As in `CountVectorizer`.
    analyzer, binary, dtype : object
        As in `CountVectorizer`.

    Examples
    --------
    >>> HashingVectorizer(n_features=2**10).transform(["good film", "bad film"]).shape
    (2, 1024)
    """

    n_features: int
    binary: bool
    norm: str | None
    alternate_sign: bool

    _saved_fields: ClassVar[Fields] = {
        "_lower_again": FLAG,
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
        n_features: int = 2**20,
        binary: bool = False,
        norm: str | None = "l2",
        alternate_sign: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        store_parameters(self, locals())
        self._lower_again = True

    def fit(self, X: Iterable[Document] | None = None, y: object = None) -> Self:
        """Check the parameters. The texts are not read.

        Parameters
        ----------
        X : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        options = self._new_options()
        options.warn_of_unused_options()
        options.read("X", [] if X is None else X, self._source())
        self._settings()
        return self

    def partial_fit(self, X: Iterable[Document] | None = None, y: object = None) -> Self:
        """The same as `fit`.

        Parameters
        ----------
        X : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        return self.fit(X)

    def transform(self, X: Iterable[Document]) -> SparseRows:
        """Return a CSR matrix with a row for each text.

        Parameters
        ----------
        X : iterable
            Texts, or the files or file names that ``input`` says.
        """
        n_columns, signed, binary, norm, dtype = self._settings()
        options = self._new_options()
        texts = options.read("X", X, self._source())
        rows = kernels.count_hashed(options.analyzer, texts, n_columns, signed, kernel_dtype(dtype))
        if binary:
            _, _, counts = rows
            counts.fill(1)
        if norm:
            kernels.weigh_counts(rows, kernels.Weighting(norm=norm))
        return to_matrix(rows, n_columns, dtype)

    def _settings(self) -> _Settings:
        norm = NORMS[check_choice("norm", self.norm, NORMS)]
        dtype = self._result_dtype()
        return _Settings(
            n_columns=check_integer("n_features", self.n_features, 1, MAX_COLUMNS),
            signed=check_flag("alternate_sign", self.alternate_sign),
            binary=check_flag("binary", self.binary),
            norm=norm,
            dtype=np.dtype(np.float64) if norm and dtype not in FLOATS else dtype,
        )

    def _lowers_again(self) -> bool:
        return self._lower_again

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
