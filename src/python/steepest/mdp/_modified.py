"""Modified policy iteration, which keeps the near-best actions beside each policy."""

import math

from steepest._backends import improvement, vectors
from steepest._backends.bellman import Backup
from steepest._backends.bellman.model import GAPS
from steepest._base.config import thread_count
from steepest._base.types import Vector
from steepest.mdp._iteration import CALL_WORK, Iteration
from steepest.mdp._survivors import LARGEST_GAP, count_within

# A pair contends if its gap is within this share of the spread of the latest changes. That only
# steers the work, since a full backup checks the result.
_NEAR = 0.5
_GOAL_SHARE = 0.7  # that the rounds aim for, so that the full backup meets the goal
# The work between two full backups, in such backups. A small model gets more, to repay the calls.
_FIRST_STRETCH = 4
_LEAST_STRETCH = 20
_MOST_STRETCH = 80
_LEAST_WORK = 4 * CALL_WORK
# Contenders are a crowd past so many for each state, this share of the pairs, and so many in all.
_CROWD = 8
_CROWDED_SHARE = 0.2
_LEAST_CROWD = 10_000
_MOST_CONTENDERS = 25_000_000  # past which their list takes too much memory


def modified_policy_iteration(run: Iteration) -> None:
    run.method = "modified_policy_iteration"
    if not run.started:
        start(run)
    while run.is_unfinished:
        advance(run)


def start(run: Iteration) -> int:
    """Begin with the policy that takes the best reward, which no backup is needed to find.

    Return the number of the policies' sweeps, or 0 if no policy has been improved.
    """
    run.method = "modified_policy_iteration"
    low = run.low_values()
    if len(run.terminal_states):
        run.visit(low, detail=GAPS)
        return 0
    step = run.myopic._replace(
        values=vectors.combine(1, run.myopic.values, run.model.discount, low)
    )
    # With no gaps every pair contends, which is a crowd if the states have many.
    is_crowded = len(run.model.rewards) > _CROWD * run.model.n_states
    max_work = 0 if is_crowded else _FIRST_STRETCH * run.backup_work
    n_sweeps = _rounds(run, low, step, _LEAST_WORK if run.is_small else max_work)
    return 0 if is_crowded else n_sweeps


def advance(run: Iteration, max_sweeps: float | None = None) -> int:
    """Evaluate and improve the policy among the near-best pairs, and then back up all.

    By default it takes about as much work as the run has so far, since each start copies a policy.
    Return the number of the policies' sweeps.
    """
    run.method = "modified_policy_iteration"
    if len(run.step.gaps) == 0:
        run.back_up(GAPS)
    run.drop_ruled_out()
    if max_sweeps is None:
        max_sweeps = min(max(run.n_sweeps, _LEAST_STRETCH), _MOST_STRETCH)
    max_work = 0 if _is_crowded(run) else max(max_sweeps * run.backup_work, _LEAST_WORK)
    return _rounds(run, run.values, run.step, max_work)


def _is_crowded(run: Iteration) -> bool:
    """Whether so many pairs contend that a full backup compares them sooner."""
    step = run.step
    least = max(_CROWD * run.model.n_states, _CROWDED_SHARE * len(step.gaps), _LEAST_CROWD)
    least = min(least, _MOST_CONTENDERS)
    if len(step.gaps) <= least:
        return False
    margin = min(_NEAR * (step.most_change - step.least_change), LARGEST_GAP)
    return count_within(step.gaps, margin) > least


def _effort(run: Iteration) -> float:
    """Evaluate less closely where threads speed up a backup more than they do a policy's sweep.

    The square root, since an evaluation that is cut short calls for more backups.
    """
    model = run.model
    sweep_work = model.n_states * (1 + len(model.successors) / max(model.n_rows, 1))
    backup_threads = min(max(run.backup_work / CALL_WORK, 1), thread_count())
    sweep_threads = min(max(sweep_work / CALL_WORK, 1), backup_threads)
    return 1 / math.sqrt(backup_threads // sweep_threads)


def _rounds(run: Iteration, values: Vector, step: Backup, max_work: float) -> int:
    discount = run.model.discount
    distance = max(_GOAL_SHARE * run.goal, run.floor)
    # The bound is half the spread of a backup's changes, over one minus the discount.
    goal = distance * (2 * (1 - discount) or 1)
    limits = improvement.Limits(_NEAR, goal, max_work, _effort(run))
    rounds = improvement.policy_rounds(run.model, values, step, limits)
    run.visit(rounds.values, rounds.work / run.backup_work, GAPS)
    return rounds.n_sweeps
