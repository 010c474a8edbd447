"""The definitions of the streamed review models' kernels."""

import itertools

import numpy as np
import scipy.sparse as sp

from steepest._backends.stream import Banding, Batch, Duals, Model, Plan
from steepest._backends.text import Terms
from steepest._base.types import AnyArray, Block, Csr, Floats, Indices, Vector


def encode_strings(strings: tuple[str, ...]) -> tuple[Indices, Indices]:
    """Return the strings' UTF-8 end to end, and where each starts."""
    return Terms.of(strings)


def decode_strings(utf8: Indices, starts: Indices) -> list[str]:
    return Terms(utf8, starts).strings()


def find_signs(utf8: Indices, starts: Indices, signs: Indices) -> AnyArray:
    """For each string, set bit s of a uint64 if it holds the byte ``signs[s]``."""
    found = np.zeros(len(starts) - 1, np.uint64)
    for bit, sign in enumerate(signs):
        holders = np.searchsorted(starts, np.flatnonzero(utf8 == sign), "right") - 1
        found[holders] |= np.uint64(1 << bit)
    return found


def _ones(indptr: Indices, columns: Indices, n_columns: int) -> Csr:
    return sp.csr_array((np.ones(len(columns)), columns, indptr), (len(indptr) - 1, n_columns))


def cut_into_bands(
    indptr: Indices, columns: Indices, order: Indices, banding: Banding, squares: Floats
) -> tuple[Indices, Indices, Vector, Vector]:
    """Return the starts and columns of a `Batch` of the rows in an order, and two squared lengths.

    The columns of a row rise. Its first length is the sum of their squares. In its crowded length,
    a cold column counts once for each row of the round that holds it.
    """
    rows = _ones(indptr, columns, len(squares))[order]
    bands = [rows[:, first:end] for first, end in itertools.pairwise(banding.bounds.tolist())]
    sizes = np.concatenate([[0], *(np.diff(band.indptr) for band in bands)])
    banded = [band.indices + first for band, first in zip(bands, banding.bounds, strict=False)]
    crowded = np.zeros(len(order))
    for first in range(0, len(order), banding.round_rows):
        own = slice(first, first + banding.round_rows)
        counts = rows[own].sum(axis=0)
        counts[: banding.bounds[1]] = 1
        crowded[own] = rows[own] @ (counts * squares)
    return sizes.cumsum(), np.concatenate(banded).astype(np.int32), rows @ squares, crowded


def _by_column(model: Model) -> Block:
    return np.hstack(list(model.sums)).astype(np.float64)[:, : len(model.intercepts)]


def step_on_bands(
    model: Model, batch: Batch, plan: Plan, duals: Duals
) -> tuple[Indices, Indices, Vector, float]:
    """Step once on each row's duals. Return them, and twice the least rise of their objective.

    Each output minimises ``|weights|^2 / 2 + sum_i cost_i (target_i - output_i)^2 / 2``. A step
    sees the hot band's sums as they are, and the cold bands' as they were when its round began.
    """
    n_rows, n_outputs = shape = len(batch.costs), len(model.intercepts)
    banded = _ones(batch.starts, batch.columns, len(model.squares))
    values = sp.csc_array((duals.values, duals.rows, duals.starts), shape).toarray()
    targets = np.tile(batch.targets[:, None], n_outputs)
    outputs = np.repeat(np.arange(n_outputs), np.diff(batch.positive_starts))
    targets[batch.positive_rows, outputs] = 1
    sums, gain, n_hot = _by_column(model), 0.0, plan.banding.bounds[1]
    for first in plan.rounds * plan.banding.round_rows:
        seen = sums.copy()
        for row in first + plan.visits[plan.visits < n_rows - first]:
            columns = banded[row::n_rows].indices
            scale, cost, curvature = batch.scales[row], batch.costs[row], batch.curvatures[row]
            products = model.squares[columns] @ seen[columns]
            residuals = targets[row] - scale * products - model.intercepts
            free = values[row] + (cost * residuals - values[row]) / (1 + cost * curvature)
            if plan.hinged:
                free = targets[row] * np.maximum(targets[row] * free, 0)
            changes = free - values[row]
            values[row] = free
            sums[columns] += scale * changes
            seen[columns[columns < n_hot]] += scale * changes
            model.intercepts[:] += plan.intercept_step * changes
            gain += changes @ changes * (curvature + 1 / cost)
    width = model.sums.shape[2]
    for output in range(n_outputs):
        model.sums[output // width, :, output % width] = sums[:, output]
    kept = sp.csc_array(values)
    return kept.indptr.astype(np.int64), kept.indices.astype(np.int64), kept.data, gain


def multiply_sums(model: Model, indptr: Indices, columns: Indices) -> Block:
    """Return each row's outputs, before its scale and the intercepts."""
    rows = _ones(indptr, columns, len(model.squares))
    return rows @ (model.squares[:, None] * _by_column(model))
