"""Reads a CSV or TSV file as people save it: any separator, blank rows, titles above the header."""

import csv
from collections.abc import Iterator
from typing import Any, NamedTuple

from steepest._files import FilePath

SEPARATORS = ",\t;|"
_MAX_TITLE_LINES = 100


def line_error(path: FilePath, line: int, message: str) -> ValueError:
    return ValueError(f"{path}, line {line}: {message}")


class Table(NamedTuple):
    path: str
    header: list[str]
    rows: list[list[str]]  # each as long as the header
    lines: list[int]  # on which each row starts

    def column(self, name: str) -> list[str]:
        key = name_key(name)
        places = [i for i, cell in enumerate(self.header) if name_key(cell) == key]
        exact = [i for i in places if self.header[i] == name]
        if len(places) > 1 and len(exact) != 1:
            raise ValueError(f"{self.path} has {len(places)} columns named {name!r}. Rename one.")
        place = (exact or places)[0]
        return [row[place] for row in self.rows]

    def error(self, row: int, message: str) -> ValueError:
        return line_error(self.path, self.lines[row], message)


class Header(NamedTuple):
    body: int  # the index of the first line below it
    separator: str
    cells: list[str]


def name_key(name: str) -> str:
    return " ".join(name.replace("\ufeff", "").replace("_", " ").split()).casefold()


def read_lines(path: str, encoding: str, remedy: str) -> list[str]:
    """The ``remedy`` is for a file that is not text in this encoding."""
    try:
        with open(path, encoding=encoding, newline="") as file:
            return file.readlines()
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"{path} cannot be read as {encoding.removesuffix('-sig')} text ({error}). {remedy}"
        ) from None


def possible_headers(path: str, lines: list[str], separators: str = SEPARATORS) -> list[Header]:
    """Split each of the first lines that hold something, by each separator."""
    filled = (number for number, line in enumerate(lines) if line.strip(separators + ' "\r\n'))
    headers = []
    for number, _ in zip(filled, range(_MAX_TITLE_LINES), strict=False):
        for separator in separators:
            cells = next(_reader([lines[number][:100_000]], separator))
            headers.append(Header(number + 1, separator, [cell.strip() for cell in cells]))
    if not headers:
        raise ValueError(f"{path} is empty.")
    return headers


def read_rows(path: str, lines: list[str], header: Header) -> Table:
    table = Table(path, list(header.cells), [], [])
    keys, width = list(map(name_key, header.cells)), len(header.cells)
    for line, cells in _records(path, lines, header.body, header.separator, width):
        # Files that were joined end to end repeat their header.
        if not "".join(cells).strip() or (
            name_key(cells[0][:200]) == keys[0] and list(map(name_key, cells)) == keys
        ):
            continue
        table.lines.append(line)
        table.rows.append(cells[:width] + [""] * (width - len(cells)))
        if "".join(cells[width:]).strip():
            raise table.error(
                -1,
                f"there are {len(cells)} cells, but the header has {width}. "
                f"Put quotes around a text that holds {header.separator!r}.",
            )
    if not table.rows:
        raise ValueError(f"{path} has a header but no rows.")
    used = [i for i, key in enumerate(keys) if key or any(row[i].strip() for row in table.rows)]
    if len(used) < width:
        for row in (table.header, *table.rows):
            row[:] = [row[i] for i in used]
    return table


def _reader(lines: list[str], separator: str, **options: Any) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, **options)


def _records(
    path: str, lines: list[str], start: int, separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    body = lines[start:]
    quoting = (
        csv.QUOTE_NONE if separator == "\t" and _is_plain_tsv(body, width) else csv.QUOTE_MINIMAL
    )
    reader = _reader(body, separator, strict=True, quoting=quoting)
    line = start + 1
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise line_error(
            path,
            line,
            f"{error}. A quoted text must end with a quote, and double each quote inside it.",
        ) from None


def _is_plain_tsv(body: list[str], width: int) -> bool:
    """Whether quotes are mere text here: each line is a whole row, unless they are obeyed."""
    if any(line.count("\t") != width - 1 for line in body if line.strip()):
        return False
    try:
        return sum(1 for _ in _reader(body, "\t", strict=True)) != len(body)
    except csv.Error:
        return True
