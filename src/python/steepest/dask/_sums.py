"""The sums that Newton's method asks for, each from one round over the shards.

A shard answers with the same classes as a single machine does, and the answers are added.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from steepest._base.blocks import row_blocks
from steepest._base.types import AnyArray, Block, Indices, Labels, Matrix, Vector
from steepest._linalg.centred import centred
from steepest._validation.labels import class_codes
from steepest.dask._rounds import Summary, add
from steepest.dask._shards import Shard, Shards
from steepest.linear._curvature import RowCurvature
from steepest.linear._losses.base import Caution, SmoothLoss
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem
from steepest.linear._rows import RowPoint, Rows

# From this many dense columns on, the products and the preconditioner repay a float32 copy.
_WIDE = 256
# Most columns show within this many rows that they are not constant.
_PROBED_ROWS = 1024


class Classes(NamedTuple):
    """Each array has a row for each class."""

    labels: Labels
    targets: AnyArray
    # The total weight that a class has in the objective, and the total of its rows' own weights.
    weights: Vector
    given_weights: Vector

    def of_rows(self, shard: Shard) -> tuple[AnyArray, Vector]:
        """Return the targets of a shard's rows, and their weights in the objective."""
        codes = class_codes(shard.y, self.labels)
        factors = self.weights / np.where(self.given_weights > 0, self.given_weights, 1)
        return self.targets[codes], shard.weights * factors[codes]


class _Terms(NamedTuple):
    """What turns a shard into its own part of the problem."""

    loss: SmoothLoss
    classes: Classes
    means: Vector
    fit_intercept: bool


def _ends(X: Matrix) -> tuple[Vector, ...]:
    if isinstance(X, np.ndarray):
        return X.min(axis=0), X.max(axis=0)
    return X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()


def _column_facts(shard: Shard, total: float) -> tuple[Vector, ...]:
    """The means, and two values of each column, which differ unless it is constant."""
    low, high = _ends(shard.X[:_PROBED_ROWS])
    if (level := low == high).any():
        low[level], high[level] = _ends(shard.X[:, level])
    sums = centred(shard.X, centre=False).multiply_transposed(shard.weights[:, None] / total)
    return sums[:, 0], low, high


def _merge_facts(a: tuple[Vector, ...], b: tuple[Vector, ...]) -> tuple[Vector, ...]:
    return a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2])


class _Piece:
    """Some rows of a shard. It remembers its last point, at which several rounds take place."""

    def __init__(self, problem: Problem) -> None:
        self.rows = Rows(problem)
        self._point: RowPoint | None = None

    def at(self, model: Block) -> RowPoint:
        if self._point is None or not np.array_equal(self._point.model, model):
            self._point = self.rows.at(model)
        return self._point


def _pieces(shard: Shard, terms: _Terms) -> Iterator[_Piece]:
    """Narrow rows are taken some at a time, so that the gradient finds them still in cache."""
    X = shard.X
    targets, weights = terms.classes.of_rows(shard)
    size = max(2**13, 32 * X.shape[1]) if isinstance(X, np.ndarray) else X.shape[0]
    for rows in row_blocks(X.shape[0], 1, entries=size):
        part = X if size >= X.shape[0] else X[rows]
        matrix = centred(part, centre=terms.fit_intercept, means=terms.means)
        yield _Piece(Problem(matrix, targets[rows], weights[rows], terms.loss, Elastic()))


def _on_shard(
    shard: Shard, terms: _Terms, model: Block, function: Callable[..., Summary], *arguments: object
) -> Summary:
    if "pieces" not in shard.cache:
        shard.cache["pieces"] = list(_pieces(shard, terms))
    answers = (function(piece.at(model), *arguments) for piece in shard.cache["pieces"])
    return functools.reduce(add, answers)


def _loss_and_gradient(point: RowPoint) -> tuple[float, Block]:
    # A step that is too long may overflow. The line search then wants only its loss.
    return point.loss, point.gradient if np.isfinite(point.loss) else np.zeros_like(point.model)


def _squares(point: RowPoint) -> Vector:
    return point.rows.squares


def _safe_curvature(point: RowPoint, step: Block) -> float:
    return point.safe_curvature(point.rows.scores(step))


def _product(point: RowPoint, caution: Caution, float32: bool, direction: Block) -> Block:
    return point.curvature(caution, float32).product(direction)


def _diagonal(point: RowPoint, caution: Caution, shared: bool) -> Block:
    return point.curvature(caution, float32=False).diagonal(shared)


def _plain_grams(
    point: RowPoint, caution: Caution, float32: bool, wanted: tuple[list[Indices], float, bool]
) -> tuple[Block, ...]:
    """In float64 and X's own units, so that the shards' can be added."""
    curvature: RowCurvature = point.curvature(caution, float32)
    return tuple(gram * np.outer(sizes, sizes) for gram, sizes in curvature.grams(*wanted))


class ShardSums:
    """Implements `linear._sums.Sums`, for targets that are classes."""

    overhead = 10**8

    def __init__(
        self, shards: Shards, loss: SmoothLoss, classes: Classes, fit_intercept: bool
    ) -> None:
        self._shards = shards
        self._classes = classes
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.n_rows, self.n_columns = shards.shape
        self.n_entries = shards.size
        self.n_scores = loss.n_scores(classes.targets)
        self.float32_pays = not shards.sparse and self.n_columns >= _WIDE
        means, low, high = shards.total(_column_facts, shards.weight, merge=_merge_facts)
        self.means = means * fit_intercept
        self.movable = np.append((low < high) | (not fit_intercept), fit_intercept)
        self._terms = shards.share(_Terms(loss, classes, self.means, fit_intercept))

    def total(self, model: Block, function: Callable[..., Summary], *arguments: object) -> Summary:
        """One round: add up ``function(point, *arguments)``, at every piece's point."""
        return self._shards.total(_on_shard, model, function, *arguments, shared=self._terms)

    @functools.cached_property
    def squares(self) -> Vector:
        return self.total(np.zeros((self.n_columns + 1, self.n_scores)), _squares)

    def constant_scores(self) -> Vector:
        return self.loss.constant_scores(self._classes.targets, self._classes.weights)

    def at(self, model: Block) -> "ShardPoint":
        return ShardPoint(self, model)


class ShardPoint:
    """The gradient comes with the loss, as a round costs more than a product."""

    def __init__(self, sums: ShardSums, model: Block) -> None:
        self._sums = sums
        self.model = model
        self.loss, self.gradient = sums.total(model, _loss_and_gradient)

    def line_to(self, target: Block) -> "ShardLine":
        return ShardLine(self._sums, self.model, target)

    def curvature(self, caution: Caution, float32: bool) -> "ShardCurvature":
        return ShardCurvature(self._sums, self.model, caution, float32)

    def flows(self) -> Block:
        return self._sums.total(self.model, RowPoint.flows)

    def shrunk_gradient(self, factors: AnyArray) -> Block:
        return self._sums.total(self.model, RowPoint.shrunk_gradient, factors)

    def loss_gap(self, factors: AnyArray | None, shrink: float) -> float:
        return self._sums.total(self.model, RowPoint.loss_gap, factors, shrink)


class ShardLine(NamedTuple):
    sums: ShardSums
    origin: Block
    target: Block

    def at(self, length: float) -> ShardPoint:
        step = self.target - self.origin
        return self.sums.at(self.target if length == 1 else self.origin + length * step)

    def safe_curvature(self) -> float:
        return self.sums.total(self.origin, _safe_curvature, self.target - self.origin)


class ShardCurvature(NamedTuple):
    sums: ShardSums
    model: Block
    caution: Caution
    float32: bool

    def product(self, direction: Block) -> Block:
        return self.sums.total(self.model, _product, self.caution, self.float32, direction)

    def diagonal(self, shared: bool) -> Block:
        return self.sums.total(self.model, _diagonal, self.caution, shared)

    def grams(
        self, columns: list[Indices], share: float, shared: bool
    ) -> Iterator[tuple[Block, Vector]]:
        wanted = columns, share, shared
        for gram in self.sums.total(self.model, _plain_grams, self.caution, self.float32, wanted):
            sizes = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
            scaled = gram / sizes / sizes[:, None]
            yield scaled.astype(np.float32 if self.float32 else np.float64), sizes
