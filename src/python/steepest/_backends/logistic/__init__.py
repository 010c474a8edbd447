"""Passes over the data for logistic regression. X is aligned; blocks are C-contiguous float64."""

from typing import Protocol

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sizes import round_up
from steepest._base.types import Block, Indices, Vector, aligned_zeros, contiguous


class Kernels(Protocol):
    def centred_scores(self, X: Block, means: Vector, vectors: Block, /) -> Block: ...

    def centred_sums(self, X: Block, means: Vector, factors: Block, squared: bool, /) -> Block: ...

    def sampled_gram(self, X: Block, shift: Vector, rows: Indices, roots: Vector, /) -> Block: ...

    def upper_factor(self, gram: Block, /) -> tuple[Block, bool]: ...

    def solve_factored(self, uppers: list[Block], vectors: list[Vector], /) -> None: ...

    def softmax_terms(
        self, scores: Block, targets: Indices, is_by_class: bool, /
    ) -> tuple[Vector, Block]: ...

    def hessian_product(
        self,
        X: Block,
        means: Vector | None,
        vectors: Block,
        offsets: Vector,
        probabilities: Block,
        weights: Vector,
        /,
    ) -> tuple[Block, Vector]: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("logistic")


def padded_zeros(n_rows: int, n_columns: int) -> Block:
    """Return float32 zeros: a multiple of four rows, each a whole number of cache lines."""
    return aligned_zeros((round_up(n_rows, 4), round_up(n_columns, 16)), np.float32)


def score_hessian_product(scores: Block, probabilities: Block, weights: Vector) -> Block:
    """Multiply each row's scores by the Hessian of its loss, ``weight * (diag(p) - p p')``."""
    return weights * probabilities * (scores - (probabilities * scores).sum(axis=0))


def centred_scores(X: Block, means: Vector, vectors: Block) -> Block:
    return _dispatcher.active().centred_scores(X, means, vectors)


def centred_sums(X: Block, means: Vector, factors: Block, squared: bool = False) -> Block:
    return _dispatcher.active().centred_sums(X, means, factors, squared)


def hessian_product(
    X: Block,
    means: Vector | None,
    vectors: Block,
    offsets: Vector,
    probabilities: Block,
    weights: Vector,
) -> tuple[Block, Vector]:
    kernel = _dispatcher.active().hessian_product
    return kernel(X, means, vectors, offsets, probabilities, weights)


def sampled_gram(X: Block, shift: Vector, rows: Indices, roots: Vector) -> Block:
    return _dispatcher.active().sampled_gram(X, contiguous(shift, X.dtype), rows, roots)


def upper_factor(gram: Block) -> tuple[Block, bool]:
    return _dispatcher.active().upper_factor(gram)


def solve_factored(uppers: list[Block], vectors: list[Vector]) -> None:
    _dispatcher.active().solve_factored(uppers, vectors)


def softmax_terms(scores: Block, targets: Indices) -> tuple[Vector, Block]:
    """``scores`` has a row for each target, in either order. The derivatives have the same."""
    kernel, targets = _dispatcher.active().softmax_terms, contiguous(targets, np.int64)
    if not scores.size:
        return np.zeros(len(scores)), np.zeros(scores.shape)
    if not scores.flags.f_contiguous:
        return kernel(contiguous(scores, np.float64), targets, False)
    values, derivatives = kernel(contiguous(scores.T, np.float64), targets, True)
    return values, derivatives.T
