"""L-BFGS for wide sparse rows, whose vectors travel at about a byte for each number.

It minimises ``penalty |w|^2 / 2 + sum_i cost_i loss(x_i . w + b, target_i)``. Rounding costs the
answer nothing. The model moves along the rounded direction itself. A block sends only the change
of its gradient, and adds what rounding left out to its next message, so the error shrinks with the
gradient. The steps hardly depend on how the rows are cut or ordered.

A step takes two rounds: one finds its length, and one the gradient at its end. While the objective
is nearly quadratic, the first round also gives the gradient at length 1, from which that at any
other length follows. The second round is then left out.
"""

import collections
import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg.blas import daxpy

from steepest._base.monitor import Monitor
from steepest._base.types import AnyArray, Block, Floats, Vector
from steepest.dask import _parts
from steepest.dask._collections import constant, dask_module, task
from steepest.dask._parts import LENGTHS, Line, Move, Part, Report
from steepest.dask._placement import on
from steepest.dask._rounding import Multiples, steps_for, sum_of
from steepest.dask._rounds import Blocks, add, call, count_bytes, in_tree, realigned, results
from steepest.linear._losses.base import SmoothLoss

# Rounding changes a direction or a gradient by this share of its size.
_PRECISION = 0.02
# The most steps that are remembered, and the most numbers in them all.
_MOST_STEPS, _MOST_REMEMBERED = 4, 1 << 25
# Of a column's squares, a spread below this share is lost in float32.
_LEAST_SPREAD = 1e-6
# Rows that are fitted well have no curvature, but a step may bring it back.
_LEAST_CURVATURE = 1e-3
# The preconditioner follows the rows' mean curvature once that has moved by this share.
_STALE = 0.1
# With fewer rows than columns, most directions have only the penalty's curvature. The
# preconditioner then counts the rows' for less, down to this share.
_LEAST_ROW_SHARE = 0.25
# Slopes are interpolated between the lengths 0 and 1 if that gives the one along the line within
# this share of its start. A step longer than the limit would magnify their rounding too much.
_INTERPOLATION_ERROR, _LONGEST_INTERPOLATED = 0.2, 4


class Progress(NamedTuple):
    """Each field has a number for each problem."""

    objectives: Vector
    penalties: Vector  # their part in the objectives
    gains: Vector  # how far the objectives lie below those of no coefficients


# Gives the gap that each problem may have.
Allowance: TypeAlias = Callable[[Progress], Vector]


class Objective(NamedTuple):
    loss: SmoothLoss
    penalties: Vector  # of each score; positive
    fit_intercept: bool


class _Messages(NamedTuple):
    """What some blocks say in a round."""

    sums: dict[int, tuple[AnyArray, ...]]  # by the number of the block
    multiples: Multiples | None  # their sum
    n_bytes: int  # the most that one of them gave


def _move(
    function: Callable[..., Move], part: Part, last: Move, given: tuple[Vector, tuple[object, ...]]
) -> Move:
    lengths, arguments = given
    return call(function, part, (last.position.stepped(lengths),), arguments)


def _collect(numbers: list[int], *moves: Move) -> _Messages:
    pairs = zip(numbers, moves, strict=True)
    return _merge(*(_Messages({n: m.sums}, m.multiples, count_bytes(m[1:])) for n, m in pairs))


def _merge(*parts: _Messages) -> _Messages:
    if len(parts) == 1:
        return parts[0]
    vectors = [part.multiples for part in parts if part.multiples is not None]
    return _Messages(
        {number: sums for part in parts for number, sums in part.sums.items()},
        Multiples.of(sum_of(vectors)) if vectors else None,
        max(part.n_bytes for part in parts),
    )


class _Rounds:
    """Each block has a position, which stays with it and changes in every round."""

    def __init__(self, parts: Blocks, intercepts: Vector) -> None:
        self._parts = parts
        self._moves = parts.mapped(_parts.start, intercepts).blocks
        self._lengths: Vector = np.zeros(len(intercepts))

    def step(self, lengths: Vector) -> None:
        """The blocks go so far along the last line, at the start of the next round."""
        self._lengths = lengths

    def run(
        self, function: Callable[..., Move], *arguments: object
    ) -> tuple[tuple[AnyArray, ...], list[Multiples]]:
        """Return the blocks' sums, and the multiples that each worker has added up."""
        dask, parts, given = dask_module(), self._parts, constant((self._lengths, arguments))
        self._lengths = np.zeros_like(self._lengths)
        move, by_worker = task(_move, function), []
        moves = parts.at_home(lambda number, part: move(function, part, self._moves[number], given))
        for worker, group in parts.homes.groups().items():
            with on(worker):
                by_worker.append(task(_collect)(group, *(moves[number] for number in group)))
        self._moves, pending = dask.persist(moves, in_tree(_merge, by_worker))
        messages: list[_Messages] = results(*pending)
        parts.traffic.n_rounds += 1
        parts.traffic.n_bytes += count_bytes(arguments) + max(each.n_bytes for each in messages)
        sums = {number: own for each in messages for number, own in each.sums.items()}
        total = functools.reduce(add, (sums[number] for number in sorted(sums)))
        return total, [each.multiples for each in messages if each.multiples is not None]


class _Pair(NamedTuple):
    """A step that was taken, the change of the slopes over it, and one over their product."""

    step: Block
    change: Block
    inverse: Block


class Descent:
    """The slopes and the steps have a row for each score, whose last entry is for the intercept.

    They are those of the centred columns. A *problem* is one score, or all that a loss couples.
    """

    def __init__(self, parts: Blocks, objective: Objective, intercepts: Vector) -> None:
        self._loss, penalties, self._fit_intercept = objective
        self._penalties = penalties[:, None]
        self._n_blocks = len(parts.blocks)
        (described,) = dask_module().compute(parts.gathered(_parts.describe, intercepts, merge=add))
        parts.traffic.n_bytes += described.n_bytes
        total, sums, squares, self._first_losses = realigned(described.summary)
        losses = self._first_losses[-1]
        self._means = sums.astype(np.float64) / total * self._fit_intercept
        spreads = np.maximum(squares - total * self._means**2, _LEAST_SPREAD * squares)
        share = np.clip(sum(parts.homes.lengths) / len(sums), _LEAST_ROW_SHARE, 1)
        self._total, self._spreads = total, share * spreads / total
        self._is_coupled = len(losses) < len(intercepts)
        self._rounds = _Rounds(parts, intercepts)
        self.coef = np.zeros((len(intercepts), len(sums)))
        self.intercepts = intercepts.copy()
        self.gaps = np.full(len(losses), np.inf)
        self.n_iter = 0
        self._is_quadratic = False  # along the last line
        self._gradient = np.zeros_like(self.coef)  # of the losses, as far as it has been sent
        n_pairs = int(np.clip(_MOST_REMEMBERED // self.coef.size, 1, _MOST_STEPS))
        self._pairs: collections.deque[_Pair] = collections.deque(maxlen=n_pairs)
        self._curvatures: Floats = np.zeros((len(intercepts), 1))
        self._rescale(np.full(len(intercepts), total))
        # The squared size of the slopes, in the preconditioner's norm, starts at about the loss.
        self._sizes = np.resize(losses * len(losses) / len(intercepts), len(intercepts))

    @np.errstate(all="ignore")
    def run(self, allowance: Allowance, max_iter: int, monitor: Monitor, stage: int = 0) -> bool:
        """Step until the duality gaps are allowed, and return whether they are."""
        self._stage = stage
        self._measure()
        for steps_left in range(max_iter, -1, -1):
            if not np.isfinite(self._report.losses.sum() + self._sizes.sum()):
                break
            if self._is_certified(allowance):
                return True
            if steps_left:
                self._step()
                monitor.advance()
        return False

    def held_out_scores(self) -> Block:
        """Return the scores of the rows that only the last stage has, block after block."""
        (scores,), _ = self._rounds.run(_parts.held_out_scores)
        return np.concatenate(scores)

    def _progress(self) -> Progress:
        penalties = self._by_problem(np.vecdot(self.coef, self.coef) * self._penalties[:, 0] / 2)
        objectives = self._report.losses + penalties
        gains = np.maximum(self._first_losses[self._stage] - objectives, 0)
        return Progress(objectives, penalties, gains)

    def _by_problem(self, by_score: Floats) -> Floats:
        return by_score.sum(axis=-1, keepdims=True) if self._is_coupled else by_score

    def _inner(self, a: Block, b: Block) -> Block:
        return self._by_problem(np.vecdot(a, b))[:, None]

    def _rescale(self, curvatures: Vector) -> None:
        """The preconditioner is the Hessian's diagonal, if every row had the mean curvature."""
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE * self._total)[:, None]
        if np.allclose(curvatures, self._curvatures, rtol=_STALE, atol=0):
            return
        self._curvatures = curvatures
        diagonal = curvatures * self._spreads
        diagonal += self._penalties
        self._diagonal_sums = diagonal.sum(axis=1)
        self._scaling = np.empty((len(diagonal), diagonal.shape[1] + 1))
        np.reciprocal(diagonal, out=self._scaling[:, :-1])
        self._scaling[:, -1:] = self._fit_intercept / curvatures
        self._scaling_sums = self._scaling[:, :-1].sum(axis=1)

    def _gradient_steps(self) -> Block:
        return steps_for(_PRECISION**2 * self._sizes / self._n_blocks, self._scaling_sums)

    def _measure(self) -> None:
        steps = self._gradient_steps()
        sums, multiples = self._rounds.run(_parts.report, self._stage, steps)
        _add_multiple(self._gradient, steps, sum_of(multiples))
        self._take_report(Report(*sums))
        self._sizes = self._sizes_of_slopes()

    def _take_report(self, report: Report) -> None:
        """Form the slopes, from a report and a gradient at ``coef``."""
        self._report = report
        self._is_interpolated = False
        self._rescale(report.curvatures)
        self._slopes = slopes = np.empty_like(self._scaling)
        slopes[:, -1] = report.intercept_slopes
        np.multiply(self._penalties, self.coef, out=slopes[:, :-1])
        slopes[:, :-1] += self._gradient
        slopes[:, :-1] -= slopes[:, -1:] * self._means

    def _sizes_of_slopes(self) -> Vector:
        """Slopes that were all rounded to zero are as large as their error."""
        unsent = self._report.errors**2 / self._n_blocks * self._scaling_sums / len(self._means)
        return np.vecdot(self._slopes * self._scaling, self._slopes) + unsent

    def _penalty_gaps(self, slopes: Block, errors: Vector) -> Vector:
        norms = np.sqrt(np.vecdot(slopes, slopes)) + errors
        return self._by_problem(norms**2 / (2 * self._penalties[:, 0]))

    def _is_certified(self, allowance: Allowance) -> bool:
        """The first gaps hold if the intercepts are exactly right. Proving that takes a round.

        Only the last stage gives an answer, so only it has the proof, and from measured slopes.
        """
        allowed = allowance(self._progress())
        self.gaps = self._penalty_gaps(self._slopes[:, :-1], self._report.errors)
        is_last = self._stage == len(self._first_losses) - 1
        if is_last and self._is_interpolated and (self.gaps <= allowed).all():
            self._measure()
            return self._is_certified(allowance)
        if is_last and self._fit_intercept and (self.gaps <= allowed).all():
            factors, steps = (
                self._loss.balancing_factors(self._report.flows),
                self._gradient_steps(),
            )
            sums, multiples = self._rounds.run(_parts.certify, self._stage, factors, steps)
            row_gaps, errors = sums
            slopes = self._gradient + steps * sum_of(multiples) + self._penalties * self.coef
            self.gaps = np.maximum(row_gaps, 0) + self._penalty_gaps(slopes, errors)
        return bool((self.gaps <= allowed).all())

    def _direction(self) -> Block:
        """Return the step of L-BFGS, by its two loops."""
        direction, shares = -self._slopes, []
        for step, change, inverse in reversed(self._pairs):
            shares.append(inverse * self._inner(step, direction))
            _add_multiple(direction, -shares[-1], change)
        direction *= self._scaling
        if self._pairs:
            _, change, inverse = self._pairs[-1]
            curvature = inverse * self._inner(change * self._scaling, change)
            direction /= np.where(curvature > 0, curvature, 1)
        for step, change, inverse in self._pairs:
            _add_multiple(direction, shares.pop() - inverse * self._inner(change, direction), step)
        return direction

    def _rounded(self, direction: Block) -> Line:
        """Round a direction in place, and return it as it travels."""
        moves = direction[:, :-1]
        sizes = np.vecdot(moves / self._scaling[:, :-1], moves)
        steps = steps_for(_PRECISION**2 * sizes, self._diagonal_sums)
        multiples = Multiples.of(moves / steps)
        np.multiply(multiples.numbers(), steps, out=moves)
        return Line(multiples, steps, direction[:, -1] - moves @ self._means)

    def _step(self) -> None:
        direction, before = self._direction(), self._slopes
        line, moves = self._rounded(direction), direction[:, :-1]
        along = np.vecdot(self.coef, moves) + LENGTHS[:, None] * np.vecdot(moves, moves)
        looks_ahead, steps = self._is_quadratic, self._gradient_steps()
        if looks_ahead:
            sums, multiples = self._rounds.run(_parts.probe_and_report, self._stage, line, steps)
            _add_multiple(self._gradient, steps, sum_of(multiples))
        else:
            sums, _ = self._rounds.run(_parts.probe, self._stage, line)
        slopes = self._by_problem(sums[0] + self._penalties[:, 0] * along)
        lengths = _best_lengths(slopes)
        self._is_quadratic = _can_interpolate(slopes, lengths)
        self._rounds.step(lengths)
        self.intercepts += lengths * line.intercepts
        if looks_ahead and self._is_quadratic:
            self._interpolate(Report(*sums[1:]), direction, lengths)
        else:
            direction *= lengths[:, None]
            self.coef += moves
            self._measure()
            self._remember(direction, self._slopes - before)
        self.n_iter += 1

    def _interpolate(self, report: Report, direction: Block, lengths: Vector) -> None:
        """Take a step, given the report from its length 1. Later steps mend the slopes' error."""
        before, moves = self._slopes, direction[:, :-1]
        self.coef += moves
        self._take_report(report)
        change = self._slopes - before
        self._remember(direction, change)
        _add_multiple(self.coef, lengths - 1, moves)
        _add_multiple(self._slopes, lengths - 1, change)
        self._sizes = self._sizes_of_slopes()
        self._is_interpolated = True

    def _remember(self, step: Block, change: Block) -> None:
        products = self._inner(step, change)
        self._pairs.append(_Pair(step, change, np.where(products > 0, 1 / products, 0)))


def _add_multiple(total: Block, factors: Floats, vectors: Block) -> None:
    """Do ``total += factors * vectors`` in one pass. The rows of ``total`` are contiguous."""
    for row, factor, vector in zip(total, np.resize(factors, len(total)), vectors, strict=True):
        daxpy(vector, row, a=factor)


def _best_lengths(slopes: Floats) -> Vector:
    """Find where each column of slopes, which rise along LENGTHS, passes zero."""
    return np.array([np.interp(0, own, LENGTHS) if own[0] < 0 else 0 for own in slopes.T], float)


def _can_interpolate(slopes: Floats, lengths: Vector) -> bool:
    """Whether the straight line through the slopes at 0 and 1 is near zero at the best lengths."""
    first, at_one = slopes[np.searchsorted(LENGTHS, [0, 1])]
    errors = np.abs(first + lengths * (at_one - first))
    are_close = errors <= _INTERPOLATION_ERROR * -first
    return bool(are_close.all() and lengths.max() <= _LONGEST_INTERPOLATED)
