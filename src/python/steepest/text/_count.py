"""Counts of terms, with a vocabulary that is learnt or given."""

from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import metadata_routing

from steepest._backends import text as kernels
from steepest._backends.text import Rows, Vocabulary
from steepest._backends.text.terms import choose_columns
from steepest._base.estimator import atomic, store_parameters
from steepest._base.fields import Fields, Part
from steepest._base.kinds import FLAG, Items, OrNone
from steepest._base.parameters import check_flag
from steepest._base.types import Indices, Labels, MatrixLike
from steepest._validation.sparse import check_sparse
from steepest.text._options import (
    DEFAULT_PATTERN,
    AccentStripper,
    AnalyzerOptions,
    GivenVocabulary,
    Preprocessor,
    StopWords,
    Tokenizer,
)
from steepest.text._term_counts import NO_TEXTS, Limits, TermCounts
from steepest.text._texts import Document
from steepest.text._vectorizer import SparseRows, Vectorizer, kernel_dtype, to_matrix

_TEXTS = "raw_documents"


class CountVectorizer(Vectorizer):
    r"""Turn texts into a sparse matrix that counts their terms.

    The parameters and the matrix are those of scikit-learn's class, except that combining marks
    stay with their word, canonically equal spellings are one term, and ``max_features`` breaks
    ties in alphabetical order.

    Parameters
    ----------
    input : {"content", "filename", "file"}
        What each item of ``raw_documents`` is.
    encoding, decode_error : str
        How bytes are decoded, as in `bytes.decode`.
    strip_accents : {"ascii", "unicode"}, callable or None
        "unicode" takes the accents off letters, and "ascii" also drops whatever is then not ASCII.
        A callable gets a text and returns one.
    lowercase : bool
        Put each text in lower case before it is cut into terms.
    preprocessor : callable or None
        Replaces lower-casing and the stripping of accents.
    tokenizer : callable or None
        Cuts a text into words, in place of ``token_pattern``.
    stop_words : "english", list of str or None
        Words to leave out. "english" is a list of common English words.
    token_pattern : str
        What a word is. The default and ``r"\w+"`` are scanned natively, and others by `re`.
    ngram_range : (int, int)
        The fewest and the most words, or characters, in a term.
    analyzer : {"word", "char", "char_wb"} or callable
        A callable returns all the terms of a text.
    max_df, min_df : int or float
        The most and the fewest texts that hold a kept term: a number, or a share of them.
    max_features : int or None
        Keep only this many terms, the most frequent.
    vocabulary : mapping, iterable or None
        The terms, if they are not to be learnt.
    binary : bool
        Count a term at most once in a text.
    dtype : type
        The type of the matrix's entries.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term. It is built when first read.
    fixed_vocabulary_ : bool
        Whether the terms were given in ``vocabulary``, and not learnt.

    Examples
    --------
    >>> vectorizer = CountVectorizer()
    >>> vectorizer.fit_transform(["Good, good film", "bad film"]).toarray()
    array([[0, 1, 2],
           [1, 1, 0]])
    >>> vectorizer.get_feature_names_out()
    array(['bad', 'film', 'good'], dtype=object)
    """

    __metadata_request__fit = {_TEXTS: metadata_routing.UNUSED}  # noqa: RUF012
    __metadata_request__partial_fit = __metadata_request__transform = __metadata_request__fit

    max_df: float
    min_df: float
    max_features: int | None
    vocabulary: GivenVocabulary
    binary: bool
    fixed_vocabulary_ = False
    _needs_totals = False
    # None if hooks are overridden: what they return is built for each call, as it may not pickle.
    _analyzer_options: AnalyzerOptions | None
    # The statistics of all the texts so far, or None once a fit has thrown some away.
    _term_counts: list[TermCounts] | None
    # None after partial_fit, until the vocabulary is next needed.
    _vocabulary: Vocabulary | None

    _saved_fields: ClassVar[Fields] = {
        "_analyzer_options": Part(AnalyzerOptions),
        "_limits": Part(Limits),
        "_term_counts": OrNone(Items(Part(TermCounts))),
        "_vocabulary": OrNone(Part(Vocabulary, terms="terms.size")),
        "_given_vocabulary": OrNone(Part(Vocabulary)),
        "fixed_vocabulary_": FLAG,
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
        vocabulary: GivenVocabulary = None,
        binary: bool = False,
        dtype: DTypeLike = np.int64,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, raw_documents: Iterable[Document], y: object = None) -> Self:
        """Learn the vocabulary from any iterable of texts, which is read once.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        self._fit(raw_documents, keep_rows=False)
        return self

    @atomic
    def fit_transform(self, raw_documents: Iterable[Document], y: object = None) -> SparseRows:
        """Learn the vocabulary, and return the matrix of the same texts.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        return self._finish(self._fit(raw_documents, keep_rows=True))

    @atomic
    def partial_fit(self, raw_documents: Iterable[Document], y: object = None) -> Self:
        """Learn from one more batch. The result is that of one fit on all the batches.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        if not hasattr(self, "_analyzer_options"):
            self._begin()
        if self._term_counts is None:
            raise ValueError(
                "partial_fit cannot follow a fit that pruned the vocabulary, since the pruned "
                "terms are forgotten. Use partial_fit for the first batch too."
            )
        term_counts, _ = self._count(raw_documents, keep_rows=False)
        parts = [*self._term_counts, term_counts]
        # Merging lists of like size keeps the work close to linear in the number of batches.
        while len(parts) > 1 and parts[-2].terms.size <= 2 * parts[-1].terms.size:
            parts[-2:] = [TermCounts.merged(parts[-2:], self.fixed_vocabulary_)]
        self._term_counts = parts
        self._vocabulary = None
        return self

    def transform(self, raw_documents: Iterable[Document]) -> SparseRows:
        """Return a CSR matrix with a row for each text. Unknown terms are left out.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        """
        vocabulary = self._fitted_vocabulary()
        options = self._fitted_options()
        texts = options.read(_TEXTS, raw_documents, self._source())
        dtype = kernel_dtype(self._result_dtype())
        return self._finish(kernels.count_known(options.analyzer, texts, vocabulary, dtype))

    def inverse_transform(self, X: MatrixLike) -> list[Labels]:
        """Return, for each row of X, the terms whose entries are not zero.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            A matrix with a column for each term, such as `transform` returns.
        """
        names = self.get_feature_names_out()
        X = check_sparse("X", X if sp.issparse(X) else sp.csr_array(np.asarray(X)))
        if X.shape[1] != len(names):
            raise ValueError(f"X has {X.shape[1]} columns, but there are {len(names)} terms.")
        terms = []
        for row in map(slice, X.indptr[:-1], X.indptr[1:]):
            columns = X.indices[row]
            terms.append(names[columns[X.data[row] != 0]])
        return terms

    def get_feature_names_out(self, input_features: object = None) -> Labels:
        """Return the term of each column.

        Parameters
        ----------
        input_features : None
            Ignored.
        """
        return np.array(self._fitted_vocabulary().terms.strings(), dtype=object)

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each term."""
        return self._fitted_vocabulary().numbers

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: GivenVocabulary) -> None:
        if not hasattr(self, "_analyzer_options"):
            self._begin()
        self._term_counts = None
        self._vocabulary = Vocabulary(self._fitted_options().check_vocabulary(vocabulary))

    def _begin(self) -> None:
        self._analyzer_options = None
        if not self._overrides_hooks():
            self._analyzer_options = self._new_options()
            self._analyzer_options.warn_of_unused_options()
        binary = check_flag("binary", self.binary)
        self._limits = Limits(self.min_df, self.max_df, self.max_features, binary)
        self._term_counts = []
        self._vocabulary = None
        self.fixed_vocabulary_ = self.vocabulary is not None
        self._given_vocabulary = None
        if self.fixed_vocabulary_:
            self._vocabulary = self._given_vocabulary = Vocabulary(
                self._fitted_options().check_vocabulary(self.vocabulary)
            )

    def _fitted_options(self) -> AnalyzerOptions:
        if self._analyzer_options is None or self._overrides_hooks():
            return self._new_options()
        return self._analyzer_options

    def _lowers_again(self) -> bool:
        options = getattr(self, "_analyzer_options", None)
        return options is None or options.lower_again

    def _count(self, raw_documents: Iterable[Document], keep_rows: bool) -> tuple[TermCounts, Any]:
        """Return the term counts of a batch, and its rows, or the tally that can make them."""
        options = self._fitted_options()
        analyzer = options.analyzer
        texts = options.read(_TEXTS, raw_documents, self._source())
        if self._given_vocabulary is not None:
            dtype = kernel_dtype(self._result_dtype())
            rows = kernels.count_known(analyzer, texts, self._given_vocabulary, dtype)
            return TermCounts.of_rows(self._given_vocabulary.terms, rows), rows
        totals = self._needs_totals or self._limits.needs_totals
        tally = kernels.count_terms(analyzer, texts, rows=keep_rows, totals=totals)
        return TermCounts.of_tally(tally), tally

    def _fit(self, raw_documents: Iterable[Document], keep_rows: bool) -> Any:
        self._begin()
        dtype = kernel_dtype(self._result_dtype())
        term_counts, counted = self._count(raw_documents, keep_rows)
        if term_counts.n_texts == 0 and not self.fixed_vocabulary_:
            raise ValueError(NO_TEXTS.format(name=_TEXTS))
        columns = self._choose_vocabulary(term_counts)
        is_whole = self._fitted_vocabulary().terms.size == len(columns)
        self._term_counts = [term_counts] if is_whole else None
        if keep_rows and not self.fixed_vocabulary_:
            return counted.take_matrix(columns, dtype)
        return counted

    def _choose_vocabulary(self, term_counts: TermCounts) -> Indices:
        """Choose the vocabulary, and return each term's column, or -1."""
        if self._given_vocabulary is None:
            keep = self._limits.select(term_counts, _TEXTS)
        else:
            keep = np.ones(term_counts.terms.size, bool)
        places, columns = choose_columns(keep)
        kept = term_counts if len(places) == len(keep) else term_counts.take(places)
        self._learn_weights(kept)
        self._vocabulary = self._given_vocabulary or Vocabulary(kept.terms)
        return columns

    def _fitted_vocabulary(self) -> Vocabulary:
        if not hasattr(self, "_analyzer_options"):
            if self.vocabulary is None:
                raise NotFittedError(f"This {type(self).__name__} has no vocabulary yet. Call fit.")
            atomic(CountVectorizer._begin)(self)
        if self._vocabulary is None and self._term_counts:
            self._term_counts = [TermCounts.merged(self._term_counts, self.fixed_vocabulary_)]
            self._choose_vocabulary(self._term_counts[0])
        assert self._vocabulary is not None
        return self._vocabulary

    def _finish(self, rows: Rows) -> SparseRows:
        if check_flag("binary", self.binary):
            _, _, counts = rows
            counts.fill(1)
        self._weigh(rows)
        return to_matrix(rows, self._fitted_vocabulary().terms.size, self._result_dtype())

    def _learn_weights(self, term_counts: TermCounts) -> None:
        """Subclasses learn from the statistics of the kept terms here."""

    def _weigh(self, rows: Rows) -> None:
        """Subclasses turn counts into weights here."""
