"""The steps of Newton's method, with a line search, and when to stop them."""

import math

import numpy as np

from steepest._base.monitor import Monitor
from steepest._base.types import Block
from steepest.linear._gap import gap_at, seems_within, without_rounding
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._solvers.newton.hessian import Hessian
from steepest.linear._sums import Line, Point, Sums, inner

# A change of the objective below this share of it is lost in rounding.
_ROUNDING = 1e-14
# Float32 products that have not served within this many steps give way to exact ones.
_FLOAT32_STEPS = 20
# Once steps gain nothing, a gap of this share of the objective is small, whatever the tolerance.
_SMALL_GAP = 1e-8
# Steps that gain nothing still shrink the slopes, and so the gap. This many may try.
_POLISHING_STEPS = 12
# A step must gain this share of what its slope promises.
_ARMIJO = 1e-4
_OVERSHOT = 0.25
_SHORTEST_STEP = 1e-20
_LONGER_STEPS = (1.4, 2, 3)


class Newton:
    """``unit`` is the loss of a model with no coefficients."""

    def __init__(self, sums: Sums, penalty: Elastic, start: Point, unit: float) -> None:
        self._sums = sums
        self._penalty = penalty
        self._unit = unit
        self._penalised = bool(penalty.l1 or penalty.l2)
        self._hessian = Hessian(sums, penalty.l2, sums.float32_pays and penalty.is_smooth)
        self.point = start
        self._value = self._value_at(start)
        # What the last step promised, and whether that was next to nothing.
        self._decrease = 0.0
        self._confirming = False
        # Two steps in a row promised next to nothing; the line search found no step.
        self._settled = False
        self._stuck = False
        self._n_polished = 0
        # Whether a small slope promises a small gap. With many classes that are well fitted, the
        # gap magnifies the intercepts' slopes, and only finer steps close it.
        self._slope_suffices = True
        self.gap = math.inf
        self.converged = False
        self.n_iter = 0

    def run(self, tol: float, max_iter: int, monitor: Monitor) -> None:
        """Stop when the duality gap is small enough, or a step can gain nothing more."""
        # The gap of an L1 penalty falls only as the root of the true error.
        share = tol / 100 if self._penalty.l1 and not self._penalty.l2 else tol**2
        while not self._is_done(share * self._value, self._stuck or self.n_iter == max_iter):
            negligible = _ROUNDING * self._value
            if not self._penalised:
                # There is no gap, and the minimum may be an unreachable zero.
                negligible = max(negligible, tol**2 / 100 * self._value) + tol**3 * self._unit
            self._step(share * self._value, negligible)
            self.n_iter += 1
            monitor.advance()

    def _value_at(self, point: Point) -> float:
        return point.loss + self._penalty.value(point.model[:-1])

    def _is_done(self, allowed: float, last: bool) -> bool:
        sums, point, penalty = self._sums, self.point, self._penalty
        if not self._penalised:
            self.converged = self._settled or self._value <= allowed
            self.gap = min(abs(self._decrease), self._value) if self._settled else self._value
        elif self._settled or self._stuck or self._n_polished:
            self.gap = gap_at(sums, point, penalty, without_rounding(sums, point, penalty))
            self.converged = self.gap <= max(allowed, _SMALL_GAP * self._value)
            last = last or self._n_polished == _POLISHING_STEPS
            self._n_polished += 1
        elif last or seems_within(point, penalty, allowed):
            self.gap = gap_at(sums, point, penalty)
            self.converged = self.gap <= allowed
            self._slope_suffices = False
        return self.converged or last

    def _step(self, allowed: float, negligible: float) -> None:
        hessian = self._hessian
        hessian.move_to(self.point, max(self._decrease, 0) / (self._value or 1))
        target, self._decrease = self._propose(allowed)
        line = self.point.line_to(target)
        length = self._search(line, max(self._decrease, 0))
        # A stale preconditioner or damping can make a step look useless, so another confirms it.
        useless = abs(self._decrease) <= negligible
        self._settled = useless and self._confirming and not hessian.exhausted
        self._confirming = useless
        if hessian.float32 and (length == 0 or useless or self.n_iter == _FLOAT32_STEPS):
            hessian.float32 = False
            hessian.refresh()
        elif useless:
            hessian.refresh()
        elif length == 0:
            self._stuck = True
        else:
            hessian.adapt(line, self._decrease, length)

    def _propose(self, allowed: float) -> tuple[Block, float]:
        """Return the next model, and the decrease that the slopes promise.

        A gap of ``allowed`` would end the solve. A subclass serves penalties that are not smooth.
        """

        def is_enough(residual: Block, size: float, first: float) -> bool:
            share = min(max((first / (self._value or 1)) ** 0.5, 1e-3), 0.1)
            if size <= (1e-6 if self._confirming else share) * first:
                return True
            return self._slope_suffices and inner(residual, residual) <= self._penalty.l2 * allowed

        model = self.point.model
        slope = self.point.gradient.copy()
        slope[:-1] += self._penalty.l2 * model[:-1]
        step = self._hessian.solve(slope, is_enough)
        return model + step, -inner(slope, step)

    def _search(self, line: Line, decrease: float) -> float:
        """Move along the line by Armijo's rule, or past its target while the objective falls.

        Return the length of the step, which is zero if none was found.
        """
        before = self._value
        noise = _ROUNDING * before
        length = 1.0
        while not self._move_if_below(
            line.at(length), before - _ARMIJO * length * decrease + noise
        ):
            length /= 2 if length > 0.1 else 10
            if length < _SHORTEST_STEP:
                return 0
        # A step that gains far less than a quadratic would has passed the lowest point.
        while before - self._value < _OVERSHOT * length * decrease - noise:
            if not self._move_if_below(line.at(length / 2), self._value - noise):
                break
            length /= 2
        # A quadratic would give half the decrease. More than that shows that the curvature fell.
        flattened = before - self._value > 0.55 * decrease + noise
        if length == 1 and self._penalty.is_smooth and flattened:
            for longer in _LONGER_STEPS:
                if not self._move_if_below(line.at(longer), math.nextafter(self._value, -np.inf)):
                    break
                length = longer
        return length

    def _move_if_below(self, point: Point, limit: float) -> bool:
        value = self._value_at(point)
        if not value <= limit:
            return False
        self.point = point
        self._value = value
        return True
