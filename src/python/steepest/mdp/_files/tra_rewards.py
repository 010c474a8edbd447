"""Finds and reads the reward files of a ``.tra`` file."""

import glob
import os

import numpy as np

from steepest._base.types import Indices, Vector
from steepest._base.warn import warn
from steepest._io.table import line_error
from steepest.mdp._files.entries import MAX_INDEX, Text, read_entries
from steepest.mdp._files.source import Source, find_last, listed
from steepest.mdp._files.tra_labels import beside, stem_of

_OF_STATES = (".srew", ".rews", ".state.rew")
_OF_TRANSITIONS = (".trew", ".rewt", ".trans.rew", ".rew")


def reward_files(source: Source) -> list[str]:
    if not source.needs_rewards:
        return []
    return _find(source) if source.rewards is None else source.rewards


def read_rewards(
    source: Source,
    paths: list[str],
    n_states: int,
    state: Indices,
    choice: Indices | None,
    next_state: Indices,
) -> Vector:
    """Return each transition's reward, with that of the state that it leaves."""
    total = np.zeros(len(state))
    columns = {"state": state, "choice": choice, "next-state": next_state}
    for path in paths:
        text = Text.of(path, source.read(path))
        if text.rows and text.rows[0].strip().lower() in ("mdp", "dtmc"):
            text = text.below(1)
        if not text.rows:
            continue
        of_states = _ends_with(path, _OF_STATES) or (
            len(text.rows[-1].split()) == 2 and ":" not in text.rows[-1] and len(text.sizes()) < 3
        )
        used = {name: index for name, index in columns.items() if index is not None}
        with np.errstate(over="ignore"):
            total += _read(text, {"state": state} if of_states else used, n_states)
    return total


def _ends_with(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().removesuffix(".gz").endswith(suffixes)


def _find(source: Source) -> list[str]:
    paths = []
    for suffixes in (_OF_STATES, _OF_TRANSITIONS):
        found = [path for suffix in suffixes if (path := beside(source, suffix))]
        if len(found) > 1:
            raise ValueError(
                f"{' and '.join(found)} both hold rewards for {source.path}. Choose with "
                f"{source.option('rewards')}."
            )
        paths += found
    if not paths:
        _warn_of_no_rewards(source)
    return paths


def _warn_of_no_rewards(source: Source) -> None:
    """Files of a like name, such as PRISM's numbered ones, were probably meant to be read."""
    near = glob.glob(f"{glob.escape(stem_of(source.path))}*")
    names = sorted(
        os.path.basename(path) for path in near if _ends_with(path, _OF_STATES + _OF_TRANSITIONS)
    )
    if names or not source.may_lack_rewards:
        warn(
            f"{source.path} has no reward file of the same name, so every reward is 0. Name the "
            f"files with {source.option('rewards')}"
            + (f": beside it are {listed(names)}." if names else ".")
        )


def _read(text: Text, columns: dict[str, Indices], n_states: int) -> Vector:
    # PRISM's first line gives sizes. It is shorter than a transition's, and names no valid state.
    sizes = text.sizes()
    has_sizes = len(sizes) == max(len(columns), 2) and (len(columns) > 1 or sizes[0] >= n_states)
    if has_sizes and sizes[0] != n_states:
        raise text.error(0, f"this is for {sizes[0]:,} states, but the model has {n_states:,}.")
    body = text.below(1) if has_sizes else text
    # In PRISM's row form, a choice with no reward is a line that has only its state.
    if has_sizes and sizes[-1] == 0 and all(row.strip().isdecimal() for row in body.rows):
        return np.zeros(len(columns["state"]))
    entries = read_entries(body, [*columns, "reward"], n_states)
    count = len(entries.values)
    if has_sizes:
        text.check_count(sizes[-1], count, "rewards")
    keys, *others = (
        np.append(*both) for both in zip(entries.indices, columns.values(), strict=True)
    )
    for index in others:
        _, keys = np.unique(keys * MAX_INDEX + index, return_inverse=True)
    own = keys[:count]
    wanted = keys[count:]
    last = find_last(own, own)
    clash = entries.values != entries.values[last]
    if clash.any():
        row = clash.argmax()
        message = f"line {entries.lines[row]} gives this another reward."
        raise line_error(text.path, entries.lines[last[row]], message)
    stray = ~np.isin(own, wanted)
    if stray.any():
        message = "this rewards a transition that the model does not have."
        raise line_error(text.path, entries.lines[stray.argmax()], message)
    return np.append(entries.values, 0)[find_last(own, wanted)]
