"""What the four vectorisers share."""

import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar, cast

import numpy as np
import scipy.sparse as sp
import sklearn
from numpy.typing import DTypeLike
from sklearn.utils import Tags

from steepest._backends.text import Analyzer, Rows, Terms
from steepest._backends.text.analyzer import analyze, prepare
from steepest._base.estimator import Estimator
from steepest._base.parameters import check_choice, refusal
from steepest.text._options import (
    AccentStripper,
    AnalyzerOptions,
    Preprocessor,
    StopWords,
    Tokenizer,
    check_ngram_range,
    check_stop_words,
    make_preprocessor,
    make_tokenizer,
)
from steepest.text._texts import Document, Source, check_source, decode_text

SparseRows: TypeAlias = sp.csr_array | sp.csr_matrix
Container = TypeVar("Container", bound=SparseRows)

NORMS = {None: 0, "l1": 1, "l2": 2}
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_MAX_INT32 = np.iinfo(np.int32).max
_NO_TERMS = Terms.of([])
# The methods through which scikit-learn's vectorisers make terms, and which a subclass may replace.
_HOOKS = (
    "build_analyzer",
    "build_preprocessor",
    "build_tokenizer",
    "decode",
    "get_stop_words",
    "_word_ngrams",
    "_char_ngrams",
    "_char_wb_ngrams",
)


def _apply_steps(item: Document, steps: list[Preprocessor]) -> Document:
    for step in steps:
        item = step(item)
    return item


class Vectorizer(Estimator):
    """The kernels do what the hooks describe, unless a subclass overrides one. Then they run."""

    input: str
    encoding: str
    decode_error: str
    strip_accents: AccentStripper
    lowercase: bool
    preprocessor: Preprocessor | None
    tokenizer: Tokenizer | None
    stop_words: StopWords
    token_pattern: str | None
    ngram_range: tuple[int, int]
    analyzer: str | Tokenizer
    dtype: DTypeLike

    def decode(self, doc: Document) -> Document:
        """Return one item's text, read and decoded as ``input`` and ``encoding`` say.

        Parameters
        ----------
        doc : str, bytes, path or file
            One item of ``raw_documents``.
        """
        if isinstance(doc, str) and self.input == "content":
            return doc
        return decode_text("an item", doc, self._source(), any_type=True)

    def build_preprocessor(self) -> Preprocessor:
        """Return the function that lower-cases a text and strips its accents."""
        if self.preprocessor is not None:
            return self.preprocessor
        return make_preprocessor(self.lowercase, self.strip_accents, self._lowers_again())

    def build_tokenizer(self) -> Tokenizer:
        """Return the function that cuts a text into words."""
        return make_tokenizer(self.token_pattern) if self.tokenizer is None else self.tokenizer

    def get_stop_words(self) -> frozenset[str] | None:
        """Return the stop words in force."""
        return check_stop_words(self.stop_words)

    def build_analyzer(self) -> Tokenizer:
        """Return a function that lists the terms of one text."""
        if callable(self.analyzer):
            return functools.partial(_apply_steps, steps=[self.decode, self.analyzer])
        unit = check_choice("analyzer", self.analyzer, ("word", "char", "char_wb"))
        steps = [self.decode, self.build_preprocessor()]
        if unit == "word":
            stop_words = self.get_stop_words()
            if stop_words is not None:
                stop_words = frozenset(prepare(word, self._composes, False) for word in stop_words)
            steps.append(self.build_tokenizer())
            steps.append(functools.partial(self._word_ngrams, stop_words=stop_words))
        else:
            steps.append(self._char_ngrams if unit == "char" else self._char_wb_ngrams)
        return functools.partial(_apply_steps, steps=steps)

    def _word_ngrams(
        self, tokens: Sequence[str], stop_words: frozenset[str] | None = None
    ) -> list[str]:
        return self._ngrams("token", tokens, stop_words or frozenset())

    def _char_ngrams(self, text_document: str) -> list[str]:
        return self._ngrams("char", text_document, frozenset())

    def _char_wb_ngrams(self, text_document: str) -> list[str]:
        return self._ngrams("char_wb", text_document, frozenset())

    def _ngrams(
        self, unit: str, text: str | Sequence[str], stop_words: frozenset[str]
    ) -> list[str]:
        sizes = check_ngram_range(self.ngram_range)
        analyzer = Analyzer(unit, self._composes, False, False, *sizes, _NO_TERMS)
        return analyze(analyzer, stop_words, text)

    @property
    def _composes(self) -> bool:
        return not self.strip_accents or self.preprocessor is not None

    def _lowers_again(self) -> bool:
        """Whether a text is lower-cased after its accents are stripped, as well as before."""
        raise NotImplementedError

    def _overrides_hooks(self) -> bool:
        return _hooks_of(type(self)) != _OWN_HOOKS or not vars(self).keys().isdisjoint(_HOOKS)

    def _new_options(self) -> AnalyzerOptions:
        if self._overrides_hooks():
            hooked = {
                "analyzer": self.build_analyzer(),
                "lowercase": False,
                "reads_items": True,
                "normalize": self._composes,
            }
            return AnalyzerOptions(dict.fromkeys(AnalyzerOptions.OPTIONS) | hooked)
        options = {name: getattr(self, name) for name in AnalyzerOptions.OPTIONS}
        return AnalyzerOptions(options | {"lower_again": self._lowers_again()})

    def _source(self) -> Source:
        return check_source(self.input, self.encoding, self.decode_error)

    def _result_dtype(self) -> np.dtype:
        try:
            dtype = np.dtype(self.dtype)
        except (TypeError, ValueError, SyntaxError):
            dtype = np.dtype(object)
        if dtype.kind not in "biuf" or dtype == np.float16:
            raise refusal("dtype", "a type of number that sparse matrices hold", self.dtype)
        return dtype

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


_hooks_of = operator.attrgetter(*_HOOKS)
_OWN_HOOKS = _hooks_of(Vectorizer)


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which the kernels count, for a result of type ``dtype``."""
    return dtype if dtype in FLOATS else np.dtype(np.int64)


def sparse_class() -> type[SparseRows]:
    """The CSR class that scikit-learn is set to return."""
    wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
    return sp.csr_array if wants_array else sp.csr_matrix


def to_matrix(rows: Rows, n_columns: int, dtype: np.dtype) -> SparseRows:
    container = cast(Callable[..., SparseRows], sparse_class())
    return wrap_rows(rows, n_columns, dtype, container)


@functools.lru_cache
def _empty_row(container: Callable[..., SparseRows], n_columns: int) -> SparseRows:
    """A row to copy and fill: SciPy's constructor takes longer than counting one text."""
    return container((1, n_columns))


def wrap_rows(
    rows: Rows, n_columns: int, dtype: np.dtype, container: Callable[..., Container]
) -> Container:
    indptr, indices, data = rows
    if data.dtype != dtype and dtype.kind in "iu" and data.size:
        for count in (data.min(), data.max()):
            if not np.iinfo(dtype).min <= count <= np.iinfo(dtype).max:
                raise ValueError(f"dtype {dtype} cannot hold the count {count}.")
    if indptr[-1] <= _MAX_INT32:
        indptr = indptr.astype(np.int32)
    data = data.astype(dtype, copy=False)
    n_rows = len(indptr) - 1
    if n_rows == 1:
        matrix = cast(Container, copy.copy(_empty_row(container, n_columns)))
        vars(matrix).update(data=data, indices=indices, indptr=indptr)
    else:
        matrix = container((data, indices, indptr), shape=(n_rows, n_columns))
    matrix.has_canonical_format = True
    return matrix
