"""Accelerated proximal gradient descent, for any smooth loss and any penalty.

This is Beck and Teboulle's FISTA. The step is found by backtracking, and the momentum restarts
whenever it points uphill, as O'Donoghue and Candès propose.
"""

import math

import numpy as np

from steepest._base.monitor import Monitor
from steepest._base.types import Block
from steepest.linear._gap import gap_at, seems_within, without_rounding
from steepest.linear._losses.base import Caution, SmoothLoss
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._rows import Rows
from steepest.linear._solvers.base import Needs, Settings, Solver
from steepest.linear._solvers.starts import better_start, constant_point
from steepest.linear._sums import Point, Sums, inner

# A change of the losses below this share of them is lost in rounding.
_ROUNDING = 1e-14
# A gap of this share of the objective is small, whatever the tolerance.
_SMALL_GAP = 1e-12
# Measuring the gap costs about a step, so it is done once in this many.
_GAP_PERIOD = 8
# Once in this many, it allows for the rounding of huge columns, which costs more.
_CAREFUL_PERIOD = 64
# One step's factors on the estimate of the curvature.
_RELAXATION = 0.9
_QUICK_RELAXATION = 0.25
_MOST_GROWTH = 1e3
_MAX_BACKTRACKS = 200


class _Descent:
    def __init__(self, sums: Sums, penalty: Penalty, start: Point) -> None:
        self._sums = sums
        self._penalty = penalty
        self._movable = (sums.movable & (sums.squares > 0))[:, None]
        self._squares = np.where(self._movable, sums.squares[:, None], 1)
        # Steps are measured in this diagonal metric. A user's proximal map takes only one step
        # for all the coefficients.
        self._metric = self._squares.copy()
        if not isinstance(penalty, Elastic):
            self._metric[:-1] = sums.squares[:-1].max() or 1
        diagonal = start.curvature(Caution(damping=1), float32=False).diagonal(shared=True)
        self._curvature = float((diagonal * self._movable / self._metric).max()) or 1.0
        self._momentum = 1.0
        self.point = start
        # Where the latest step began, and where the next will.
        self._behind = start
        self._ahead = start
        self._used_curvature = self._curvature

    def step(self) -> bool:
        """Take a step, or say that none was found."""
        ahead = self._ahead
        found = self._backtrack(ahead)
        if found is None:
            return False
        change = found.model - self.point.model
        if inner(self._metric * (ahead.model - found.model), change) > 0:
            self._momentum = 1.0
        momentum = (1 + math.sqrt(1 + 4 * self._momentum**2)) / 2
        overshoot = (self._momentum - 1) / momentum
        self._momentum = momentum
        self._behind = ahead
        self.point = found
        self._ahead = self._sums.at(found.model + overshoot * change) if overshoot else found
        if not math.isfinite(self._ahead.loss):
            self._ahead = found
            self._momentum = 1.0
        return True

    def _backtrack(self, origin: Point) -> Point | None:
        """Return a proximal step along which the losses stay below their quadratic bound."""
        gradient = origin.gradient * self._movable
        noise = _ROUNDING * origin.loss
        for _ in range(_MAX_BACKTRACKS):
            curvature = self._used_curvature = self._curvature
            found = self._sums.at(self._proximal_step(origin.model, gradient))
            step = found.model - origin.model
            bound = curvature * inner(self._metric * step, step) / 2
            rise = found.loss - origin.loss - inner(gradient, step)
            if rise <= bound + noise:
                if bound > 100 * noise:
                    is_flat = rise < _QUICK_RELAXATION**2 * bound and self._momentum == 1
                    self._curvature *= _QUICK_RELAXATION if is_flat else _RELAXATION
                return found
            excess = rise / bound if bound > 0 and math.isfinite(rise) else _MOST_GROWTH
            self._curvature *= min(max(excess, 2), _MOST_GROWTH)
        return None

    def _proximal_step(self, model: Block, gradient: Block) -> Block:
        lengths = 1 / (self._curvature * self._metric)
        moved = model - lengths * gradient
        if isinstance(self._penalty, Elastic):
            moved[:-1] = self._penalty.prox(moved[:-1], lengths[:-1])
        else:
            moved[:-1] = self._penalty.prox(moved[:-1], float(lengths[0, 0]))
        return moved

    def value(self) -> float:
        return self.point.loss + self._penalty.value(self.point.model[:-1])

    def gap(self, allowed: float, careful: bool) -> float:
        """Return a duality gap. Unless ``careful``, it may be infinite if above ``allowed``."""
        sums, point, penalty = self._sums, self.point, self._penalty
        if careful and isinstance(penalty, Elastic):
            return gap_at(sums, point, penalty, without_rounding(sums, point, penalty))
        if careful or seems_within(point, penalty, allowed):
            return gap_at(sums, point, penalty)
        return math.inf

    def estimated_gap(self, origin: Block) -> float:
        """Return a subgradient's length times the distance to the minimum, which bounds the gap.

        That distance is taken to be at most the model's from ``origin``. Both are measured as if
        the columns were of one size.
        """
        point, behind = self.point, self._behind
        pull = self._used_curvature * self._metric * (behind.model - point.model)
        subgradient = (pull + point.gradient - behind.gradient) * self._movable
        way = (point.model - origin) * self._movable
        slope = math.sqrt(inner(subgradient / self._squares, subgradient))
        distance = math.sqrt(inner(way * self._squares, way))
        return min(slope * max(distance, slope / self._used_curvature), self.value())


def minimise(
    sums: Sums, penalty: Penalty, settings: Settings, start: Solution | None, monitor: Monitor
) -> tuple[Block, float, bool, int]:
    """Return the model, its gap, whether that is small enough, and the number of steps."""
    constant = constant_point(sums)
    descent = _Descent(sums, penalty, better_start(sums, penalty, constant, start))
    has_bound = bool(penalty._gaps(constant.model[:-1], constant.gradient[:-1]))
    strongly_convex = isinstance(penalty, Elastic) and penalty.l2 > 0
    share = max(settings.gap_share(strongly_convex), _SMALL_GAP)
    # With no bound, the minimum may be an unreachable zero.
    floor = 0 if has_bound else settings.tol**3 * constant.loss
    n_iter = 0
    last = settings.max_iter == 0
    while True:
        if last or n_iter % _GAP_PERIOD == 0:
            allowed = share * descent.value() + floor
            if has_bound:
                gap = descent.gap(allowed, last or (n_iter + _GAP_PERIOD) % _CAREFUL_PERIOD == 0)
            else:
                gap = descent.estimated_gap(constant.model) if n_iter else descent.value()
            if last or gap <= allowed:
                return descent.point.model, gap, gap <= allowed, n_iter
        stepped = descent.step()
        n_iter += stepped
        last = not stepped or n_iter == settings.max_iter
        monitor.advance()


class ProximalGradient(Solver):
    name = "proximal-gradient"
    needs = Needs((SmoothLoss,), lambda penalty: True)

    def is_quick(self, problem: Problem, settings: Settings) -> bool:
        return False

    def solve(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution:
        with np.errstate(all="ignore"):
            end = minimise(Rows(problem), problem.penalty, settings, start, monitor)
        model, gap, converged, n_iter = end
        coef, intercept, *_ = problem.solution_of(model)
        return Solution(coef, intercept, gap, converged, n_iter, self.name)
