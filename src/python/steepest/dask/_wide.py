"""Solves wide sparse problems by `_descent`, which sends far less than the ordinary solvers."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from steepest._base.monitor import Monitor
from steepest._base.types import AnyArray, Vector
from steepest.dask._descent import Descent, Objective, Progress
from steepest.dask._parts import Part
from steepest.dask._shards import Shard, Shards
from steepest.linear._problem import Solution
from steepest.linear._solvers.base import Settings

# Narrower vectors cost less than the scheduling of a round.
_FEWEST_COLUMNS = 1 << 15
# The blocks keep their rounding errors in float32, which a finer tolerance would notice.
_FINEST_TOL = 1e-6
# A problem that takes more steps is left to the ordinary solvers.
_MOST_STEPS = 200
# The coefficients' relative error must be within this many times tol.
_COEFFICIENT_SLACK = 10

# Gives the targets and the costs of a shard's rows.
Terms: TypeAlias = Callable[[Shard], tuple[AnyArray, Vector]]


def is_wide(shards: Shards, settings: Settings, penalties: Vector) -> bool:
    return (
        shards.sparse
        and shards.shape[1] >= _FEWEST_COLUMNS
        and settings.solver == "auto"
        and settings.tol >= _FINEST_TOL
        and bool(penalties.all())
    )


def _part(shard: Shard, terms: Terms, objective: Objective) -> Part:
    targets, costs = terms(shard)
    return Part(sp.csr_array(shard.X), targets, costs[None], objective.loss, None)


def solve_wide(
    shards: Shards,
    terms: Terms,
    objective: Objective,
    intercepts: Vector,
    settings: Settings,
    monitor: Monitor,
) -> Solution | None:
    """Start from these intercepts. Return None if the gap is not proven small in a few steps."""

    def allowance(progress: Progress) -> Vector:
        objectives, penalties, _ = progress
        return settings.tol**2 * np.minimum(objectives, _COEFFICIENT_SLACK**2 * penalties)

    with np.errstate(all="ignore"):
        descent = Descent(shards.mapped(_part, terms, objective), objective, intercepts)
    if not descent.run(allowance, min(settings.max_iter, _MOST_STEPS), monitor):
        return None
    steps = np.full(len(descent.gaps), descent.n_iter)
    return Solution(descent.coef, descent.intercepts).judged("lbfgs", descent.gaps, steps)
