"""Chooses how threads share a descent: by panels of scores, by two replicas, or by batches."""

import math

import numpy as np

from steepest._backends.dual import PANEL_WIDTH, DualProblem, Schedule
from steepest._base.config import thread_count

# Entries that a replica visits between two merges: for each weight, and at least.
_REPLICA_WORK, _MIN_REPLICA_ENTRIES = 4, 2**15
_MIN_REPLICA_ROWS = 64
_MIN_REPLICA_SHARES = 4
# Batches take more work than single steps. So many parts beat those, on one thread or on two.
_LEAST_PARTS_PER_PANEL = 4
# With fewer batches than this, an epoch gains much less than one of single steps.
_MIN_BATCHES = 12
# A part's work in a batch, in entries: enough to repay two barriers, and enough to hide them.
_MIN_PART_WORK, _AMPLE_PART_WORK = 12_000, 2**16
_ROW_WORK = 32
# A part clears and merges each hot column in each batch, so it has this much work for each.
_WORK_PER_HOT_COLUMN = 4
_MAX_HOT_COLUMNS = 2**14


def shared_among_threads(
    schedule: Schedule, problem: DualProblem, shape: tuple[int, int, int]
) -> Schedule:
    """Return the schedule with its parts. ``shape`` is (rows, columns, entries)."""
    n_rows, n_columns, n_entries = shape
    n_scores, n_threads = len(problem.factors), thread_count()
    if n_scores == 1:
        entries = max(_REPLICA_WORK * n_columns, _MIN_REPLICA_ENTRIES)
        share_rows = max(entries * n_rows // max(n_entries, 1), _MIN_REPLICA_ROWS)
        if _MIN_REPLICA_SHARES * share_rows <= n_rows:
            schedule = schedule._replace(n_parts=n_threads, share_rows=share_rows)
    n_panels = math.ceil(n_scores / PANEL_WIDTH)
    least_parts = _LEAST_PARTS_PER_PANEL * n_panels
    # The metric takes no dead zone, and could overflow on data beyond float32's range.
    if problem.lower or problem.upper or not schedule.single or n_threads < least_parts:
        return schedule
    row_work = n_entries // n_rows + _ROW_WORK
    most_rows = int(np.count_nonzero(problem.costs)) // _MIN_BATCHES
    n_parts = min(n_threads, most_rows, most_rows * row_work // _MIN_PART_WORK)
    if n_parts < least_parts:
        return schedule
    batch_rows = min(most_rows, n_parts * math.ceil(_AMPLE_PART_WORK / row_work))
    n_hot = min(batch_rows * row_work // n_parts // _WORK_PER_HOT_COLUMN, _MAX_HOT_COLUMNS)
    return schedule._replace(n_parts=n_parts, batch_rows=batch_rows, n_hot=n_hot)
