"""The definition of modified policy iteration's inner loop. The native sweeps are in float32."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.bellman.model import Model, owners, reduce_segments
from steepest._backends.bellman.reference import action_values
from steepest._backends.improvement import backup_work
from steepest._base.types import Indices, Mask, Vector

# An entry of a policy's compact copy is so many times quicker to read than one of the model.
_SWEEP_SAVING = 3
_SWEEP_OVERHEAD = 32
_ROUND_OVERHEAD = 3  # for each state
# The work of evaluating a policy, as a multiple of the work of choosing it.
_LEAST_EFFORT = 0.25
_MOST_EFFORT = 3
# The share of the changes' spread that an evaluation may leave. Float32 sets the tightest.
_LOOSEST = 0.1
_TIGHTEST = 1e-6
_DRIFT = 2.0**-21  # the error that a float32 sweep may add, as a share of its spread
_LARGEST_MARGIN = 1e37
_LEAST_SPREAD = 1e-300
_TIE = 2.0**-50


class _Step(NamedTuple):
    """What an improvement of the policy has done."""

    n_switched: int
    work: int


def policy_rounds(
    model: Model,
    values: Vector,
    best: Vector,
    choices: Indices,
    gaps: Vector,
    nearness: float,
    goal: float,
    max_work: float,
) -> tuple[Vector, float, int]:
    """Evaluate a policy roughly, and improve it, in turn. Return the values, work and sweeps.

    ``best``, ``choices`` and ``gaps``, which may be empty, are from the backup of ``values``. A
    pair drops out once its gap is over ``nearness`` times the spread of that backup's changes. It
    ends when the spread meets the goal, or after the evaluation that reaches ``max_work``.
    """
    pairs = model.pairs_of(choices)
    gaps = gaps.astype(float) if len(gaps) else np.zeros(len(model.rewards))
    step = _Step(model.n_states, backup_work(model))
    work = drift = 0.0
    n_sweeps = 0
    while (spread := float(np.ptp(best - values))) > max(goal if n_sweeps else 0, _LEAST_SPREAD):
        values, best, spreads, sweep_work = _evaluate(model, pairs, values, best, step, goal)
        n_sweeps += len(spreads) - 1
        work += (len(spreads) - 1) * sweep_work
        if work >= max_work:
            break
        # Where one pair is left, its sweeps stand in for a backup until they may have drifted.
        drift += _DRIFT * sum(spreads[:-1])
        is_renewed = drift > max(spreads[-1], goal)
        if is_renewed:
            drift = 0
        contends = gaps <= np.float32(min(nearness * spread, _LARGEST_MARGIN))
        contends[pairs[pairs >= 0]] = True
        best, gaps, n_switched = _improve(model, values, pairs, contends)
        step = _Step(n_switched, _improvement_work(model, pairs, contends, is_renewed))
        work += step.work
    return best, work, n_sweeps


def _evaluate(
    model: Model, pairs: Indices, values: Vector, best: Vector, step: _Step, goal: float
) -> tuple[Vector, Vector, list[float], float]:
    """Return the last two sweeps' values, the spread of each one's changes, and a sweep's work."""
    going = pairs >= 0
    rows = model.rows_of(pairs[going])
    arrays = model.probabilities, model.successors, model.first_entry
    used, places = np.unique(rows, return_inverse=True)
    transitions = sp.csr_array(arrays, shape=(model.n_rows, model.n_states))[used]
    n_entries = min(int(np.diff(model.first_entry)[rows].sum()), len(model.successors))
    sweep_work = (n_entries + model.n_states) / _SWEEP_SAVING + _SWEEP_OVERHEAD
    changes = best - values
    spreads = [float(np.ptp(changes))]
    least = max(goal, _TIGHTEST * spreads[0])
    # The fewer states have switched, the more a close evaluation is worth.
    enough = min(step.n_switched / model.n_states, _LOOSEST) * spreads[0]
    while True:
        expected = transitions @ changes
        changes = np.zeros(model.n_states)
        changes[going] = model.discount * expected[places]
        best = best + changes
        effort = len(spreads) * sweep_work / step.work
        spreads.append(float(np.ptp(changes)))
        is_enough = spreads[-1] <= enough and effort >= _LEAST_EFFORT
        if spreads[-1] <= least or is_enough or effort >= _MOST_EFFORT:
            return best - changes, best, spreads, sweep_work


def _improve(
    model: Model, values: Vector, pairs: Indices, contends: Mask
) -> tuple[Vector, Vector, int]:
    """Move the policy in place. Return the backup, the gaps, and how many states have switched."""
    q = np.where(contends, action_values(model, values), -np.inf)
    best = reduce_segments(np.maximum, q, model.first_pair, 0)
    state = owners(model.first_pair)
    gaps = (best - _TIE * np.abs(best))[state] - q
    going = np.flatnonzero(pairs >= 0)
    switched = going[gaps[pairs[going]] > 0]
    winners = np.where(q == best[state], np.arange(len(q)), len(q))
    pairs[switched] = reduce_segments(np.minimum, winners, model.first_pair, 0)[switched]
    return best, gaps, len(switched)


def _improvement_work(model: Model, pairs: Indices, contends: Mask, is_renewed: bool) -> int:
    state = owners(model.first_pair)
    is_contested = np.bincount(state[contends], minlength=model.n_states) > 1
    valued = np.flatnonzero(contends & is_contested[state])
    n_pairs = len(valued)
    if is_renewed:
        valued = np.append(valued, pairs[pairs >= 0])
        n_pairs += model.n_states
    lengths = np.diff(model.first_entry)
    n_entries = lengths[valued].sum() if model.rows is None else lengths.sum()
    return int(n_entries) + 2 * n_pairs + _ROUND_OVERHEAD * model.n_states
