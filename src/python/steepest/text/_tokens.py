"""Texts as rows of word ids, in the order of their words."""

from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.utils import Tags, metadata_routing

from steepest._backends import text as kernels
from steepest._backends.text import Text, Vocabulary
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters
from steepest._base.fields import Fields, Part
from steepest._base.parameters import check_choice, check_integer
from steepest._base.types import Indices, Integers, Labels
from steepest._validation.data import naming
from steepest.text._options import (
    AccentStripper,
    AnalyzerOptions,
    GivenVocabulary,
    Preprocessor,
    StopWords,
    Tokenizer,
)
from steepest.text._term_counts import NO_TEXTS, Limits, TermCounts
from steepest.text._texts import Document, check_source

MAX_LENGTH = 2**24
_PADDING = 0
_FIRST_ID = 1
_TEXTS = "raw_documents"


def _padded_rows(starts: Indices, numbers: Indices, max_length: int, keep: str) -> Integers:
    """Return a row of ids for each text, whose words are ``numbers[starts[i] : starts[i + 1]]``."""
    lengths = np.minimum(np.diff(starts), max_length)
    firsts = starts[:-1] if keep == "start" else starts[1:] - lengths
    longest = lengths.max(initial=0)
    windows = sliding_window_view(np.pad(numbers, (0, longest)), longest)
    rows = np.zeros((len(lengths), max_length), np.int32)
    is_word = np.arange(longest) < lengths[:, None]
    np.add(windows[firsts], _FIRST_ID, out=rows[:, :longest], where=is_word)
    return rows


class TokenVectorizer(Estimator):
    r"""Turn texts into a matrix of word ids, with 0 for padding, as an `Embedding` takes it.

    Ids start at 1, with the commonest word. Words outside the vocabulary are left out.

    Parameters
    ----------
    max_length : int
        The number of columns.
    keep : {"start", "end"}
        The part that stays of a text with more known words than ``max_length``.
    token_pattern : str or None
        What a word is. With None, it is a run of letters and digits, or any other sign by itself.
    vocabulary : mapping, iterable or None
        The words, if they are not to be learnt. A mapping numbers them from 1.
    input, encoding, decode_error, strip_accents, lowercase : object
        As in `CountVectorizer`.
    preprocessor, tokenizer, stop_words, max_df, min_df, max_features : object
        As in `CountVectorizer`.

    Attributes
    ----------
    vocabulary_ : dict
        The id of each word.
    n_words_ : int
        The number of ids, padding included, which is the ``n_words`` of an `Embedding`.

    Examples
    --------
    >>> vectorizer = TokenVectorizer(max_length=4)
    >>> vectorizer.fit_transform(["Good film?", "A film"])
    array([[4, 1, 2, 0],
           [3, 1, 0, 0]], dtype=int32)
    >>> vectorizer.vocabulary_
    {'film': 1, '?': 2, 'a': 3, 'good': 4}
    """

    __metadata_request__fit = {_TEXTS: metadata_routing.UNUSED}  # noqa: RUF012
    __metadata_request__transform = __metadata_request__fit

    max_length: int
    keep: str
    input: str
    encoding: str
    decode_error: str
    strip_accents: AccentStripper
    lowercase: bool
    preprocessor: Preprocessor | None
    tokenizer: Tokenizer | None
    stop_words: StopWords
    token_pattern: str | None
    max_df: float
    min_df: float
    max_features: int | None
    vocabulary: GivenVocabulary

    _saved_fields: ClassVar[Fields] = {
        "_analyzer_options": Part(AnalyzerOptions),
        "_vocabulary": Part(Vocabulary),
    }

    def __init__(
        self,
        max_length: int = 512,
        *,
        keep: str = "start",
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: AccentStripper = None,
        lowercase: bool = True,
        preprocessor: Preprocessor | None = None,
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = None,
        token_pattern: str | None = None,
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: GivenVocabulary = None,
    ) -> None:
        store_parameters(self, locals())

    def fit(self, raw_documents: Iterable[Document], y: object = None) -> Self:
        """Learn the vocabulary from any iterable of texts, which is read once.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        self.fit_transform(raw_documents)
        return self

    @atomic
    def fit_transform(self, raw_documents: Iterable[Document], y: object = None) -> Integers:
        """Learn the vocabulary, and return the ids of the same texts.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        y : None
            Ignored.
        """
        self._begin()
        texts = list(self._read(raw_documents))
        self._learn(texts)
        ids = self._ids(texts)
        if self.vocabulary is None:
            self._give_last_id_to_a_word_of(ids)
        return ids

    def transform(self, raw_documents: Iterable[Document]) -> Integers:
        """Return an int32 matrix with a row for each text: its words' ids, and then zeros.

        Parameters
        ----------
        raw_documents : iterable
            Texts, or the files or file names that ``input`` says.
        """
        self._require_vocabulary()
        return self._ids(self._read(raw_documents))

    def inverse_transform(self, X: ArrayLike) -> list[Labels]:
        """Return the words of each row of ids, in their order and without the padding.

        Parameters
        ----------
        X : array-like of int, of shape (n_rows, any length)
            Word ids, such as `transform` returns.
        """
        n_words = self.n_words_
        with naming("X"):
            ids = np.asarray(X)
        if ids.ndim != 2 or ids.dtype.kind not in "iu":
            raise ValueError(f"X must be a matrix of integers, not {ids.dtype} {ids.shape}.")
        strays = ids[(ids < 0) | (ids >= n_words)]
        if strays.size:
            raise ValueError(f"X holds {strays[0]}, but the ids go from 0 to {n_words - 1}.")
        words = np.array(["", *self.vocabulary_], dtype=object)
        return [words[row[row != _PADDING]] for row in ids]

    def get_feature_names_out(self, input_features: object = None) -> Labels:
        """Return a name for each column, which is a place in the text: "word0", "word1" and so on.

        Parameters
        ----------
        input_features : None
            Ignored.
        """
        self._require_vocabulary()
        max_length, _ = self._layout()
        return np.array([f"word{place}" for place in range(max_length)], dtype=object)

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The id of each word."""
        self._require_vocabulary()
        return self._vocabulary.numbers_from_one

    @property
    def n_words_(self) -> int:
        """The number of ids, padding included."""
        self._require_vocabulary()
        return _FIRST_ID + self._vocabulary.terms.size

    def _layout(self) -> tuple[int, str]:
        max_length = check_integer("max_length", self.max_length, high=MAX_LENGTH)
        return max_length, check_choice("keep", self.keep, ("start", "end"))

    def _begin(self) -> None:
        self._layout()
        fixed = {
            "analyzer": "word",
            "ngram_range": (1, 1),
            "lower_again": True,
            "signs": self.token_pattern is None and self.tokenizer is None,
        }
        chosen = {
            name: getattr(self, name) for name in AnalyzerOptions.OPTIONS if name not in fixed
        }
        self._analyzer_options = AnalyzerOptions(chosen | fixed)

    def _read(self, raw_documents: Iterable[Document]) -> Iterable[Text]:
        source = check_source(self.input, self.encoding, self.decode_error)
        return self._analyzer_options.read(_TEXTS, raw_documents, source)

    def _learn(self, texts: Iterable[Text]) -> None:
        options = self._analyzer_options
        limits = Limits(self.min_df, self.max_df, self.max_features, binary=False)
        if self.vocabulary is not None:
            self._vocabulary = Vocabulary(options.check_vocabulary(self.vocabulary, _FIRST_ID))
            return
        tally = kernels.count_terms(options.analyzer, texts, rows=False, totals=True)
        if tally.n_texts == 0:
            raise ValueError(NO_TEXTS.format(name=_TEXTS))
        counts = TermCounts.of_tally(tally)
        kept = counts.where(limits.select(counts, _TEXTS))
        commonest_first = np.argsort(-kept.totals, kind="stable")
        self._vocabulary = Vocabulary(kept.terms.take(commonest_first))

    def _give_last_id_to_a_word_of(self, ids: Integers) -> None:
        """The rarest words may all be cut off, and an embedding may take its size from the ids."""
        terms = self._vocabulary.terms
        largest = ids.max()
        if largest < terms.size:
            ids[ids == largest] = terms.size
            place = largest - _FIRST_ID
            order = np.append(np.delete(np.arange(terms.size), place), place)
            self._vocabulary = Vocabulary(terms.take(order))

    def _require_vocabulary(self) -> None:
        if self.vocabulary is not None and not hasattr(self, "_vocabulary"):
            self.fit([])
        require_fit(self, "_vocabulary")

    def _ids(self, texts: Iterable[Text]) -> Integers:
        max_length, keep = self._layout()
        analyzer = self._analyzer_options.analyzer
        starts, numbers = kernels.number_terms(analyzer, texts, self._vocabulary)
        return _padded_rows(starts, numbers, max_length, keep)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_vocabulary")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags
