"""Checks the texts and the targets that a user passes to a review model."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from steepest._backends.text import are_strings
from steepest._backends.text.review_terms import MAX_FIELDS
from steepest._base.parameters import refusal
from steepest._base.types import AnyArray, Labels, Vector
from steepest._predictor.reading import Review, joined
from steepest._validation.data import check_length, check_sample_weight, check_targets
from steepest._validation.labels import check_labels
from steepest._validation.sparse import check_structure, is_sparse
from steepest.text._reviews.contract import Batch, ClassCodes, LabelMatrix, Targets
from steepest.text._texts import Document, Source, check_collection, decode_text

NO_TEXTS = "texts holds no texts. Is it an iterator that was already read?"
_CHUNK_CHARACTERS, _CHUNK_TEXTS = 1 << 23, 1 << 16
_SOURCE = Source()

Texts: TypeAlias = Iterable[Document]
# What a user gives as scores or labels: a sequence, an array, a sparse matrix or a frame.
Given: TypeAlias = Any


class Columns(NamedTuple):
    """The columns of a table of texts. A single column has no name that matters."""

    size: int = 1
    names: tuple[str, ...] | None = None

    def __str__(self) -> str:
        if self.names:
            return f"the columns {list(self.names)}"
        return "one column of texts" if self.size == 1 else f"{self.size} columns"


def _column_names(table: object) -> list[Any] | None:
    """Those of a frame of pandas, Polars or Arrow."""
    names = getattr(table, "column_names", None) if _is_arrow(table) else None
    names = getattr(table, "columns", None) if names is None else names
    return None if names is None else list(names)


def _is_arrow(data: object) -> bool:
    return type(data).__module__.startswith("pyarrow")


def read_reviews(texts: Texts, expected: Columns | None) -> tuple[Columns, Iterator[Review]]:
    """Return the columns, and each row's text or tuple of texts, in the ``expected`` order."""
    if expected in (None, Columns()) and are_strings(texts):
        return Columns(), iter(texts)
    columns, rows = _rows_of(texts)
    if columns is None:
        return expected or Columns(), iter(())
    is_table = columns.size > 1
    order = None if expected is None or columns == expected else _order(columns, expected)
    if is_table:
        return expected or columns, _tuples(rows, columns, order)
    return columns, _strings(rows)


def _rows_of(texts: Texts) -> tuple[Columns | None, Iterable[Document]]:
    """The columns are None if there is no row to tell them by."""
    shape, names = getattr(texts, "shape", ()), None
    if len(shape) == 2 and not is_sparse(texts):
        names = _column_names(texts)
        texts = map(np.ndarray.tolist, np.asarray(texts, dtype=object))
    elif isinstance(texts, Mapping) and all(map(_is_column, texts.values())):
        names = list(texts)
        if len(set(map(len, texts.values()))) > 1:
            raise ValueError("texts has columns of different lengths.")
        texts = zip(*texts.values(), strict=True)
    elif _is_arrow(texts) and hasattr(texts, "to_pylist"):
        texts = texts.to_pylist()
    rows = iter(check_collection("texts", texts, any_type=False))
    for first in rows:
        rows = itertools.chain([first], rows)
        if isinstance(first, np.ndarray) and first.ndim == 1:
            first, rows = list(first), (np.asarray(row, object).tolist() for row in rows)
        if not isinstance(first, tuple | list):
            return Columns(), rows
        if not 1 <= len(first) <= MAX_FIELDS:
            raise ValueError(f"texts has {len(first):,} columns. It may have 1 to {MAX_FIELDS}.")
        if len(first) == 1:
            return Columns(), (_only_cell(row) for row in rows)
        has_names = names and all(isinstance(name, str) for name in names)
        return Columns(len(first), tuple(map(str, names or ())) if has_names else None), rows
    return None, ()


def _is_column(value: object) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _only_cell(row: Document) -> Document:
    return row[0] if isinstance(row, tuple | list) and len(row) == 1 else row


def _order(columns: Columns, expected: Columns) -> list[int] | None:
    """Columns with names go by those, and others by their places."""
    if columns.size == expected.size:
        if columns.names is None or expected.names is None:
            return None
        if set(columns.names) == set(expected.names) and len(set(columns.names)) == columns.size:
            return [columns.names.index(name) for name in expected.names]
    raise ValueError(f"texts has {columns}, but the model learns from {expected}.")


def _strings(rows: Iterable[Document]) -> Iterator[str]:
    for row, text in enumerate(rows):
        yield text if type(text) is str else decode_text(f"texts: row {row}", text, _SOURCE, False)


def _tuples(
    rows: Iterable[Document], columns: Columns, order: list[int] | None
) -> Iterator[tuple[str, ...]]:
    names = columns.names or range(columns.size)
    for row, cells in enumerate(rows):
        if not isinstance(cells, tuple | list) or len(cells) != columns.size:
            raise refusal(f"texts: row {row}", f"{columns.size} texts, as the first row is", cells)
        yield tuple(
            cells[place] if type(cells[place]) is str else _cell(cells[place], row, names[place])
            for place in order or range(columns.size)
        )


def _cell(cell: Document, row: int, column: object) -> str:
    """A missing cell is an empty text, as a review may lack its title."""
    is_nan = isinstance(cell, float | np.floating) and np.isnan(cell)
    if cell is None or is_nan or type(cell).__name__ == "NAType":
        return ""
    return decode_text(f"texts: row {row} of column {column!r}", cell, _SOURCE, any_type=False)


def read_review(text: object, expected: Columns) -> Review:
    """Check one text, or one row of a table: a sequence, a mapping, or a frame of one row."""
    if expected.size == 1:
        if not isinstance(text, str):
            raise refusal("text", "one string", text)
        return text
    table: Any = [text]
    if len(getattr(text, "shape", ())) == 2:
        table = text
    elif hasattr(text, "keys") and expected.names:
        cells = dict(text)  # type: ignore[call-overload]
        table = [[cells[name] for name in expected.names if name in cells]]
    elif isinstance(text, Iterable) and not isinstance(text, str | bytes):
        table = [list(text)]
    rows = list(itertools.islice(read_reviews(table, expected)[1], 2))
    if len(rows) != 1:
        raise refusal("text", "one row of a table", text)
    return rows[0]


def chunks(texts: Iterable[Review], most_texts: int = _CHUNK_TEXTS) -> Iterator[list[Review]]:
    """Cut the texts into lists of bounded size."""
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        size += len(joined(text))
        if size > _CHUNK_CHARACTERS or len(chunk) == most_texts:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _count_rows(y: Given) -> int | None:
    """Return None for what has no rows, such as a number or an iterator."""
    shape = getattr(y, "shape", (len(y),) if isinstance(y, Collection) else ())
    return shape[0] if shape else None


def read_scores(y: Given, name: str = "y") -> Vector:
    return check_targets(y, _count_rows(y) or 0, several=False, name=name)


def read_labels(y: Given, name: str = "y") -> ClassCodes | LabelMatrix:
    if is_sparse(y):
        check_structure(name, y)
        return _label_matrix(sp.csr_array(y, copy=True), None, name)
    if not _is_wide(y):
        return ClassCodes(*np.unique(check_labels(y, None, name), return_inverse=True))
    try:
        matrix = sp.csr_array(_as_numbers(y))
    except (TypeError, ValueError):
        raise _not_a_matrix(name) from None
    return _label_matrix(matrix, _column_names(y), name)


def _is_wide(y: Given) -> bool:
    """Whether the rows of y are other than one label each."""
    if len(shape := getattr(y, "shape", ())) > 1:
        return shape[1:] != (1,)
    if not (_count_rows(y) and isinstance(next(iter(y)), tuple | list | set | np.ndarray)):
        return False
    return any(isinstance(row, set) or np.shape(row) != (1,) for row in y)


def _as_numbers(y: Given) -> AnyArray:
    array = np.asarray(y)
    if array.ndim == 1:  # a column of lists
        array = np.array(array.tolist())
    return array if array.dtype.kind in "biu" else array.astype(np.float64)


def _not_a_matrix(name: str) -> ValueError:
    return ValueError(
        f"{name} must be a label for each text, or a matrix of 0 and 1 with a column for each "
        "label. scikit-learn's MultiLabelBinarizer makes one from lists of labels."
    )


def _label_matrix(matrix: sp.csr_array, names: list[Any] | None, name: str) -> LabelMatrix:
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.ndim != 2 or not matrix.shape[1] or (matrix.data != 1).any():
        raise _not_a_matrix(name)
    classes: Labels = np.arange(matrix.shape[1])
    if names is not None:
        if len(set(names)) < len(names):
            raise ValueError(f"{name} has two columns of the same name.")
        are_integers = all(isinstance(each, int | np.integer) for each in names)
        classes = np.fromiter(names, np.int64 if are_integers else object)
    return LabelMatrix(classes, matrix.astype(bool))


def _by_row(targets: Targets) -> AnyArray:
    """Return something with an entry for each row."""
    if isinstance(targets, LabelMatrix):
        return targets.matrix.indptr[1:]
    return targets.codes if isinstance(targets, ClassCodes) else targets


def _some_rows(targets: Targets, rows: slice) -> Targets:
    if isinstance(targets, LabelMatrix):
        return targets._replace(matrix=targets.matrix[rows])
    if isinstance(targets, ClassCodes):
        return targets._replace(codes=targets.codes[rows])
    return targets[rows]


def whole_batch(texts: list[Review], targets: Targets, name: str, sample_weight: object) -> Batch:
    check_length(name, _by_row(targets), len(texts), "texts")
    return Batch(texts, targets, check_sample_weight(sample_weight, len(texts), "texts"))


class Stream:
    """Checks batches as they come, and cuts them into bounded ones.

    The constructor reads as far as the first text, which tells the columns.
    """

    def __init__(self, batches: Iterable[object], read_targets: Callable[[Given], Targets]) -> None:
        if not isinstance(batches, Iterable):
            raise refusal("batches", "an iterable of pairs of texts and their targets", batches)
        self._read_targets = read_targets
        self._label_names: list[object] | None = None  # of a matrix's columns
        self.columns = Columns()
        self.n_texts = 0
        self._batches = self._checked(batches)
        self._first = [next(self._batches)]

    def __iter__(self) -> Iterator[Batch]:
        yield self._first.pop()
        yield from self._batches

    def _checked(self, batches: Iterable[object]) -> Iterator[Batch]:
        has_weight = False
        for given in batches:
            if not (isinstance(given, tuple | list) and len(given) in (2, 3)):
                wanted = "a pair of texts and their targets, with or without weights after them"
                raise refusal("Each of batches", wanted, given)
            for batch in self._cut(*given):
                has_weight = has_weight or bool(batch.weights.any())
                self.n_texts += len(batch.texts)
                yield batch
        if not self.n_texts:
            raise ValueError(NO_TEXTS)
        if not has_weight:
            raise ValueError("sample_weight is zero in every row. Some weight must be positive.")

    def _cut(self, texts: Texts, y: Given, sample_weight: Given = None) -> Iterator[Batch]:
        self.columns, reviews = read_reviews(texts, self.columns if self.n_texts else None)
        targets = np.zeros(0) if _count_rows(y) == 0 else self._same_kind(self._read_targets(y))
        n_rows, done = len(_by_row(targets)), 0
        weights = _batch_weights(sample_weight, n_rows)
        for chunk in chunks(reviews):
            rows = slice(done, done + len(chunk))
            done = rows.stop
            if done <= n_rows:
                yield Batch(chunk, _some_rows(targets, rows), weights[rows])
        check_length("y", _by_row(targets), done, "texts")

    def _same_kind(self, targets: Targets) -> Targets:
        names = targets.classes.tolist() if isinstance(targets, LabelMatrix) else None
        if self.n_texts and names != self._label_names:
            raise ValueError("y must be a vector in every batch, or a matrix of the same columns.")
        self._label_names = names
        return targets


def _batch_weights(sample_weight: Given, n_rows: int) -> Vector:
    """Unlike a whole fit, a batch may have no weight."""
    if np.shape(sample_weight) == (n_rows,) and (np.asarray(sample_weight) == 0).all():
        return np.zeros(n_rows)
    return check_sample_weight(sample_weight, n_rows, "y")
