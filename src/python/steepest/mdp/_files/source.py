"""What every reader is given, and what it gives back."""

import re
import reprlib
import shlex
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from steepest._base.types import Indices, Mask, Vector
from steepest._io.files import format_suffix
from steepest._io.reader import is_typed
from steepest._io.table import read_lines
from steepest.mdp._outcomes import Outcomes

_MAX_DIGITS = 18  # of an index, which then fits in 64 bits
_TEXT_SUFFIXES = (".mdp", ".pomdp", ".tra")
# A column of integers comes out of pandas as 3.0, and out of numpy.savetxt as 3.000e+00.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.0+)?|-?[0-9]\.[0-9]+e\+0[0-9]")


class ParsedModel(NamedTuple):
    outcomes: Outcomes
    lines: Indices  # of each outcome
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    terminal: Mask
    start: Vector | None = None  # probabilities
    discount: float | None = None
    minimize: bool = False
    groups: Mapping[str, list[int]] = MappingProxyType({})  # the states that have each label


class Source(NamedTuple):
    path: str
    encoding: str
    terminal: list[object]
    rewards: list[str] | None
    normalize: bool
    from_shell: bool = False
    needs_rewards: bool = True
    may_lack_rewards: bool = False  # and then it needs no discount either

    def option(self, name: str, value: object = None) -> str:
        """Spell an option as the caller would type it."""
        if value is None or (value is True and self.from_shell):
            return f"--{name}" if self.from_shell else name
        if not self.from_shell:
            return f"{name}={reprlib.repr(value)}"
        text = str(value)
        return f"--{name} {shlex.quote(text) if text.isprintable() else reprlib.repr(text)}"

    @property
    def encoding_remedy(self) -> str:
        examples = " or ".join(self.option("encoding", name) for name in ("cp1252", "utf-16"))
        return f"Save it as text in UTF-8, or name its encoding, as in {examples}."

    def read(self, path: str) -> list[str]:
        """A table that is not lines of text, such as a sheet, has none. `read_csv` opens it."""
        may_be_table = path == self.path and format_suffix(path) not in _TEXT_SUFFIXES
        if may_be_table and is_typed(path):
            return []
        return read_lines(path, self.encoding, self.encoding_remedy)

    def terminal_mask(
        self,
        states: Sequence[Hashable],
        *,
        numbered: bool = False,
        groups: Mapping[str, list[int]] | None = None,
    ) -> Mask:
        """Find each terminal state by its name, by a group's, or if ``numbered`` by its place."""
        mask = np.zeros(len(states), bool)
        groups = groups or {}
        named = self.terminal and not isinstance(states, range)
        places = {str(state): i for i, state in enumerate(states)} if named else {}
        for state in self.terminal:
            name = str(state)
            place = as_index(name, len(states)) if numbered else None
            if name in groups:
                mask[groups[name]] = True
            elif name in places:
                mask[places[name]] = True
            elif place is not None:
                mask[place] = True
            else:
                raise ValueError(
                    f"{self.option('terminal')} names {reprlib.repr(state)}, which is no state of "
                    f"{self.path}. Its states are {listed(states)}"
                    + (f", and its labels are {listed(list(groups), 20)}." if groups else ".")
                )
        return mask


def as_index(word: str, count: int) -> int | None:
    if word.isdecimal() and len(word) <= _MAX_DIGITS and int(word) < count:
        return int(word)
    return None


def typed_labels(names: list[str]) -> Sequence[Hashable]:
    """Return the names as integers if all are, and otherwise as they are."""
    if all(_WHOLE.fullmatch(name) and float(name).is_integer() for name in names):
        return [int(float(name)) for name in names]
    return names


def listed(labels: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(reprlib.repr, labels[:most]))
    return shown + (f" and {len(labels) - most:,} more" if len(labels) > most else "")


def find_last(keys: Indices, wanted: Indices) -> Indices:
    """Return the last place of each wanted key among the keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    places = order[np.searchsorted(keys[order], wanted, side="right") - 1]
    return np.where(keys[places] == wanted, places, -1)
