"""The definitions of the kernels of least squares."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from steepest._base.blocks import cached_blocks
from steepest._base.types import Block, Indices, Matrix, Vector

# Sums of 2**13 products of two such heads fit in a float64.
_HEAD_BITS = 20


def sparse_gram(
    indptr: Indices, indices: Indices, data: Vector, n_columns: int, roots: Vector, of_rows: bool
) -> Block:
    """With ``B = roots * X``, return BB' if ``of_rows``, and otherwise B'B."""
    X = sp.csr_array((data, indices, indptr), shape=(len(roots), n_columns))
    B = sp.csr_array(sp.diags_array(roots) @ X)
    return sp.csr_array(B @ B.T if of_rows else B.T @ B).toarray()


def _bounds(values: Block) -> Vector:
    """Return the power of two above the largest size in each column."""
    return np.exp2(np.frexp(np.abs(values).max(axis=0))[1])


def _head(values: Block, bounds: Vector) -> Block:
    """Round to a multiple of ``bounds / 2**_HEAD_BITS``."""
    shift = bounds * (1.5 * 2.0 ** (52 - _HEAD_BITS))
    return (values + shift) - shift


def _split_rows(X: Matrix, bounds: Vector) -> Iterator[tuple[slice, Matrix, Matrix]]:
    width = X.size // X.shape[0]
    for rows in cached_blocks(X.shape[0], max(width, 32)):
        block = X[rows]
        head: Matrix
        if isinstance(block, np.ndarray):
            head = _head(block, bounds)
        else:
            head = block.copy()
            head.data = _head(block.data, bounds[block.indices])
        yield rows, head, block - head


def residual_sums(X: Matrix, y: Block, weights: Vector, model: Block) -> Block:
    """Return ``A' (weights * (y - A model))``, where A is X and then a column of ones.

    Each factor of a product is split into a short head and a tail. The heads' product is exact, and
    the rest is so small that its rounding costs about six digits fewer than the whole product's.
    """
    coef, intercepts = model[:-1], model[-1]
    ends = [X.min(axis=0), X.max(axis=0)]
    extremes = [end if isinstance(end, np.ndarray) else end.toarray() for end in ends]
    bounds = _bounds(np.vstack(extremes))
    terms = coef * bounds[:, None]
    coef_head = _head(terms, _bounds(terms)) / bounds[:, None]
    exact, rest = np.zeros((2, *model.shape))
    for rows, head, tail in _split_rows(X, bounds):
        large = head @ coef_head
        # The two largest terms cancel first, whichever they are.
        residuals = np.where(
            np.abs(intercepts) > np.abs(y[rows]),
            y[rows] - (large + intercepts),
            (y[rows] - large) - intercepts,
        )
        residuals -= head @ (coef - coef_head) + tail @ coef
        residuals *= weights[rows, None]
        short = _head(residuals, _bounds(residuals))
        exact += np.vstack([head.T @ short, short.sum(axis=0)])
        small = residuals - short
        rest += np.vstack([head.T @ small + tail.T @ residuals, small.sum(axis=0)])
    return exact + rest


def lawson_hanson(
    columns: Block, target: Vector, least_slopes: Vector, least_distances: Vector, max_solves: int
) -> tuple[Vector, int, bool]:
    """Minimise ``|coef @ columns - target|`` with no negative coefficient.

    A column is freed only if its slope exceeds its ``least_slopes``, and its distance from the span
    of the free ones its ``least_distances``. Also return the count of solves, and if they sufficed.
    """
    coef = np.zeros(len(columns))
    free = np.zeros(len(columns), bool)
    at_minimum = True
    for n_solves in range(max_solves):
        if at_minimum:
            complement = np.linalg.qr(columns[free].T, mode="complete")[0][:, free.sum() :]
            remainders = columns @ complement
            slopes = remainders @ (target @ complement)
            distances = np.linalg.norm(remainders, axis=1)
            rising = ~free & (slopes > least_slopes) & (distances > least_distances)
            if not rising.any():
                return coef, n_solves, True
            free[np.where(rising, slopes, 0).argmax()] = True
        basis, triangle = np.linalg.qr(columns[free].T)
        goal = np.zeros(len(columns))
        goal[free] = np.linalg.solve(triangle, target @ basis)
        crossing = np.flatnonzero(free & (goal <= 0))
        at_minimum = not crossing.size
        if at_minimum:
            coef = goal
            continue
        now = coef[crossing]
        lengths = now / np.where(now > 0, now - goal[crossing], 1)
        coef = np.maximum(coef + lengths.min() * (goal - coef), 0)
        coef[crossing[lengths.argmin()]] = 0
        free = coef > 0
    return coef, max_solves, False
