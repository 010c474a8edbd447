"""Drafts of models that come as one record for each transition."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from steepest._backends.bellman.model import Rows, offsets_of, owners
from steepest._base.parameters import refusal
from steepest._base.types import Indices, Vector
from steepest.mdp._draft import Draft
from steepest.mdp._labels import plain

# A data frame of any library, a dict of columns, or rows that are sequences or dicts.
Records: TypeAlias = Any

_ACTION_BITS = 32  # of a key that sorts pairs by state and then by action


class Outcomes(NamedTuple):
    """A next state that is one past the last ends the episode."""

    state: Indices
    action: Indices
    next_state: Indices
    probability: Vector
    reward: Vector


def draft_of_outcomes(outcomes: Outcomes, n_states: int) -> Draft:
    keys = np.asarray(outcomes.state, np.int64) << _ACTION_BITS | np.asarray(
        outcomes.action, np.int64
    )
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    rewards = np.asarray(outcomes.reward, float)[order]
    indptr = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
    successors = np.asarray(outcomes.next_state, np.int64)[order]
    source = indptr, successors, np.asarray(outcomes.probability, float)[order]
    pairs = keys[indptr[:-1]]

    def rewards_of(rows: Indices, entries: Rows) -> Vector:
        shifts = (indptr[rows] - entries.first_entry[:-1])[owners(entries.first_entry)]
        return rewards[shifts + np.arange(len(shifts))]

    pair_rewards = rewards[indptr[:-1]]
    by_pair = np.array_equal(rewards, np.repeat(pair_rewards, np.diff(indptr)))
    return Draft(
        offsets_of(np.bincount(pairs >> _ACTION_BITS, minlength=n_states)),
        pairs.astype(np.int32),
        [source],
        None,
        pair_rewards if by_pair else rewards_of,
        bool((successors == n_states).any()),
    )


def _ordered(labels: list[Hashable]) -> Sequence[Hashable]:
    """Sort the labels if all are integers, or all are whole floats."""
    integers = [label for label in labels if type(label) is int]
    if not integers:
        integers = [int(label) for label in labels if type(label) is float and label.is_integer()]
    if not labels or len(integers) < len(labels):
        return labels
    integers.sort()
    is_range = integers[0] == 0 and integers[-1] == len(integers) - 1
    return range(len(integers)) if is_range else integers


def number_labels(*columns: Sequence[Hashable]) -> tuple[Sequence[Hashable], list[Indices]]:
    """Number the labels of some columns: by size if all are integers, or else as they appear."""
    columns = tuple(
        column.tolist() if isinstance(column, np.ndarray) else column for column in columns
    )
    labels = _ordered([plain(label) for label in dict.fromkeys(itertools.chain(*columns))])
    place = {label: number for number, label in enumerate(labels)}.__getitem__
    return labels, [np.fromiter(map(place, column), np.int64, len(column)) for column in columns]


def check_reals(name: str, column: Sequence[object], where: Callable[[int], str]) -> Vector:
    if not all(issubclass(kind, Real | np.bool_) for kind in set(map(type, column))):
        row = next(i for i, cell in enumerate(column) if not isinstance(cell, Real | np.bool_))
        raise refusal(f"The {name} {where(row)}", "a number", column[row])
    try:
        return np.array(column, float)
    except OverflowError:
        raise ValueError(f"A {name} is too large for a float.") from None


def read_columns(
    rows: Records, fields: Sequence[str], n_optional: int = 0
) -> list[Sequence[object]]:
    """Read a data frame, a dict of columns, or rows that are sequences or dicts.

    The last ``n_optional`` fields may be absent, from all rows.
    """
    n_required = len(fields) - n_optional
    if not (hasattr(rows, "columns") or isinstance(rows, Mapping)):
        return _columns_of_rows(rows, fields, n_required)
    names = list(rows if isinstance(rows, Mapping) else rows.columns)
    columns = [rows[name] for name in _match_columns(names, fields, n_required)]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("The columns of rows differ in length.")
    return [column.to_list() if hasattr(column, "to_list") else list(column) for column in columns]


def _match_columns(names: list[object], fields: Sequence[str], n_required: int) -> list[object]:
    """Return the name of each field's column: by their spelling, or else by their order."""
    keys = ["_".join(str(name).casefold().split()) for name in names]
    wanted = [*fields[:n_required], *(field for field in fields[n_required:] if field in keys)]
    are_named = all(keys.count(field) == 1 for field in wanted)
    if are_named and len(wanted) >= min(len(keys), len(fields)):
        return [names[keys.index(field)] for field in wanted]
    is_misplaced = any(
        key in fields and key != field for key, field in zip(keys, fields, strict=False)
    )
    if is_misplaced or not n_required <= len(names) <= len(fields):
        raise refusal("The columns of rows", ", ".join(fields), names)
    return names


def _columns_of_rows(
    rows: object, fields: Sequence[str], n_required: int
) -> list[Sequence[object]]:
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise refusal("rows", "a list of rows or a data frame (read_mdp reads files)", rows)
    widths = range(n_required, len(fields) + 1)
    records = []
    for number, row in enumerate(rows.tolist() if isinstance(rows, np.ndarray) else rows):
        record = (
            [row[field] for field in fields if field in row] if isinstance(row, Mapping) else row
        )
        if isinstance(record, str) or not hasattr(record, "__len__") or len(record) not in widths:
            raise refusal(f"rows[{number}]", f"({', '.join(fields[: widths[-1]])})", row)
        widths = range(len(record), len(record) + 1)
        records.append(record)
    if not records:
        return [()] * n_required
    return list(zip(*records, strict=True))


def check_label(where: str, label: object) -> None:
    try:
        missing = not label == label  # noqa: SIM201
        hash(label)
    except (TypeError, ValueError):
        missing = True
    if missing:
        raise refusal(where, "a hashable label, such as a number, a string or a tuple", label)


def read_labels(
    *columns: Sequence[Hashable],
) -> tuple[Sequence[Hashable], Sequence[Hashable], list[Indices]]:
    """Return the labels in columns of states, actions and next states, and each one's numbers."""
    if len(columns[0]) == 0:
        raise ValueError("rows is empty.")
    for name, column in zip(Outcomes._fields, columns, strict=False):
        if not set(map(type, column)) <= {int, str}:
            for row, label in enumerate(column):
                check_label(f"The {name} in rows[{row}]", label)
    states, (state, next_state) = number_labels(columns[0], columns[2])
    actions, (action,) = number_labels(columns[1])
    return states, actions, [state, action, next_state]


def read_rows(rows: Records) -> tuple[Outcomes, Sequence[Hashable], Sequence[Hashable]]:
    """Return the outcomes, and the labels of the states and the actions."""
    *named, probability, reward = read_columns(rows, Outcomes._fields)
    states, actions, (state, action, next_state) = read_labels(*named)
    place = "in rows[{}]".format
    probabilities = check_reals("probability", probability, place)
    rewards = check_reals("reward", reward, place)
    return Outcomes(state, action, next_state, probabilities, rewards), states, actions
