"""Reads the lines of numbers that make up PRISM's and Storm's explicit files."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

from steepest._base.types import Block, Floats, Indices, Integers, Mask, Vector
from steepest._io.numbers import parse_words
from steepest._io.table import line_error
from steepest.mdp._files.source import as_index

MAX_INDEX = 2**31 - 1
_LINES_AT_ONCE = 2**14
_MAX_SIZE = 2**62
# The row form repeats a line's state and action for each transition, so their lengths are limited.
_MAX_STATE_LENGTH = 20
_MAX_ACTION_LENGTH = 1000


class Text(NamedTuple):
    """The lines of a file that hold something, without their comments."""

    path: str
    rows: list[str]
    lines: Indices

    @classmethod
    def of(cls, path: str, lines: list[str]) -> "Text":
        rows = [line.partition("#")[0] if "#" in line else line for line in lines]
        filled = np.fromiter(map(bool, map(str.strip, rows)), bool, len(rows))
        if not filled.all():
            rows = list(itertools.compress(rows, filled.tolist()))
        return cls(path, rows, np.flatnonzero(filled) + 1)

    def below(self, count: int) -> "Text":
        return Text(self.path, self.rows[count:], self.lines[count:])

    def error(self, row: int, message: str) -> ValueError:
        return line_error(self.path, self.lines[row], message)

    def state(self, row: int, word: str, n_states: int) -> int:
        state = as_index(word.strip(), n_states)
        if state is None:
            raise self.error(row, f"{word[:60]!r} is not a state from 0 to {n_states - 1}.")
        return state

    def sizes(self) -> list[int]:
        """Return the numbers of the first line, or none if it holds anything else."""
        sizes = (
            [as_index(word, _MAX_SIZE) for word in self.rows[0].split()[:5]] if self.rows else []
        )
        return [] if None in sizes else [size or 0 for size in sizes]

    def check_count(self, stated: int, count: int, things: str) -> None:
        if stated != count:
            raise self.error(0, f"this promises {stated:,} {things}, but the file has {count:,}.")


class Entries(NamedTuple):
    indices: Integers  # a row for each kind of index
    values: Vector
    names: Indices  # the place in `labels` of each entry's last word; 0 if it has none
    labels: list[str]
    lines: Indices


def read_entries(text: Text, form: list[str], n_states: int, *, named: bool = False) -> Entries:
    """Read lines of indices and a value, as in ``form``. If ``named``, a name may follow."""
    if len(form) > 2 and ":" in "".join(text.rows):
        text = _from_row_form(text, has_choices=len(form) == 4)
    width = len(form)
    count = len(text.rows)
    limits = [MAX_INDEX if kind == "choice" else n_states for kind in form[:-1]]
    indices = np.empty((width - 1, count), np.int64)
    values = np.empty(count)
    names = np.zeros(count, np.int64)
    labels = {"": 0}
    for start in range(0, count, _LINES_AT_ONCE):
        part = slice(start, start + _LINES_AT_ONCE)
        block = Text(text.path, text.rows[part], text.lines[part])
        clean = _read_clean(block.rows, limits, named)
        numbers, last = clean or _read_words(block, form, limits, named)
        indices[:, part] = numbers[:, :-1].T
        values[part] = numbers[:, -1]
        for word in dict.fromkeys(last):
            labels.setdefault(word, len(labels))
        names[start : start + len(last)] = list(map(labels.__getitem__, last))
    return Entries(indices, values, names, list(labels), text.lines)


def _read_clean(rows: list[str], limits: list[int], named: bool) -> tuple[Block, list[str]] | None:
    """Return the numbers, and each line's name if any has one. None leaves it to `_read_words`."""
    width = len(limits) + 1
    last: list[str] = []
    numbers = _load(rows, None)
    if named and (numbers is None or numbers.shape[1] > width):
        numbers = _load(rows, range(width))
        last = [" ".join(row.split()[width:]) for row in rows]
    if numbers is None or numbers.shape != (len(rows), width) or " " in "".join(set(last)):
        return None
    is_valid = _are_indices(numbers[:, :-1], limits).all() and np.isfinite(numbers[:, -1]).all()
    return (numbers, last) if is_valid else None


def _load(rows: list[str], columns: range | None) -> Block | None:
    try:
        return np.loadtxt(rows, comments=None, usecols=columns, ndmin=2)
    except ValueError:
        return None


def _read_words(
    block: Text, form: list[str], limits: list[int], named: bool
) -> tuple[Block, list[str]]:
    """Read fractions too, and name the line of any fault."""
    width = len(form)
    most_words = width + 1 if named else width
    widths = np.array([len(row.split()) for row in block.rows])
    wrong = (widths < width) | (widths > most_words)
    if wrong.any():
        row = int(wrong.argmax())
        wanted = f"'{' '.join(form)}'" + (", with or without an action" if named else "")
        raise block.error(row, f"{block.rows[row].strip()[:60]!r} is not {wanted}.")
    words = np.array([*" ".join(block.rows).split(), ""], object)
    firsts = np.cumsum(widths) - widths
    columns = [
        _indices(block, words[firsts + column].tolist(), form[column], limit)
        for column, limit in enumerate(limits)
    ]
    columns.append(_values(block, words[firsts + width - 1].tolist(), form[-1]))
    return np.column_stack(columns), words[np.where(widths > width, firsts + width, -1)].tolist()


def _are_indices(numbers: Floats, limits: int | list[int]) -> Mask:
    return (numbers >= 0) & (numbers < np.array(limits)) & (numbers == np.floor(numbers))


def _indices(block: Text, words: list[str], kind: str, limit: int) -> Vector:
    numbers = parse_words(words)
    valid = _are_indices(numbers, limit)
    if not valid.all():
        row = int(valid.argmin())
        message = f"the {kind} is {words[row][:60]!r}, not an integer from 0 to {limit - 1:,}."
        raise block.error(row, message)
    return numbers


def _values(block: Text, words: list[str], kind: str) -> Vector:
    values = parse_words(words)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        fault = "an interval, " if words[row].startswith("[") else ""
        message = f"the {kind} is {words[row][:60]!r}, {fault}not a number such as 0.25 or 1/4."
        raise block.error(row, message)
    return values


def _from_row_form(text: Text, *, has_choices: bool) -> Text:
    """Spell out PRISM's ``state value:next-state ... action``, which has a line for each choice."""
    rows = []
    lines = []
    choices: Counter[str] = Counter()
    for row, line in enumerate(text.lines.tolist()):
        state, *words = text.rows[row].split()
        name = words.pop() if words and ":" not in words[-1] else ""
        if len(state) > _MAX_STATE_LENGTH or len(name) > _MAX_ACTION_LENGTH:
            raise text.error(row, "the state or the action is too long.")
        source = f"{state} {choices[state]}" if has_choices else state
        choices[state] += 1
        for word in words:
            value, _, next_state = word.partition(":")
            if not (value and next_state):
                message = f"{word[:60]!r} is not 'number:next-state', as other lines have it."
                raise text.error(row, message)
            rows.append(f"{source} {next_state.replace(':', ' ')} {value} {name}")
            lines.append(line)
    return Text(text.path, rows, np.array(lines, np.int64))
