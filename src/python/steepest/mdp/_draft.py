"""Checks the model that a constructor has read, and packs it for the kernels."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman.model import (
    MAX_REWARD,
    Kept,
    Model,
    Rows,
    Source,
    owners,
    reduce_segments,
)
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._bounds import SLACK, UNIT, Precision
from steepest.mdp._faults import ModelError
from steepest.mdp._labels import SUM_TOLERANCE, LabelIndex

MAX_PAIRS = 2**31 - 2

# Takes the numbers of some rows of the sources, and those rows. Returns each entry's reward.
EntryRewards: TypeAlias = Callable[[Indices, Rows], Vector]


class Draft(NamedTuple):
    """The pairs of a state and an action, in order. Only ``actions`` must be the draft's own."""

    first_pair: Indices
    actions: Indices | None  # None if each state's are the numbers from 0
    sources: list[Source]
    rows: Indices | None  # each pair's row of the sources, or None if pair i has row i
    rewards: Vector | EntryRewards  # of each pair, or of the rows' entries
    can_end: bool = False  # whether a successor may be one past the last state
    allowed: Mask | None = None
    # Whether equal rows are to be looked for, or `rows` says which pairs share one.
    sharing: Literal["unknown", "given"] = "unknown"

    @property
    def n_rows(self) -> int:
        return len(self.sources) * count_rows(self.sources[0])


class Packed(NamedTuple):
    model: Model  # if transitions can end an episode, they lead to one more state, a terminal one
    precision: Precision
    actions: Indices  # of each pair
    entry_rewards: Vector | None  # as the user gave them


def count_rows(source: Source) -> int:
    lead = source[0]
    return len(lead) if lead.ndim == 2 else len(lead) - 1


def check_size(n_pairs: int) -> None:
    if n_pairs > MAX_PAIRS:
        raise ValueError(f"A model has at most {MAX_PAIRS:,} states or pairs, not {n_pairs:,}.")


class Packer:
    def __init__(self, draft: Draft, states: LabelIndex, actions: LabelIndex) -> None:
        self.draft = draft
        self.states = states
        self.actions = actions

    def pack(self, terminal: Mask, discount: float, minimize: bool, normalize: bool) -> Packed:
        draft = self.draft
        sign = -1.0 if minimize else 1.0
        kept = self._keep_pairs(terminal, sign)
        n_columns = len(self.states) + 1 if draft.can_end else len(self.states)
        distinct, pair_rows = self._share_rows(kept, n_columns)
        tolerance = np.inf if normalize else SUM_TOLERANCE
        rows = bellman.gather_rows(draft.sources, distinct, n_columns, tolerance)
        if rows.faulty >= 0:
            raise self._row_fault(rows, pair_rows)
        precision = _precision_of(rows, draft.can_end or bool(np.count_nonzero(terminal)))
        rewards = kept.rewards
        entry_rewards = None
        if callable(draft.rewards):
            wanted = np.arange(len(rewards)) if distinct is None else distinct
            entry_rewards = draft.rewards(wanted, rows)
            entry_rewards[rows.probabilities == 0] = 0
            self._check_rewards(entry_rewards, rows.first_entry)
            rewards, precision = _expected(rows, entry_rewards, precision)
            rewards *= sign
        elif not kept.is_sound:
            self._check_rewards(sign * rewards, None)
        first_pair = np.append(kept.first_pair, len(rewards)) if draft.can_end else kept.first_pair
        model = Model(first_pair, *rows[:3], rewards, discount, pair_rows)
        return Packed(model, precision, kept.actions, entry_rewards)

    def _keep_pairs(self, terminal: Mask, sign: float) -> Kept:
        draft = self.draft
        rewards = np.zeros(draft.first_pair[-1]) if callable(draft.rewards) else draft.rewards
        offered = draft.first_pair, draft.actions, rewards, draft.rows, draft.allowed
        self._kept = kept = bellman.keep_pairs(*offered, terminal, draft.n_rows, sign)
        if kept.is_sound:
            return kept
        stuck = (np.diff(kept.first_pair) == 0) & ~terminal
        if stuck.any():
            state = int(stuck.argmax())
            problem = f"{self.states.name(state)} has no action."
            raise ModelError("transitions", problem, state, remedy="terminal")
        if kept.rows is not None and (kept.rows < 0).any():
            problem = f"the row of {{}} is out of range, as transitions has {draft.n_rows} rows."
            raise self._fault("rows", problem, int(kept.rows.argmin()))
        return kept

    def _share_rows(self, kept: Kept, n_columns: int) -> tuple[Indices | None, Indices | None]:
        """Return the rows of the sources to store, and which of those each pair has.

        Rewards by transition lie beside the entries, so then each pair keeps a row of its own.
        """
        unshared = kept.rows, None
        if callable(self.draft.rewards):
            return unshared
        if self.draft.sharing == "unknown":
            return bellman.share_rows(self.draft.sources, kept.rows, n_columns) or unshared
        used = np.flatnonzero(kept.used)
        if kept.rows is None or len(used) in (0, len(kept.rows)):
            return unshared
        if len(used) == len(kept.used):
            return None, kept.rows
        return used, (np.cumsum(kept.used, dtype=np.int32) - 1)[kept.rows]

    def _fault(
        self, argument: str, problem: str, pair: int, remedy: str | None = None
    ) -> ModelError:
        state = int(np.searchsorted(self._kept.first_pair, pair, "right")) - 1
        action = int(self._kept.actions[pair])
        place = f"{self.states.name(state)}, {self.actions.name(action)}"
        return ModelError(argument, problem.replace("{}", place, 1), state, action, remedy)

    def _row_fault(self, rows: Rows, pair_rows: Indices | None) -> ModelError:
        row = rows.faulty
        pair = row if pair_rows is None else int((pair_rows == row).argmax())
        chances = rows.probabilities[rows.first_entry[row] : rows.first_entry[row + 1]]
        total = rows.faulty_sum
        remedy = None
        valid = (chances >= 0) & (chances < np.inf)
        if not valid.all():
            problem = f"a probability of {{}} is {chances[valid.argmin()]:g}."
        elif np.isnan(total):
            problem = "{} leads to a state whose index is out of range."
        elif total == 0:
            problem = (
                "the probabilities of {} sum to 0, not 1. Mark the action as not available, or the "
                "state as terminal."
            )
        else:
            problem = f"the probabilities of {{}} sum to {total:.9g}, not 1."
            remedy = "normalize"
        return self._fault("transitions", problem, pair, remedy)

    def _check_rewards(self, rewards: Vector, first_entry: Indices | None) -> None:
        if not -MAX_REWARD <= rewards.min(initial=0) <= rewards.max(initial=0) <= MAX_REWARD:
            place = int((np.abs(rewards) <= MAX_REWARD).argmin())
            pair = place if first_entry is None else owners(first_entry)[place]
            problem = f"{{}} has {rewards[place]:g}, not a number within ±{MAX_REWARD:g}."
            raise self._fault("rewards", problem, pair)


def _precision_of(rows: Rows, can_end: bool) -> Precision:
    """Widen the computed sums to bounds on the exact ones."""
    rounding = (rows.longest - 1) * UNIT * rows.most_sum
    least = 0.0 if can_end else rows.least_sum - rounding
    return Precision(least, rows.most_sum + rounding, rows.longest)


def _expected(rows: Rows, entry_rewards: Vector, precision: Precision) -> tuple[Vector, Precision]:
    terms = rows.probabilities * entry_rewards
    rewards = reduce_segments(np.add, terms, rows.first_entry, 0)
    gross = reduce_segments(np.add, np.abs(terms, out=terms), rows.first_entry, 0)
    relative = SLACK * (precision.longest + 1) * UNIT
    cancelled = float((gross - np.abs(rewards)).max(initial=0))
    return rewards, precision._replace(relative=relative, absolute=relative * cancelled)
