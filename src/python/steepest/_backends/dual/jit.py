"""Dual coordinate descent in Numba."""

import math

from steepest._backends.compiled import compiled
from steepest._backends.dual import LOGISTIC, DualProblem, DualState, Schedule, reference, steps
from steepest._backends.dual.panel import Rows
from steepest._backends.sparse import CsrArrays
from steepest._backends.sparse.reference import PackedMatrix
from steepest._base.types import Block, Indices, Vector

_logistic_step = compiled(steps.logistic_step)
_quadratic_step = compiled(steps.quadratic_step)


@compiled
def _take_steps(
    csr: CsrArrays,
    rows: Rows,
    chosen: Indices,
    moves_model: bool,
    slack: float,
    sums: Block,
    intercepts: Vector,
) -> None:
    indptr, indices, data = csr
    for i in chosen:
        least_leeway = math.inf
        for c in range(len(intercepts)):
            score = intercepts[c]
            for k in range(indptr[i], indptr[i + 1]):
                total = sums[indices[k], c]
                score += data[k] * (total - min(max(total, rows.lower), rows.upper))
            old, leeway = rows.duals[i, c], 0.0
            term = rows.targets[i, c], rows.costs[i, c], rows.curvatures[i], score, old
            if rows.loss == LOGISTIC:
                dual, estimate, rows.margins[i, c] = _logistic_step(*term, rows.margins[i, c])
            else:
                dual, estimate, leeway = _quadratic_step(rows.loss, *term)
            rows.duals[i, c] = dual
            rows.estimates[c] += estimate
            least_leeway = min(least_leeway, leeway)
            change = dual - old
            if change == 0:
                continue
            rows.progress[0] += change**2 * (rows.curvatures[i] + 1 / rows.costs[i, c])
            rows.progress[1] = max(rows.progress[1], abs(change) * rows.curvatures[i])
            if not moves_model:
                continue
            for k in range(indptr[i], indptr[i + 1]):
                sums[indices[k], c] += change * data[k]
            intercepts[c] += change * rows.intercept_step
        rows.is_idle[i] = least_leeway > slack


def dual_solve(
    A: PackedMatrix, problem: DualProblem, schedule: Schedule, state: DualState
) -> tuple[Vector, Vector, Indices]:
    return reference.dual_solve(A, problem, schedule, state, _take_steps)
