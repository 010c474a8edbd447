"""Writes results as Parquet.

A file's types come before its rows, but the last record of JSON, or the last part of a table, can
change them. So the batches wait in a temporary file until all have been seen.
"""

import io
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

from steepest._base.extras import import_extra
from steepest._cli.output import quoted
from steepest._cli.results.batch import Batch, Columns, all_names
from steepest._cli.results.json_types import Plain, Shape, arrow_type, widened
from steepest._io.cells import as_json
from steepest._io.files import is_compressed
from steepest._io.json_records import MAX_KEYS
from steepest._io.table import Table

if TYPE_CHECKING:
    from pyarrow import Array, DataType, RecordBatch, Schema

_ROW_GROUP_SIZE = 32 << 20  # bytes


def parquet_pieces(batches: Iterable[Batch], path: str) -> Iterator[bytes]:
    """A name that ends in .gz compresses the pages: Parquet's readers open no gzipped file."""
    arrow = import_extra("pyarrow", "cli")
    codec = "gzip" if is_compressed(path) else "snappy"
    with tempfile.TemporaryFile(dir=os.path.dirname(path) or ".") as file:
        spool = _Spool(file)
        try:
            for batch in batches:
                spool.add(batch)
            schema = spool.schema()
            yield from _encoded(schema, spool.batches(schema), codec)
        except (arrow.ArrowException, UnicodeError) as error:
            raise ValueError(
                f"{path}: Parquet cannot hold these cells exactly ({error}). Write .jsonl instead."
            ) from None


class _Spool:
    """Keeps batches of columns, and learns their types. A column is a list or Arrow's array."""

    def __init__(self, file: IO[bytes]) -> None:
        self._arrow = import_extra("pyarrow", "cli")
        self._file = file
        self._sizes: list[int] = []
        self._added: list[str] = []
        self._shapes: dict[str, Shape] = {}  # of the lists
        self._types: dict[str, DataType] = {}  # of the arrays
        self._metadata: dict[bytes, bytes] | None = None

    def add(self, batch: Batch) -> None:
        batch.check_names()
        arrays = batch.table.arrays
        if arrays is not None and arrays.schema.names == all_names(batch.table):
            # There pandas keeps its index and its own types.
            self._metadata = self._metadata or arrays.schema.metadata
        columns = _columns(batch.table) | batch.added
        for name, values in columns.items():
            if isinstance(values, self._arrow.Array):
                self._types[name] = self._wider_type(name, values.type)
            else:
                self._shapes[name] = widened(self._shapes.get(name, Plain.NULL), values)
        if batch.table.objects is not None:
            _check_keys(batch.table, len(self._shapes) - len(batch.added))
        self._added = list(batch.added)
        self._sizes.append(len(batch.table.rows))
        pickle.dump(columns, self._file, pickle.HIGHEST_PROTOCOL)

    def _wider_type(self, name: str, new: "DataType") -> "DataType":
        old = self._types.get(name, new)
        if old == new:
            return old
        schemas = [self._arrow.schema([(name, each)]) for each in (old, new)]
        return self._arrow.unify_schemas(schemas, promote_options="permissive").field(0).type

    def schema(self) -> "Schema":
        """A column of JSON that has no one type holds each value as JSON, in a string."""
        types = self._types | {name: arrow_type(shape) for name, shape in self._shapes.items()}
        names = [name for name in types if name not in self._added] + self._added
        text = self._arrow.string()
        fields = [(name, text if types[name] is None else types[name]) for name in names]
        return self._arrow.schema(fields, self._metadata)

    def batches(self, schema: "Schema") -> Iterator["RecordBatch"]:
        self._file.seek(0)
        for size in self._sizes:
            columns = pickle.load(self._file)
            arrays = [
                self._array(field.name, columns[field.name], field.type)
                if field.name in columns
                else self._arrow.nulls(size, field.type)
                for field in schema
            ]
            yield self._arrow.RecordBatch.from_arrays(arrays, schema=schema)

    def _array(self, name: str, values: "Array | list[object]", kind: "DataType") -> "Array":
        if not isinstance(values, list):
            return values if values.type == kind else values.cast(kind)
        if arrow_type(self._shapes[name]) is None:
            values = [None if value is None else as_json(value) for value in values]
        try:
            return self._arrow.array(values, kind)
        except UnicodeError:
            raise UnicodeError(f"{quoted(name)} holds half of a surrogate pair") from None


def _columns(table: Table) -> Columns:
    names = all_names(table)
    if table.arrays is not None:
        return dict(zip(names, table.arrays.columns, strict=True))
    if table.objects is not None:
        _check_keys(table, len(names))
        return {name: [record.get(name) for record in table.objects] for name in names}
    return {name: [row[place] for row in table.rows] for place, name in enumerate(names)}


def _check_keys(table: Table, n_keys: int) -> None:
    if n_keys > MAX_KEYS:
        raise ValueError(
            f"{table.path} has more than {MAX_KEYS:,} different keys, which is the limit for "
            "Parquet. Write .jsonl instead."
        )


class _Sink(io.BytesIO):
    """Takes what the Parquet writer gives, which counts its bytes by itself."""

    def drain(self) -> bytes:
        content = self.getvalue()
        self.seek(0)
        self.truncate()
        return content


def _encoded(schema: "Schema", batches: Iterable["RecordBatch"], codec: str) -> Iterator[bytes]:
    arrow = import_extra("pyarrow", "cli")
    parquet = import_extra("pyarrow.parquet", "cli")
    sink = _Sink()
    with parquet.ParquetWriter(sink, schema, compression=codec) as writer:
        for group in _row_groups(batches):
            writer.write_table(arrow.Table.from_batches(group))
            yield sink.drain()
    yield sink.drain()


def _row_groups(batches: Iterable["RecordBatch"]) -> Iterator[list["RecordBatch"]]:
    group = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size > _ROW_GROUP_SIZE:
            yield group
            group = []
            size = 0
    if group:
        yield group
