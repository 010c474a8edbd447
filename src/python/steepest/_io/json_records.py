"""Reads JSON Lines and JSON arrays a record at a time, and a JSON object of columns whole."""

import collections
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import IO, NamedTuple, TypeAlias

from steepest._base.warn import warn
from steepest._io.cells import as_cell
from steepest._io.table import (
    QUOTED_LENGTH,
    Header,
    Request,
    Row,
    Table,
    first_line,
    in_batches,
    line_error,
    name_key,
)

MAX_VALUE = 50_000_000  # characters of one object
MAX_KEYS = 1000
_PROBE = 4  # characters, which are enough to show UTF-16 that is read as UTF-8
_PIECE = 1 << 20  # characters
# A fault this near the end of what has been read may be a word or an escape that is cut in two.
_LONGEST_TOKEN = 16
_BLANKS = re.compile(r"[ \t\r\n\ufeff]*")

Record: TypeAlias = tuple[int, object]  # its number in the file, and its value


class _Object(NamedTuple):
    number: int
    values: dict[str, object]
    cells: list[str]  # the values as text


class _BrokenValueError(ValueError):
    """What starts at the scanner's place is not JSON."""


def _exact_number(text: str) -> float | Decimal:
    """Return a float, unless that would lose digits."""
    number = float(text)
    if repr(number) == text:
        return number
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError("the exponent is too long") from None
    return number if exact == Decimal(repr(number)) else exact


class _Scanner:
    """Gives the JSON values of a file one by one, and holds little more than one."""

    def __init__(self, path: str, file: IO[str], exact: bool) -> None:
        self._decode = json.JSONDecoder(parse_float=_exact_number if exact else None).raw_decode
        self._path = path
        self._file = file
        self._text = first_line(file.read(_PROBE))
        self._place = 0
        self.line = 1

    def _read_more(self) -> bool:
        """Double what is held, so that a long value is parsed only a few times."""
        rest = self._text[self._place :]
        room = MAX_VALUE + 1 - len(rest)
        more = self._file.read(min(max(_PIECE, len(rest)), room))
        self._text = rest + more
        self._place = 0
        return bool(more)

    def _move_to(self, place: int) -> None:
        self.line += self._text.count("\n", self._place, place)
        self._place = place

    def peek(self) -> str:
        """Return the next character that is no blank, or nothing at the end of the file."""
        while True:
            if blanks := _BLANKS.match(self._text, self._place):
                self._move_to(blanks.end())
            if self._place < len(self._text) or not self._read_more():
                return self._text[self._place : self._place + 1]

    def skip(self, mark: str) -> bool:
        found = self.peek() == mark
        if found:
            self._place += 1
        return found

    def skip_line(self) -> None:
        while (end := self._text.find("\n", self._place)) < 0:
            self._place = len(self._text)
            if not self._read_more():
                return
        self._move_to(end)

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._place)
            except json.JSONDecodeError as error:
                near_end = len(self._text) - error.pos < _LONGEST_TOKEN
                if not (near_end or error.msg.startswith("Unterminated")):
                    raise self._broken(error.msg) from None
                if len(self._text) - self._place > MAX_VALUE:
                    raise self.error(
                        f"the limit of one JSON object is {MAX_VALUE:,} characters. Save the "
                        "table as JSON Lines or as an array of objects, which may have any number "
                        "of rows."
                    ) from None
                if not self._read_more():
                    raise self._broken(error.msg) from None
            except (RecursionError, ValueError):
                raise self._broken("too deep or too long") from None
            else:
                self._move_to(end)
                return value

    def _broken(self, fault: str) -> ValueError:
        return _BrokenValueError(self.error(f"this is not one whole JSON object ({fault})."))

    def error(self, message: str) -> ValueError:
        return line_error(self._path, self.line, message)


def json_tables(path: str, file: IO[str], request: Request) -> Iterator[Table]:
    scanner = _Scanner(path, file, request.exact)
    if scanner.peek() == "[":
        return _tables(path, enumerate(_elements(scanner), 1), "record", request)
    values = _values(scanner, request)
    first = list(itertools.islice(values, 2))
    if len(first) == 1:
        _, document = first[0]
        if inside := _records_inside(document, request):
            return _tables(path, enumerate(inside, 1), "record", request)
    return _tables(path, itertools.chain(first, values), "line", request)


def _values(scanner: _Scanner, request: Request) -> Iterator[Record]:
    while scanner.peek():
        try:
            yield scanner.line, scanner.value()
        except _BrokenValueError as fault:
            request.on_bad_row(fault)
            scanner.skip_line()


def _elements(scanner: _Scanner) -> Iterator[object]:
    """Arrays that follow each other, as in files that were joined, count as one."""
    while scanner.skip("["):
        while not scanner.skip("]"):
            yield scanner.value()
            if not scanner.skip(",") and scanner.peek() != "]":
                raise scanner.error("the JSON array is cut short, or lacks a comma.")
    if scanner.peek():
        raise scanner.error("there is more after the end of the JSON array.")


def _records_inside(document: object, request: Request) -> Iterable[object] | None:
    """Find the table in a file's only object, unless that object is itself the one record."""
    if not isinstance(document, dict) or not 0 < len(document) <= MAX_KEYS:
        return None
    if any(request.uses(key) and isinstance(value, str) for key, value in document.items()):
        return None
    values = list(document.values())
    arrays = [value for value in values if isinstance(value, list) and value]
    of_objects = [array for array in arrays if isinstance(array[0], dict)]
    if len(of_objects) == 1 and (len(values) == 1 or len(arrays) < len(values)):
        return of_objects[0]
    if len(arrays) == len(values) and len(set(map(len, arrays))) == 1:
        return (dict(zip(document, row, strict=True)) for row in zip(*arrays, strict=True))
    # By default pandas writes an object for each column, with the rows' labels as its keys.
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return ({name: document[name][label] for name in document} for label in values[0])
    return None


def _objects(
    path: str, records: Iterable[Record], unit: str, request: Request
) -> Iterator[tuple[int, dict[str, object]]]:
    form = (
        "JSON Lines has one object, {...}, a line."
        if unit == "line"
        else "this is no object, {...}."
    )
    only_text = request.documents.only_text if request.documents and request.echoes else None
    for number, value in records:
        if isinstance(value, dict):
            yield number, value
        elif isinstance(value, str) and only_text:
            yield number, {only_text: value}
        else:
            request.on_bad_row(line_error(path, number, form, unit))


def _batches(
    path: str, records: Iterable[Record], unit: str, request: Request
) -> Iterator[list[_Object]]:
    waiting = collections.deque[_Object]()

    def rows() -> Iterator[Row]:
        for number, values in _objects(path, records, unit, request):
            try:
                cells = list(map(as_cell, values.values()))
            except RecursionError:
                request.on_bad_row(line_error(path, number, "this object is too deep.", unit))
                continue
            waiting.append(_Object(number, values, cells))
            # Both keys and cells count towards a batch.
            yield number, [*values, *cells]

    for batch in in_batches(rows()):
        yield [waiting.popleft() for _ in batch]


def _tables(path: str, records: Iterable[Record], unit: str, request: Request) -> Iterator[Table]:
    """The columns are the keys of the first batch, where those that differ in case are one."""
    names: dict[str, str] = {}
    warned = False
    for batch in _batches(path, records, unit, request):
        found = dict.fromkeys(name for record in batch for name in record.values)
        keys = {name: name_key(name) for name in found}
        if not names:
            names = _columns(path, keys, request)
        lost = [name for name, key in keys.items() if key not in names and request.needs(name)]
        if lost and not warned:
            warned = True
            quoted = lost[0][:QUOTED_LENGTH]
            warn(f"{path}: the key {quoted!r} is not in the first rows, and is left out.")
        table = Table(path, list(names.values()), [], [], unit)
        table = _filled(table, batch, keys, request)
        if table.rows:
            yield table


def _filled(table: Table, batch: list[_Object], keys: dict[str, str], request: Request) -> Table:
    """``keys`` holds the key of each name in the batch."""
    columns = dict.fromkeys(map(name_key, table.header), "")
    texts = request.documents.texts if request.documents and not request.echoes else []
    text_keys = set(map(name_key, texts))
    objects = []
    for number, values, cells in batch:
        pairs = zip(map(keys.__getitem__, values), cells, strict=True)
        wanted = [(key, cell) for key, cell in pairs if key in columns]
        row = dict(wanted)
        if len(row) < len(wanted):
            fault = "two keys differ only in case or spacing. Rename one."
        elif texts and text_keys.isdisjoint(row):
            fault = f"there is no {' or '.join(map(repr, texts))}."
        else:
            table.rows.append(list((columns | row).values()))
            table.lines.append(number)
            objects.append(values)
            continue
        request.on_bad_row(line_error(table.path, number, fault, table.unit))
    return table._replace(objects=objects) if request.exact else table


def _columns(path: str, keys: dict[str, str], request: Request) -> dict[str, str]:
    """Return the first spelling of each column that is wanted, by its key."""
    spellings: dict[str, str] = {}
    for name, key in keys.items():
        spellings.setdefault(key, name)
    request.choose_header([Header(0, "", list(spellings.values()))])
    names = {key: name for key, name in spellings.items() if request.needs(name)}
    if len(names) > MAX_KEYS:
        raise ValueError(f"{path} has more than {MAX_KEYS:,} different keys, which is the limit.")
    return names
