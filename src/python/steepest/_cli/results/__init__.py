"""Writes a table again, with the predictions beside each row."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from steepest._cli.output import csv_lines, write_csv
from steepest._cli.results.batch import Batch
from steepest._cli.results.json_lines import json_pieces
from steepest._cli.results.parquet import parquet_pieces
from steepest._io.files import format_suffix
from steepest._io.writing import Piece, write_atomically


class _Format(NamedTuple):
    encode: Callable[[Iterator[Batch], str], Iterable[Piece]]
    compresses_itself: bool


_JSON_LINES = _Format(json_pieces, compresses_itself=False)
_PARQUET = _Format(parquet_pieces, compresses_itself=True)
_EXACT_FORMATS = {
    ".jsonl": _JSON_LINES,
    ".ndjson": _JSON_LINES,
    ".parquet": _PARQUET,
    ".pq": _PARQUET,
}


def is_exact(path: str | None) -> bool:
    """Whether the format that the name asks for keeps the cells' types. None is for printing."""
    suffix = ".csv" if path is None else format_suffix(path)
    if suffix != ".csv" and suffix not in _EXACT_FORMATS:
        raise ValueError(f"{path}: end the name with .csv, .jsonl or .parquet, for its format.")
    return suffix in _EXACT_FORMATS


def write_results(path: str | None, batches: Iterator[Batch], label_separator: str) -> None:
    # A fault at the start of the input then comes before any output, and names its own file.
    first = next(batches)
    batches = itertools.chain([first], batches)
    header = [*first.table.header, *first.added]
    rows = (row for batch in batches for row in _text_rows(batch, label_separator))
    if path is None:
        write_csv(header, rows)
    elif is_exact(path):
        encode, compresses_itself = _EXACT_FORMATS[format_suffix(path)]
        write_atomically(path, encode(batches, path), raw=compresses_itself)
    else:
        lines = csv_lines(itertools.chain([header], rows))
        write_atomically(path, (line.encode(errors="backslashreplace") for line in lines))


def _text_rows(batch: Batch, label_separator: str) -> Iterable[list[str]]:
    def as_text(value: object) -> str:
        if isinstance(value, list):
            return label_separator.join(map(as_text, value))
        return f"{value:.10g}" if isinstance(value, float) else str(value)

    columns = [map(as_text, values) for values in batch.added.values()]
    return ([*row, *cells] for row, *cells in zip(batch.table.rows, *columns, strict=True))
