"""The definition of modified policy iteration's inner loop. The native sweeps are in float32."""

import math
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
_USUAL_EFFORT = 3
# It gets less if over this share of the states has switched, and more if under that share has.
_BUSY = 0.1
_BUSY_EFFORT = 1.5
_SETTLED = 0.001
_SETTLED_EFFORT = 12
# The share of the changes' spread that an evaluation may leave. Float32 sets the tightest.
_LOOSEST = 0.1
_TIGHTEST = 1e-6
# Sweeps are extrapolated if under this share of the states has switched, and the later half of the
# sweeps leaves over that share of the spread. About so many states set the stride.
_CALM = 0.05
_SLOW = 0.25
_SAMPLE = 1024
_DRIFT = 2.0**-21  # the error that a float32 sweep may add, as a share of its spread
_LARGEST_MARGIN = 1e37
_LEAST_SPREAD = 1e-300
_TIE = 2.0**-50


class _Step(NamedTuple):
    """What an improvement of the policy has done."""

    n_switched: int
    work: int


class _Sweeps(NamedTuple):
    """The state of a policy's evaluation."""

    best: Vector
    changes: Vector  # that the last sweep has made
    n_sweeps: int = 0
    total: float = 0.0  # of the spreads of the changes before those

    @property
    def spread(self) -> float:
        return float(np.ptp(self.changes))


def policy_rounds(
    model: Model,
    values: Vector,
    best: Vector,
    choices: Indices,
    gaps: Vector,
    nearness: float,
    goal: float,
    max_work: float,
    effort: float,
) -> tuple[Vector, float, int]:
    """Evaluate a policy roughly, and improve it, in turn. Return the values, work and sweeps.

    ``best``, ``choices`` and ``gaps``, which may be empty, are from the backup of ``values``. A
    pair drops out once its gap is over ``nearness`` times the spread of that backup's changes. It
    ends when the spread meets the goal, or after the evaluation that reaches ``max_work``.

    On many threads a backend may take a few sweeps at once, and so end an evaluation later.
    """
    pairs = model.pairs_of(choices)
    gaps = gaps.astype(float) if len(gaps) else np.zeros(len(model.rewards))
    step = _Step(model.n_states, backup_work(model))
    work = drift = 0.0
    n_sweeps = 0
    while (spread := float(np.ptp(best - values))) > max(goal if n_sweeps else 0, _LEAST_SPREAD):
        sweep_work = _sweep_work(model, pairs)
        sweeps = _evaluate(model, pairs, _Sweeps(best, best - values), step, goal, effort)
        best = sweeps.best
        values = best - sweeps.changes
        n_sweeps += sweeps.n_sweeps
        work += sweeps.n_sweeps * sweep_work
        if work >= max_work:
            break
        # Where one pair is left, its sweeps stand in for a backup until they may have drifted.
        drift += _DRIFT * sweeps.total
        is_renewed = drift > max(sweeps.spread, goal)
        if is_renewed:
            drift = 0
        contends = gaps <= np.float32(min(nearness * spread, _LARGEST_MARGIN))
        contends[pairs[pairs >= 0]] = True
        best, gaps, n_switched = _improve(model, values, pairs, contends)
        step = _Step(n_switched, _improvement_work(model, pairs, contends, is_renewed))
        work += step.work
    return best, work, n_sweeps


def _sweep_work(model: Model, pairs: Indices) -> float:
    lengths = np.diff(model.first_entry)[model.rows_of(pairs[pairs >= 0])]
    n_entries = min(int(lengths.sum()), len(model.successors))
    return (n_entries + model.n_states) / _SWEEP_SAVING + _SWEEP_OVERHEAD


def _most_effort(switched: float) -> float:
    if switched > _BUSY:
        return _BUSY_EFFORT
    return _SETTLED_EFFORT if switched < _SETTLED else _USUAL_EFFORT


def _evaluate(
    model: Model, pairs: Indices, sweeps: _Sweeps, step: _Step, goal: float, effort: float
) -> _Sweeps:
    going = pairs >= 0
    arrays = model.probabilities, model.successors, model.first_entry
    used, places = np.unique(model.rows_of(pairs[going]), return_inverse=True)
    transitions = sp.csr_array(arrays, shape=(model.n_rows, model.n_states))[used]
    sweep_work = _sweep_work(model, pairs)
    switched = step.n_switched / model.n_states
    least = max(goal, _TIGHTEST * sweeps.spread)
    # The fewer states have switched, the more a close evaluation is worth.
    enough = min(switched, _LOOSEST) * sweeps.spread
    unit = (1 if switched < _CALM else effort) * step.work
    # Even counts, so that changes that alternate in sign are extrapolated too.
    most = 2 * math.ceil(_most_effort(switched) * unit / sweep_work / 2)
    n_late = (most + 2) // 4 * 2
    marked = sweeps
    for count in range(1, most + 1):
        changes = np.zeros(model.n_states)
        changes[going] = model.discount * np.asarray(transitions @ sweeps.changes)[places]
        sweeps = _Sweeps(sweeps.best + changes, changes, count, sweeps.total + sweeps.spread)
        may_stop = count * sweep_work >= _LEAST_EFFORT * unit
        if sweeps.spread <= least or (may_stop and sweeps.spread <= enough):
            return sweeps
        if count + n_late == most:
            marked = sweeps
    if switched < _CALM and model.discount < 1 and sweeps.spread > _SLOW * marked.spread:
        return _extrapolate(model, marked, sweeps)
    return sweeps


def _extrapolate(model: Model, marked: _Sweeps, last: _Sweeps) -> _Sweeps:
    """Go on along the line through two sweeps, to where the changes vary least, if that helps."""
    rises = last.changes - marked.changes
    sampled = slice(None, None, model.n_states // _SAMPLE | 1)
    centred = rises[sampled] - (0 if model.terminal.any() else rises[sampled].mean())
    if not centred @ centred > 0:
        return last
    longest = 1 / (1 - model.discount ** (last.n_sweeps - marked.n_sweeps))
    stride = min(-float(centred @ last.changes[sampled] / (centred @ centred)), longest)
    further = _Sweeps(
        last.best + stride * (last.best - marked.best),
        last.changes + stride * rises,
        last.n_sweeps,
        last.total * (1 + stride),
    )
    return further if stride > 0 and further.spread < last.spread else last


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
