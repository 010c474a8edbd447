"""Reads the explicit transition files of PRISM and Storm."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from steepest._base.types import Indices, Vector
from steepest._io.table import line_error
from steepest.mdp._files.entries import MAX_INDEX, Entries, Text, read_entries
from steepest.mdp._files.source import ParsedModel, Source
from steepest.mdp._files.tra_labels import read_groups, read_state_names
from steepest.mdp._files.tra_rewards import read_rewards, reward_files
from steepest.mdp._labels import SUM_TOLERANCE
from steepest.mdp._outcomes import Outcomes

# States that no line mentions cost memory that the size of the file does not bound.
MAX_UNUSED_STATES = 1_000_000

_DECLARED = re.compile(r"#\s*Transitions \((\w{1,20})\)")
_OTHER_KINDS = {
    "ctmc": "a continuous-time Markov chain (CTMC)",
    "ctmdp": "a continuous-time MDP (CTMDP)",
    "ma": "a Markov automaton (MA)",
    "pomdp": "a partially observable MDP (POMDP)",
    "imdp": "an interval MDP (IMDP)",
    "idtmc": "an interval Markov chain (IDTMC)",
    "lts": "a transition system with no probabilities (LTS)",
    "smg": "a stochastic game (SMG)",
}


class _Transitions(NamedTuple):
    state: Indices
    choice: Indices
    next_state: Indices
    probability: Vector
    name: Indices  # as in `Entries`
    lines: Indices


def read_tra(source: Source, lines: list[str]) -> ParsedModel:
    text = Text.of(source.path, lines)
    sizes, is_chain = _read_header(text, lines)
    # PRISM may list the initial states first, on lines such as "- - 3 -".
    marked = list(itertools.takewhile(lambda row: row.split()[0] == "-", text.rows[1:]))
    form = ["state", *([] if is_chain else ["choice"]), "next-state", "probability"]
    limit = sizes[0] if sizes else MAX_INDEX
    entries = read_entries(text.below(1 + len(marked)), form, limit, named=True)
    n_states = _count_states(text, sizes, entries)
    if sizes and is_chain:
        _check_no_rates(source.path, entries)
    rows = _with_self_loops(entries, n_states, is_chain, text.lines[0])
    keys = rows.state * MAX_INDEX + rows.choice
    _, firsts, pair = np.unique(keys, return_index=True, return_inverse=True)
    if sizes and not is_chain:
        n_loops = len(rows.state) - len(entries.values)
        text.check_count(sizes[1], len(firsts) - n_loops, "choices")
    _check_names_agree(source.path, rows, firsts[pair])
    actions, action = _name_choices(
        rows.state[firsts], rows.choice[firsts], rows.name[firsts], entries.labels
    )
    choice = None if is_chain else rows.choice
    paths = reward_files(source)
    reward = read_rewards(source, paths, n_states, rows.state, choice, rows.next_state)
    states = read_state_names(source, n_states)
    groups = read_groups(source, n_states)
    initial = groups.get("init") or [
        text.state(row, line.strip("- \t\r\n"), n_states) for row, line in enumerate(marked, 1)
    ]
    start = np.bincount(initial or [0], minlength=n_states) > 0
    return ParsedModel(
        Outcomes(rows.state, action[pair], rows.next_state, rows.probability, reward),
        rows.lines,
        states,
        actions,
        source.terminal_mask(states, numbered=True, groups=groups),
        start / start.sum(),
        discount=1.0 if source.may_lack_rewards and not paths else None,
        groups=groups,
    )


def _check_no_rates(path: str, entries: Entries) -> None:
    is_rate = entries.values > 1 + SUM_TOLERANCE
    if is_rate.any():
        raise _other_kind(path, entries.lines[is_rate.argmax()], "ctmc", "with a rate above 1, ")


def _with_self_loops(entries: Entries, n_states: int, is_chain: bool, line: int) -> _Transitions:
    """As in PRISM and Storm, a state with no transitions stays where it is."""
    stuck = np.flatnonzero(np.bincount(entries.indices[0], minlength=n_states) == 0)
    zeros = np.zeros_like(stuck)
    state = np.append(entries.indices[0], stuck)
    return _Transitions(
        state=state,
        choice=np.zeros_like(state) if is_chain else np.append(entries.indices[1], zeros),
        next_state=np.append(entries.indices[-1], stuck),
        probability=np.append(entries.values, np.ones(len(stuck))),
        name=np.zeros_like(state) if is_chain else np.append(entries.names, zeros),
        lines=np.append(entries.lines, np.full_like(stuck, line)),
    )


def _check_names_agree(path: str, rows: _Transitions, first_of_choice: Indices) -> None:
    differs = rows.name != rows.name[first_of_choice]
    if differs.any():
        row = differs.argmax()
        other = rows.lines[first_of_choice[row]]
        raise line_error(path, rows.lines[row], f"this choice has another action on line {other}.")


def _other_kind(path: str, line: int, kind: str, reason: str = "") -> ValueError:
    what = _OTHER_KINDS.get(kind, f"a model of type {kind.upper()}")
    return line_error(path, line, f"{reason}this is {what}. Only an MDP or a DTMC can be read.")


def _read_header(text: Text, lines: list[str]) -> tuple[list[int], bool]:
    """Return the sizes that PRISM states and Storm does not, and whether this is a chain."""
    if not text.rows:
        raise ValueError(f"{text.path} is empty.")
    for number, line in enumerate(lines[: text.lines[0] - 1], 1):
        declared = _DECLARED.match(line)
        if declared and declared[1].lower() not in ("mdp", "dtmc"):
            raise _other_kind(text.path, number, declared[1].lower())
    word = text.rows[0].strip().lower()
    sizes = text.sizes()
    if word in ("mdp", "dtmc"):
        return [], word == "dtmc"
    if word in _OTHER_KINDS or (len(sizes) == 4 and sizes[0]):
        raise _other_kind(text.path, text.lines[0], "pomdp" if sizes else word)
    if len(sizes) not in (2, 3) or not sizes[0]:
        raise text.error(
            0,
            f"{text.rows[0].strip()[:60]!r} is not how a .tra file starts. PRISM gives the numbers "
            "of states, choices and transitions, and Storm the word mdp or dtmc.",
        )
    return sizes, len(sizes) == 2


def _count_states(text: Text, sizes: list[int], entries: Entries) -> int:
    count = len(entries.values)
    if sizes:
        text.check_count(sizes[-1], count, "transitions")
    if not count:
        raise ValueError(f"{text.path} has no transitions.")
    highest = np.maximum(entries.indices[0], entries.indices[-1])
    n_states = sizes[0] if sizes else int(highest.max()) + 1
    if n_states > 2 * count + MAX_UNUSED_STATES:
        raise line_error(
            text.path,
            text.lines[0] if sizes else entries.lines[highest.argmax()],
            f"this makes {n_states:,} states, of which more than {MAX_UNUSED_STATES:,} are in no "
            "transition. Number the states from 0, without gaps.",
        )
    return n_states


def _name_choices(
    state: Indices, choice: Indices, name: Indices, labels: list[str]
) -> tuple[Sequence[Hashable], Indices]:
    """Return the actions, and each choice's. A missing or shared name gets the choice's number."""
    if not name.any():
        numbers, action = np.unique(choice, return_inverse=True)
        return numbers.tolist(), action
    _, shared, counts = np.unique(
        state * len(labels) + name, return_inverse=True, return_counts=True
    )
    suffix = np.where((name == 0) | (counts[shared] > 1), choice + 1, 0)
    keys, action = np.unique(name * (MAX_INDEX + 1) + suffix, return_inverse=True)
    actions = []
    for key in keys.tolist():
        label, place = divmod(key, MAX_INDEX + 1)
        actions.append(f"{labels[label]}#{place - 1}" if place else labels[label])
    return actions, action
