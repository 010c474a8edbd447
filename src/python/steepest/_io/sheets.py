"""Reads the first sheet of a workbook that has the wanted columns."""

import contextlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Iterator
from typing import IO, NamedTuple, cast

from steepest._base.extras import import_extra
from steepest._base.warn import warn
from steepest._io import sheet_process
from steepest._io.files import MAX_EXPANSION, Opened
from steepest._io.table import MAX_TITLE_LINES, Header, Request, Row, Table, tables_below

MAX_WORKBOOK = 200_000_000  # bytes
# Reading may take this many bytes of memory, and MAX_EXPANSION more for each byte of the file.
_BASE_MEMORY = 400_000_000
# As Rust, Python and calamine say it.
_TOO_LARGE = re.compile("memory allocation|MemoryError|Cell limit")
_REASON_LENGTH = 200  # characters of calamine's message that ours quotes
_STREAMED = "Save the sheet as CSV, which may have any number of rows."


class _Line(NamedTuple):
    sheet: str
    width: int
    cells: list[str]


def sheet_tables(opened: Opened, request: Request) -> Iterator[Table]:
    import_extra("python_calamine", "cli")
    path = opened.path
    with opened.whole() as whole, contextlib.closing(_lines(whole)) as lines:
        groups = itertools.groupby(lines, lambda line: line.sheet)
        # A sheet's first line only announces it.
        sheets = ((name, itertools.islice(group, 1, None)) for name, group in groups)
        fault = ""
        for name, sheet in sheets:
            try:
                header, rows = _find_table(sheet, request)
            except _NoHeaderError as error:
                fault = fault or str(error)
                continue
            yield from tables_below(path, header, rows, request, "row")
            if other := _next_with_table(sheets, request):
                warn(f"{path}: only the sheet {name!r} is read, though {other!r} has such a table.")
            return
    raise ValueError(fault or f"{path} is empty.")


class _NoHeaderError(ValueError):
    """A sheet has no table. The message says why, unless the sheet is empty."""


def _find_table(sheet: Iterator[_Line], request: Request) -> tuple[Header, Iterator[Row]]:
    head = []
    headers = []
    for line in sheet:
        head.append(line)
        if line.cells:
            headers.append(Header(len(head), "", [cell.strip() for cell in line.cells]))
        if len(headers) == MAX_TITLE_LINES:
            break
    if not headers:
        raise _NoHeaderError
    try:
        header = request.choose_header(headers)
    except ValueError as error:
        raise _NoHeaderError(error) from None
    # A column need not have a name, and an empty row still has cells.
    unnamed = [""] * (head[0].width - len(header.cells))
    below = enumerate(itertools.chain(head[header.line :], sheet), header.line + 1)
    width = len(header.cells) + len(unnamed)
    rows = ((number, line.cells + [""] * (width - len(line.cells))) for number, line in below)
    return header._replace(cells=header.cells + unnamed), rows


def _next_with_table(sheets: Iterable[tuple[str, Iterator[_Line]]], request: Request) -> str | None:
    """A later sheet that cannot be read is no reason to fail."""
    with contextlib.suppress(ValueError):
        for name, sheet in sheets:
            with contextlib.suppress(_NoHeaderError):
                _find_table(sheet, request)
                return name
    return None


def _lines(workbook: Opened) -> Generator[_Line, None, None]:
    path = workbook.path
    descriptor = workbook.stream.fileno()
    size = os.fstat(descriptor).st_size
    if size > MAX_WORKBOOK:
        raise ValueError(
            f"{path} is past a workbook's limit of {MAX_WORKBOOK:,} bytes. {_STREAMED}"
        )
    memory = _BASE_MEMORY + MAX_EXPANSION * size
    os.lseek(descriptor, 0, os.SEEK_SET)
    # -P keeps this folder off the path, where numbers.py would hide the standard module.
    command = [sys.executable, "-P", sheet_process.__file__, str(memory)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as report,
        subprocess.Popen(command, stdin=descriptor, stdout=subprocess.PIPE, stderr=report) as child,
    ):
        try:
            for line in cast(IO[bytes], child.stdout):
                if line.endswith(b"\n"):
                    yield _Line(*json.loads(line))
            status = child.wait()
        finally:
            child.kill()
        report.seek(0)
        reason = " ".join(report.read().split())
    if status != 0:
        raise _failure(path, reason, memory)


def _failure(path: str, reason: str, memory: int) -> ValueError:
    if _TOO_LARGE.search(reason):
        return ValueError(
            f"{path} needs more than {memory // 10**6:,} MB of memory, the limit for a workbook "
            f"of its size. One cell far from the rest can cause that. {_STREAMED}"
        )
    return ValueError(
        f"{path} is not a whole spreadsheet ({reason[:_REASON_LENGTH]}). "
        "Save it as .xlsx with no password, or as CSV."
    )
