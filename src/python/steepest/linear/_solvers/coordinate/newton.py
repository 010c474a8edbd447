"""Proximal Newton: each step minimises the losses' quadratic model plus the exact penalty."""

import numpy as np

from steepest._backends.coordinate import Aim, Quadratic
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Indices, contiguous
from steepest.linear._curvature import RowCurvature
from steepest.linear._losses.base import SmoothLoss
from steepest.linear._losses.margin import Logistic
from steepest.linear._losses.softmax import Softmax
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._rows import Rows
from steepest.linear._solvers.base import Needs, Settings, Solver
from steepest.linear._solvers.coordinate.columns import ByColumns, SomeColumns
from steepest.linear._solvers.newton.iteration import Newton
from steepest.linear._solvers.newton.solver import minimise
from steepest.linear._sums import inner

# A working set may double, or grow by this many coefficients.
_LEAST_GROWTH = 2000
_MAX_SWEEPS = 1000
# A step's sweeps end at a share of the first one's gain, which falls as the steps gain less.
_ROUGHEST_SHARE = 0.1
_FINEST_SHARE = 1e-6
# Each class keeps this probability, or rounding could make a row's Hessian indefinite.
_LEAST_PROBABILITY = 1e-14
# So many columns repay a search for those that can never enter, if at most this share is left.
_MANY_COLUMNS = 2**13
_MOST_KEPT = 0.75


class ProximalNewton(Newton):
    """The sums are `Rows` of a matrix `ByColumns`."""

    def _propose(self, allowed: float) -> tuple[Block, float]:
        rows, point, penalty = self._sums, self.point, self._penalty
        curvature = self._hessian.curvature
        assert isinstance(rows, Rows)
        assert isinstance(rows.matrix, ByColumns)
        assert isinstance(curvature, RowCurvature)
        is_softmax = isinstance(rows.loss, Softmax)
        # The kernel has a row for each score.
        model = point.model.T.copy()
        slopes = contiguous(point.gradient.T, np.float64)
        if is_softmax:
            # A shift of all the classes has no curvature, so rounding alone would drive it far.
            slopes = slopes - slopes.mean(axis=0)
        groups = curvature.as_softmax()
        # Once steps gain nothing, the sweeps' own guess at the gap has proved too low.
        guessed_gap = 0 if self._confirming or self._n_polished else allowed / 4 / len(groups)
        aim = Aim(self._share(), guessed_gap, _MAX_SWEEPS)
        for scores, probabilities, weights in groups:
            if is_softmax:
                kept = 1 - _LEAST_PROBABILITY * len(probabilities)
                probabilities = probabilities * kept + _LEAST_PROBABILITY
                quadratic = Quadratic(self._value, slopes, weights, probabilities)
            else:
                curvatures = weights * probabilities[0] * (1 - probabilities[0])
                quadratic = Quadratic(self._value, slopes[scores], curvatures, None)
            places = self._working_set(model[scores], slopes[scores])
            strengths = penalty.l1, penalty.l2, penalty.positive
            rows.matrix.columns.newton_step(quadratic, strengths, places, model[scores], aim)
        if is_softmax:
            shift_classes(model[:, :-1], penalty)
        target = model.T
        rise = penalty.value(target[:-1]) - penalty.value(point.model[:-1])
        return target, -inner(point.gradient, target - point.model) - rise

    def _share(self) -> float:
        if self.n_iter == 0 or not self._value:
            return _ROUGHEST_SHARE
        progress = abs(self._decrease) / self._value
        return min(max(progress**0.5, _FINEST_SHARE), _ROUGHEST_SHARE)

    def _working_set(self, model: Block, slopes: Block) -> Indices:
        """The coefficients that are not zero, and as many again of those that most want to move."""
        chosen = model != 0
        chosen[:, -1] = self._sums.fit_intercept
        l1 = self._penalty.l1
        wants = slopes < -l1
        if not self._penalty.positive:
            wants |= slopes > l1
        wants &= ~chosen
        wants[:, -1] = False
        waiting = np.flatnonzero(wants)
        room = max(int(np.count_nonzero(chosen)), _LEAST_GROWTH)
        if len(waiting) > room:
            squares = self._sums.squares[waiting % model.shape[1]]
            gains = (np.abs(slopes.take(waiting)) - l1) ** 2 / np.where(squares, squares, 1)
            waiting = waiting[np.argpartition(-gains, room)[:room]]
        chosen.put(waiting, True)
        return np.flatnonzero(chosen)


def shift_classes(coef: Block, penalty: Elastic) -> None:
    """The same shift of a column in every class changes only the penalty, so take the best."""
    used = np.flatnonzero(coef.any(axis=0))
    own = coef[:, used]
    if penalty.positive:
        coef[:, used] -= own.min(axis=0)
        return
    # Between two coefficients the penalty is a parabola, and the best shift is the median of the
    # coefficients and the parabolas' lowest points.
    n_classes = len(coef)
    tilts = np.arange(-n_classes, n_classes + 1, 2)[:, None] / n_classes
    if penalty.l2:
        lowest = own.mean(axis=0) + tilts * penalty.l1 / penalty.l2
    else:
        lowest = np.zeros(len(used)) + tilts * np.finfo(np.float64).max
    coef[:, used] -= np.sort(np.vstack([own, lowest]), axis=0)[n_classes]


def _possible_columns(problem: Problem, matrix: ByColumns, l1: float) -> Indices | None:
    """Return the columns whose slopes can exceed ``l1``, unless they are none or nearly all.

    No derivative of a log loss is larger than one, and so no dual is. The other columns, such as
    rare words, are then zero at the minimum, and add nothing to a gap.
    """
    is_bounded = type(problem.loss) in (Logistic, Softmax)
    if not (is_bounded and matrix.is_sparse and matrix.n_columns >= _MANY_COLUMNS):
        return None
    steepest = matrix.columns.absolute_sums(contiguous(problem.weights, np.float64))
    possible = np.flatnonzero(~(steepest <= l1))
    return possible if 0 < len(possible) <= _MOST_KEPT * matrix.n_columns else None


class NewtonCD(Solver):
    """Coordinate descent finds each step, under an L1 penalty or a bound at zero."""

    name = "newton-cd"
    needs = Needs(
        (SmoothLoss,), lambda penalty: isinstance(penalty, Elastic) and not penalty.is_smooth
    )

    def solve(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution:
        assert isinstance(problem.penalty, Elastic)
        matrix = ByColumns(problem.matrix)
        possible = _possible_columns(problem, matrix, problem.penalty.l1)
        if possible is None:
            return self._solve_on(problem._replace(matrix=matrix), settings, start, monitor)
        if start is not None:
            start = start._replace(coef=start.coef[:, possible])
        narrow = problem._replace(matrix=SomeColumns(matrix, possible))
        found = self._solve_on(narrow, settings, start, monitor)
        coef = np.zeros((len(found.coef), matrix.n_columns))
        coef[:, possible] = found.coef
        return found._replace(coef=coef)

    def _solve_on(
        self, problem: Problem, settings: Settings, start: Solution | None, monitor: Monitor
    ) -> Solution:
        assert isinstance(problem.penalty, Elastic)
        end = minimise(Rows(problem), problem.penalty, settings, start, monitor, ProximalNewton)
        coef, intercept, *_ = problem.solution_of(end.point.model)
        return Solution(coef, intercept, end.gap, end.converged, end.n_iter, self.name)
