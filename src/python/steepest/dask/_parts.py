"""A block's side of the descent in `_descent`: its part of the objective, and where it stands.

Vectors that travel have a row for each score. Each function of a round takes the part and its
position, and returns a `Move`. It changes neither, so Dask can replay it for a lost worker.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steepest._backends.sparse import Packed, pack
from steepest._base.types import AnyArray, Block, Csr, Floats, Vector, contiguous
from steepest.dask._rounding import Multiples
from steepest.dask._rounds import realigned
from steepest.linear._losses.base import SmoothLoss
from steepest.text._reviews.emphasis import scale_to_features

# The lengths of a step at which its slope is measured.
LENGTHS = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16])


class Part:
    """Some rows. With an ``emphasis``, X is the presence of terms in reviews.

    ``costs`` multiply the rows' losses, and have a row for each stage of the descent.
    """

    def __init__(
        self, X: Csr, targets: AnyArray, costs: Block, loss: SmoothLoss, emphasis: Vector | None
    ) -> None:
        self.X, self.targets, self.costs, self.emphasis = realigned((X, targets, costs, emphasis))
        self.loss = loss

    def __reduce__(self) -> tuple[type["Part"], tuple[object, ...]]:
        return Part, (self.X, self.targets, self.costs, self.loss, self.emphasis)

    def __sizeof__(self) -> int:
        """Dask spills and moves blocks by their size. The packed copy counts too."""
        return 2 * (self.X.data.nbytes + self.X.indices.nbytes) + self.targets.nbytes

    @cached_property
    def packed(self) -> Packed:
        packed = pack(self.X)
        if self.emphasis is not None:
            scale_to_features(packed, self.emphasis.astype(np.float64))
        return packed

    def column_sums(self, factors: Block, squared: bool = False) -> Block:
        sums = self.packed.multiply_transposed(contiguous(factors, np.float64), squared)
        return np.ascontiguousarray(sums.T)

    def by_problem(self, measure: Callable[..., Vector], costs: Floats, *blocks: Block) -> Floats:
        """Sum a measure over the rows: for each score, unless the loss couples the scores."""
        if self.targets.ndim == 1:
            return np.array([costs @ measure(*blocks, self.targets)])
        columns = zip(*(block.T[:, :, None] for block in (*blocks, self.targets)), strict=True)
        return np.array([costs @ measure(*column) for column in columns])


class Position(NamedTuple):
    scores: Block
    moves: Block  # what a step of length 1 adds to the scores
    duals: Block  # the rows' costs times their derivatives, at the last report
    unsent: Floats  # the part of the gradient that rounding has left out of the reports

    @np.errstate(all="ignore")
    def stepped(self, lengths: Vector) -> "Position":
        return self._replace(scores=self.scores + lengths * self.moves)


class Move(NamedTuple):
    position: Position
    sums: tuple[Any, ...]  # small, and added over the blocks in their order
    multiples: Multiples | None = None


class Line(NamedTuple):
    """What a step of length 1 adds to the coefficients, as multiples, and to the intercepts."""

    multiples: Multiples
    steps: Block
    intercepts: Vector


class Report(NamedTuple):
    """Each field but the flows has a number for each problem or for each score."""

    losses: Vector
    intercept_slopes: Vector
    curvatures: Vector
    errors: Vector  # the norm of what has not been sent
    flows: Block


def describe(part: Part, intercepts: Vector) -> tuple[float, Floats, Floats, Block]:
    """Return the sums of the costs, of the columns, of their squares, and of each stage's losses.

    The columns' only guide the steps, so float32 is enough.
    """
    costs = part.costs[-1]
    sums, squares = (part.column_sums(costs[:, None], squared)[0] for squared in (False, True))
    losses = part.by_problem(part.loss.value, part.costs, np.tile(intercepts, (len(costs), 1))).T
    return float(costs.sum()), sums.astype(np.float32), squares.astype(np.float32), losses


def start(part: Part, intercepts: Vector) -> Move:
    scores = np.tile(intercepts, (part.X.shape[0], 1))
    unsent = np.zeros((len(intercepts), part.X.shape[1]), np.float32)
    return Move(Position(scores, np.zeros_like(scores), np.zeros_like(scores), unsent), ())


def probe(part: Part, at: Position, stage: int, line: Line) -> Move:
    """Measure the slope of each score's loss along a line, at each of LENGTHS."""
    moves = part.packed.multiply(contiguous(line.multiples.numbers().T, np.float64))
    moves = moves * line.steps.T + line.intercepts
    weighted = part.costs[stage, :, None] * moves
    derivatives = (part.loss.derivative(at.scores + each * moves, part.targets) for each in LENGTHS)
    slopes = np.array([np.einsum("ik,ik->k", weighted, each) for each in derivatives])
    return Move(at._replace(moves=moves), (slopes,))


def report(part: Part, at: Position, stage: int, steps: Block) -> Move:
    """Report how the gradient has changed since the last report."""
    loss, costs = part.loss, part.costs[stage]
    duals = costs[:, None] * loss.derivative(at.scores, part.targets)
    multiples, unsent = _rounded_change(part, at, duals, steps)
    sums = Report(
        losses=part.by_problem(loss.value, costs, at.scores),
        intercept_slopes=duals.sum(axis=0),
        curvatures=costs @ loss.curvature(at.scores, part.targets),
        errors=np.sqrt(np.vecdot(unsent, unsent)),
        flows=loss.flows(duals, part.targets),
    )
    return Move(at._replace(duals=duals, unsent=unsent.astype(np.float32)), sums, multiples)


def probe_and_report(part: Part, at: Position, stage: int, line: Line, steps: Block) -> Move:
    """The report is from a step of length 1, which the block does not take yet."""
    probed = probe(part, at, stage, line)
    ahead = report(part, probed.position.stepped(np.ones(1)), stage, steps)
    position = ahead.position._replace(scores=at.scores)
    return Move(position, probed.sums + ahead.sums, ahead.multiples)


def certify(part: Part, at: Position, stage: int, factors: AnyArray, steps: Block) -> Move:
    """Report the gradient of duals that are shrunk to suit free intercepts, and the rows' gaps."""
    loss, costs = part.loss, part.costs[stage]
    shrunk = loss.shrunk(loss.derivative(at.scores, part.targets), part.targets, factors)
    multiples, unsent = _rounded_change(part, at, costs[:, None] * shrunk, steps)
    gaps = part.by_problem(loss.gap, costs, at.scores, shrunk)
    return Move(at, (gaps, np.sqrt(np.vecdot(unsent, unsent))), multiples)


def held_out_scores(part: Part, at: Position) -> Move:
    """Adding the blocks' lists joins them."""
    return Move(at, ([at.scores[part.costs[0] < part.costs[-1]]],))


def _rounded_change(
    part: Part, at: Position, duals: Block, steps: Block
) -> tuple[Multiples, Block]:
    """Return the gradient of these duals, less all that has been sent; and what rounding leaves.

    It works in place, as Dask has its workers fetch fresh pages for every large array.
    """
    change = part.column_sums(duals - at.duals)
    change += at.unsent
    change /= steps
    multiples = Multiples.of(change)
    multiples.take_from(change)
    change *= steps
    return multiples, change
