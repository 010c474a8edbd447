"""Fits the margins of all classes together: each against the rest, under the squared hinge.

An output minimises ``sum_i weight_i max(0, 1 - target_i margin_i)^2 + alpha |w|^2``.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from steepest._backends.sparse import Packed, offsets_of, score_rows
from steepest._backends.vectors import multiply
from steepest._base.parallel import map_blocks, parallel_map, thread_parts
from steepest._base.types import Block, Csr, Indices, Mask, Vector
from steepest.linear._losses.margin import SquaredHinge
from steepest.linear._solvers.dual.descent import Descended, DualDescent
from steepest.linear._solvers.dual.targets import Targets
from steepest.text._reviews.counting import take_rows
from steepest.text._reviews.emphasis import (
    inverse_lengths,
    squared_label_emphasis,
    squared_score_emphasis,
)
from steepest.text._reviews.examples import Examples

# A text's cost is its weight over alpha. Copies that disagree take about as many epochs as their
# cost to settle between their labels, and this cost already leaves them a twentieth from there.
_MOST_CONTESTED_COST = 20
# Beyond these, a text's margin is its target, or its part in the fit is none.
_COSTS = (1e-100, 1e6)
# Duals start the next fit, unless there are more of them than this.
_MOST_DUALS = 2**25
# A pass over the texts serves so many outputs in hardly more time than one.
_FEW_OUTPUTS = 4


class Effort(NamedTuple):
    gap: float  # the share of each output's objective that may remain
    max_epochs: int


class Start(NamedTuple):
    """Where a fit ended, from which one with another alpha or other examples soon arrives."""

    duals: Block | None = None
    intercepts: Vector | None = None


class Scaling(NamedTuple):
    """The factors that turn presence into features, as learnt from some of the examples."""

    trains: Mask  # marks those examples
    emphasis: Vector
    term_shares: Vector
    row_factors: Vector


def learn_scalings(examples: Examples, presence: Packed, trains: Mask) -> list[Scaling]:
    """Return one for each row of ``trains``. They share their passes over the texts."""
    evidence = np.ascontiguousarray((examples.evidence * trains).T)
    counts = presence.multiply_transposed(evidence)
    squares = _squared_emphasis(examples, evidence, counts, presence.multiply_transposed)
    row_factors = inverse_lengths(presence.multiply(squares).T)
    term_shares = multiply(counts.T, 1 / np.einsum("ij->j", evidence)[:, None])
    emphasis = np.empty(term_shares.shape)
    map_blocks(lambda terms: np.sqrt(squares[terms].T, out=emphasis[:, terms]), *squares.shape)
    return list(map(Scaling, trains, emphasis, term_shares, row_factors))


class Outline(NamedTuple):
    """What a fit needs of the examples once their texts are packed, so that these can be freed."""

    size: tuple[int, int, int]  # the rows, columns and entries of their presence
    n_outputs: int
    weights: Vector
    shares: Vector
    evidence: Vector

    @classmethod
    def of(cls, examples: Examples) -> "Outline":
        corpus = examples.corpus
        size = (*corpus.presence.shape, corpus.presence.nnz)
        return cls(size, examples.n_outputs, corpus.weights, examples.shares, examples.evidence)


class MarginProblem:
    """The examples that a scaling was learnt from, with its features.

    ``packed`` has the pattern of the examples' presence. Its values are overwritten.
    """

    def __init__(self, examples: Outline, scaling: Scaling, packed: Packed, key: int) -> None:
        self._examples, self.scaling, self._packed, self._key = examples, scaling, packed, key
        packed.scale(scaling.row_factors, scaling.emphasis)
        # With the weight of all the examples, a fold's margins are as large as the last fit's.
        growth = examples.evidence.sum() / (examples.evidence * scaling.trains).sum()
        self._weights = examples.weights * scaling.trains * growth
        self._row_squares = (scaling.row_factors > 0).astype(np.float64)

    def solve(
        self, alpha: float, effort: Effort, start: Start, targets: Targets
    ) -> tuple[Descended, Start]:
        """Return the fit, and where it ended. The duals of ``start`` are used up.

        ``targets`` are those of all the outputs, or of some.
        """
        duals = start.duals
        shape = len(self._weights), targets.n_scores
        if duals is None and shape[0] * self._examples.n_outputs <= _MOST_DUALS:
            duals = np.zeros(shape)
        # The engine's penalty is half of the squared length.
        costs, size = self._costs(alpha) / 2, self._examples.size
        descent = DualDescent(
            self._packed, size, targets, costs, SquaredHinge(), row_squares=self._row_squares
        )
        found = descent.run(
            *effort,
            self._key,
            duals=duals,
            intercepts=None if duals is None else start.intercepts,
            dtype=np.float32,
            exact=False,
        )
        return found, Start(duals, found.intercept)

    def margins_of(self, all_presence: Csr, rows: Indices) -> Callable[[Descended], Block]:
        """Return what gives a fit's margins for some examples, such as those that are held out."""
        presence = take_rows(all_presence, rows)
        arrays = offsets_of(presence), presence.indices, presence.data
        emphasis = self.scaling.emphasis.astype(np.float32)
        factors = self.scaling.row_factors[rows, None]

        def margins(fit: Descended) -> Block:
            def of_outputs(own: slice) -> Block:
                return score_rows(*arrays, fit.coef[own] * emphasis) * factors + fit.intercept[own]

            return np.hstack(parallel_map(of_outputs, thread_parts(len(fit.coef), _FEW_OUTPUTS)))

        return margins

    def _costs(self, alpha: float) -> Vector:
        examples = self._examples
        most = np.where(examples.shares < 1, _MOST_CONTESTED_COST * examples.shares, _COSTS[1])
        with np.errstate(all="ignore"):
            return np.where(self._weights > 0, np.clip(self._weights / alpha, _COSTS[0], most), 0)


def _squared_emphasis(
    examples: Examples, evidence: Block, counts: Block, term_sums: Callable[[Block], Block]
) -> Block:
    """Return a column for each column of ``evidence``."""
    corpus, labels = examples.corpus, examples.labels
    if examples.n_outputs > 1:
        return np.column_stack(
            [squared_label_emphasis(corpus, labels, own, term_sums) for own in evidence.T]
        )
    # The two sides of one output are a scale of two scores.
    scores = labels[:, -1:].toarray()[:, 0].astype(np.float64)
    return squared_score_emphasis(corpus, scores, evidence, term_sums, counts)
