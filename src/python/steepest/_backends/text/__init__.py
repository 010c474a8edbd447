"""Counting the terms of texts. Rows come back as the three arrays of a CSR matrix."""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.text.analyzer import Analyzer, Text
from steepest._backends.text.terms import TermKernels, Terms
from steepest._base.fields import Fields, Rebuilt, Values
from steepest._base.kinds import Integers
from steepest._base.types import Block, Indices, Vector

__all__ = ["Analyzer", "Terms", "Text"]


# The indptr (int64), indices (int32, rising in each row) and data of a CSR matrix.
Rows: TypeAlias = tuple[Indices, Indices, Vector]
# Terms, how many texts hold each, and how often each occurs, if that was counted. Both are int64.
CountedTerms: TypeAlias = tuple[Terms, Indices, Indices]
# The backend's own forms of an analyser and of an index of terms.
OwnAnalyzer = TypeVar("OwnAnalyzer")
OwnIndex = TypeVar("OwnIndex")


class Tally(Protocol):
    """The counts of every term of some texts. `reference.Tally` defines them."""

    terms: tuple[Indices, Indices]
    text_counts: Indices
    totals: Indices
    n_texts: int

    def take_matrix(self, columns: Indices, dtype: np.dtype[np.generic], /) -> Rows: ...


class Kernels(TermKernels, Protocol[OwnAnalyzer, OwnIndex]):
    @property
    def Analyzer(
        self,
    ) -> Callable[
        [str, bool, bool, bool, int, int, Terms, tuple[int, ...], str, tuple[int, int], int],
        OwnAnalyzer,
    ]: ...

    @property
    def TermIndex(self) -> Callable[[Terms], OwnIndex]: ...

    def are_strings(self, items: list[object], /) -> bool: ...

    def count_terms(
        self, analyzer: OwnAnalyzer, texts: Iterable[Text], keep_rows: bool, keep_totals: bool, /
    ) -> Tally: ...

    def count_known(
        self,
        analyzer: OwnAnalyzer,
        texts: Iterable[Text],
        index: OwnIndex,
        dtype: np.dtype[np.generic],
        /,
    ) -> Rows: ...

    def number_terms(
        self, analyzer: OwnAnalyzer, texts: Iterable[Text], index: OwnIndex, /
    ) -> tuple[Indices, Indices]: ...

    def count_hashed(
        self,
        analyzer: OwnAnalyzer,
        texts: Iterable[Text],
        n_columns: int,
        signed: bool,
        dtype: np.dtype[np.generic],
        /,
    ) -> Rows: ...

    def score_texts(
        self,
        analyzer: OwnAnalyzer,
        texts: Iterable[Text],
        index: OwnIndex | None,
        weights: Block,
        emphasis: Block,
        scales: Vector | None,
        /,
    ) -> Block: ...

    def unique_terms(self, terms: Terms, /) -> tuple[tuple[Indices, Indices], Indices]: ...

    def merge_counts(
        self, parts: Sequence[CountedTerms], keep_totals: bool, /
    ) -> tuple[tuple[Indices, Indices], Indices, Indices]: ...

    def weigh_counts(
        self,
        indptr: Indices,
        indices: Indices,
        data: Vector,
        logarithmic: bool,
        saturation: tuple[float, float, float] | None,
        column_weights: Vector | None,
        norm: int,
        /,
    ) -> None: ...


_dispatcher: Dispatcher[Kernels[object, object]] = Dispatcher("text")


class Vocabulary(Rebuilt):
    """Distinct terms, numbered in their order. Each index of them is built on first use."""

    _saved_fields: ClassVar[Fields] = {
        "utf8": Integers(None),
        "starts": Integers(None),
    }

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self._indexes: dict[Kernels[object, object], object] = {}

    def _to_fields(self) -> Values:
        return self.terms._asdict()

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        return cls(Terms(**fields).checked())

    @functools.cached_property
    def numbers(self) -> dict[str, int]:
        return dict(zip(self.terms.strings(), itertools.count()))

    @functools.cached_property
    def numbers_from_one(self) -> dict[str, int]:
        return dict(zip(self.terms.strings(), itertools.count(1)))

    def index_on(self, backend: Kernels[object, object]) -> object:
        if backend not in self._indexes:
            self._indexes[backend] = backend.TermIndex(self.terms)
        return self._indexes[backend]


class TextScorer:
    """Scores texts in one pass, as `reference.score_texts` defines, with no intercept.

    Keep one: it holds what a backend builds. The arrays are C-contiguous, with a row for each term
    of the vocabulary, or for each hashed column if that is None.
    """

    def __init__(
        self,
        analyzer: Analyzer,
        vocabulary: Vocabulary | None,
        weights: Block,  # int8, float32 or float64, with a column for each output
        emphasis: Block,  # float32 or float64, with one column or one for each output
        scales: Vector | None = None,  # float32: a factor of each row of weights
    ) -> None:
        self._analyzer, self._vocabulary = analyzer, vocabulary
        self._arrays = weights, emphasis, scales
        self._built: dict[Kernels[object, object], tuple[object, object]] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_built": {}}

    def score(self, texts: Iterable[Text]) -> Block:
        """Return float64 scores, with a row for each text and a column for each output."""
        backend = _dispatcher.active()
        if backend not in self._built:
            index = None if self._vocabulary is None else self._vocabulary.index_on(backend)
            self._built[backend] = backend.Analyzer(*self._analyzer), index
        analyzer, index = self._built[backend]
        return backend.score_texts(analyzer, texts, index, *self._arrays)


class Weighting(NamedTuple):
    """The arguments of `reference.weigh_counts` that say how counts become weights."""

    logarithmic: bool = False
    saturation: tuple[float, float, float] | None = None
    column_weights: Vector | None = None
    norm: int = 0


def are_strings(texts: object) -> bool:
    """Whether this is a list of plain strings, which needs no Python for each of its items."""
    return type(texts) is list and _dispatcher.active().are_strings(texts)


def count_terms(analyzer: Analyzer, texts: Iterable[Text], *, rows: bool, totals: bool) -> Tally:
    backend = _dispatcher.active()
    return backend.count_terms(backend.Analyzer(*analyzer), texts, rows, totals)


def count_known(
    analyzer: Analyzer, texts: Iterable[Text], vocabulary: Vocabulary, dtype: np.dtype[np.generic]
) -> Rows:
    backend = _dispatcher.active()
    index = vocabulary.index_on(backend)
    return backend.count_known(backend.Analyzer(*analyzer), texts, index, dtype)


def number_terms(
    analyzer: Analyzer, texts: Iterable[Text], vocabulary: Vocabulary
) -> tuple[Indices, Indices]:
    backend = _dispatcher.active()
    return backend.number_terms(backend.Analyzer(*analyzer), texts, vocabulary.index_on(backend))


def count_hashed(
    analyzer: Analyzer,
    texts: Iterable[Text],
    n_columns: int,
    signed: bool,
    dtype: np.dtype[np.generic],
) -> Rows:
    backend = _dispatcher.active()
    return backend.count_hashed(backend.Analyzer(*analyzer), texts, n_columns, signed, dtype)


def unique_terms(terms: Terms) -> tuple[Terms, Indices]:
    distinct, places = _dispatcher.active().unique_terms(terms)
    return Terms(*distinct), places


def merge_counts(parts: Sequence[CountedTerms], *, totals: bool) -> CountedTerms:
    terms, text_counts, summed_totals = _dispatcher.active().merge_counts(parts, totals)
    return Terms(*terms), text_counts, summed_totals


def weigh_counts(rows: Rows, weighting: Weighting) -> None:
    indptr, indices, data = rows
    _dispatcher.active().weigh_counts(indptr, indices, data, *weighting)
