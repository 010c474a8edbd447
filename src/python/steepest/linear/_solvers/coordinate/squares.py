"""Least squares with an elastic-net penalty. The whole solve, or path, is one native call."""

from typing import NamedTuple

import numpy as np

from steepest._backends.coordinate import PathOptions, Paths
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Floats, Indices, Mask, contiguous
from steepest.linear._losses.regression import Squared
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution, uncentred_solution
from steepest.linear._solvers.base import Needs, Settings, Solver
from steepest.linear._solvers.coordinate.columns import ByColumns

# A penalty past this leaves every coefficient at zero, and its products do not overflow.
_STRONGEST = 1e300


class Followed(NamedTuple):
    """Each array has a row for each path and a column for each of its penalties."""

    # The model, as `Problem` lays it out, or else the held-out rows' sum of squared errors.
    results: Floats
    gaps: Block
    n_iter: Indices
    converged: Mask


def follow(
    matrix: ByColumns, paths: Paths, options: PathOptions, held_out: Block | None = None
) -> Followed:
    """Solve each path on a thread. The kernel sees targets and weights of about one."""
    heaviest = paths.weights.max(axis=1, keepdims=True)
    weights = paths.weights / heaviest
    targets = paths.targets
    if held_out is None:
        targets = np.where(weights > 0, targets, 0)
    # Halved, the differences between targets cannot overflow.
    middles = targets[np.arange(len(targets)), weights.argmax(axis=1), None] * matrix.is_centred
    halves = targets / 2 - middles / 2
    largest = np.abs(halves).max(axis=1, keepdims=True, where=weights > 0, initial=0)
    sizes = np.ldexp(1.0, np.frexp(largest)[1] - 1)
    with np.errstate(over="ignore", under="ignore"):
        scaled = (
            halves / sizes * 2,
            weights,
            np.minimum(paths.l1 / heaviest / sizes, _STRONGEST),
            np.minimum(paths.l2 / heaviest, _STRONGEST),
            paths.starts / sizes,
        )
        blocks = Paths(*(contiguous(block, np.float64) for block in scaled))
        results, gaps, n_iter, converged = matrix.columns.lasso_paths(blocks, options, held_out)
        if held_out is None:
            results *= sizes[:, :, None]
            results[:, :, -1] += middles
        else:
            results = results[:, :, 0] * sizes * sizes
        return Followed(results, gaps * sizes * sizes * heaviest, n_iter, converged)


class CoordinateDescent(Solver):
    name = "cd"
    needs = Needs((Squared,), lambda penalty: isinstance(penalty, Elastic))

    def is_quick(self, problem: Problem, settings: Settings) -> bool:
        return isinstance(problem.penalty, Elastic) and not problem.penalty.is_smooth

    def solve(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution:
        penalty = problem.penalty
        assert isinstance(penalty, Elastic)
        matrix = ByColumns(problem.matrix)
        ones = np.ones((problem.n_scores, 1))
        shape = problem.n_scores, matrix.n_columns
        starts = np.zeros(shape) if start is None else penalty.prox(start.coef, 0)
        paths = Paths(
            problem.targets.T,
            ones * problem.weights,
            ones * penalty.l1,
            ones * penalty.l2,
            starts,
        )
        share = settings.gap_share(strongly_convex=bool(penalty.l2 or not penalty.l1))
        options = PathOptions(
            problem.fit_intercept, penalty.positive, share, settings.max_iter, settings.key
        )
        models, gaps, n_iter, converged = follow(matrix, paths, options)
        monitor.advance(int(n_iter.max()))
        coef, intercept, *_ = uncentred_solution(models[:, 0].T, matrix.means, matrix.X.dtype)
        gap = float(gaps.sum())
        return Solution(coef, intercept, gap, bool(converged.all()), int(n_iter.max()), self.name)
