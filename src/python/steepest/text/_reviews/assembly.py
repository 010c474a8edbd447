"""Makes the predictor from what a trainer returns. A large one is pruned and narrowed."""

import functools
from collections.abc import Callable

import numpy as np

from steepest._backends.text import Vocabulary
from steepest._backends.text.review_terms import WORD, kinds_of
from steepest._base.parallel import map_blocks
from steepest._base.types import AnyArray, Block, Floats, Indices, Vector
from steepest._predictor import Hashed, Listed, Predictor
from steepest._predictor.index import columns_of
from steepest.text._reviews.contract import Features, Trained
from steepest.text._term_counts import gather

# A model with no more weights than this is small as it is.
_FEW_WEIGHTS = 1 << 17
# With this many outputs, a byte for each and a scale take less room than a float16 for each.
_OUTPUTS_FOR_BYTES = 3
_LARGEST_BYTE = 127
_LEAST_HALF = float(np.finfo(np.float16).smallest_subnormal)
# A vocabulary is pruned if it takes more bytes than this. A term takes these beside its weights.
_FEW_BYTES, _TERM_BYTES = 1 << 22, 16
# The pruned terms hold at most this share of the mean square that all terms add to the outputs,
_PRUNED_EFFECT = 0.001
# and this share of the mean squared length of a text.
_PRUNED_LENGTH = 0.03
# Without its last bits, a positive float32 is one of so many bins, which keep its order.
_DROPPED_BITS = 20
_N_BINS = 1 << (31 - _DROPPED_BITS)


def assemble(trained: Trained) -> Predictor:
    features, weights = trained.features, trained.weights
    index, factor, n_outputs = features.columns, 1.0, weights.shape[1]
    kept: Indices = np.flatnonzero(features.emphasis > 0)
    is_large = len(kept) * n_outputs > _FEW_WEIGHTS
    largest = map_blocks(lambda rows: np.abs(weights[rows]).max(axis=0), *weights.shape)
    units = np.max(largest, axis=0).astype(np.float64)
    units[units == 0] = 1
    emphasis = features.emphasis / features.emphasis.max()
    shares, length = features.shares, _typical_length(features, emphasis)
    rows = kept
    if isinstance(index, Listed):
        if len(kept) * (n_outputs + _TERM_BYTES) > _FEW_BYTES:
            kept, factor = _prune(features, weights, units.max())
        index = Listed(Vocabulary(index.vocabulary.terms.take(kept)))
        emphasis, shares, rows = gather(emphasis, kept), gather(shares, kept), np.arange(len(kept))
    narrow, scales = _narrow(weights, units, kept, rows, index.n_columns, is_large)
    rounded = _as_halves if is_large else _as_singles
    return Predictor(
        reading=features.reading,
        index=index,
        emphasis=_column(rounded, emphasis),
        weights=narrow,
        scales=scales,
        units=units * factor / (1 if scales is None else _LARGEST_BYTE),
        intercepts=np.asarray(trained.intercepts, np.float64),
        spreads=_column(lambda own: rounded(np.sqrt(own * np.abs(1 - own)) / length), shares),
        head=trained.head,
        dense=trained.dense,
    )


def _prune(features: Features, weights: Block, unit: float) -> tuple[Indices, float]:
    """Return the terms to keep, and the factor of their weights that makes up for shorter texts.

    Every word stays. Of the other terms, those that add least to a typical text's outputs go.
    They are put in bins by that effect, so only the bin in which the cut falls needs sorting.
    """
    is_word = kinds_of(features.columns.vocabulary.terms) == WORD
    amounts = np.empty((2, len(weights)))
    effects, lengths = amounts
    bins = np.empty(len(weights), np.int32)

    def tally(rows: slice) -> Block:
        lengths[rows] = features.shares[rows] * features.emphasis[rows].astype(np.float64) ** 2
        effects[rows] = lengths[rows] * np.square(weights[rows] / unit).sum(axis=1)
        own = _as_singles(effects[rows]).view(np.int32) >> _DROPPED_BITS
        bins[rows] = np.where(is_word[rows], _N_BINS, own)
        return np.array([np.bincount(bins[rows], values[rows], _N_BINS + 1) for values in amounts])

    by_bin = functools.reduce(np.add, map_blocks(tally, *weights.shape))
    allowed = by_bin.sum(axis=1) * [_PRUNED_EFFECT, _PRUNED_LENGTH]
    cut = min(_count_within(by_bin, allowed), _N_BINS - 1)
    close = np.flatnonzero(bins == cut)
    close = close[np.argsort(effects[close], kind="stable")]
    n_pruned = _count_within(amounts[:, close], allowed - by_bin[:, :cut].sum(axis=1))
    is_kept = (bins >= cut) & (features.emphasis > 0)
    is_kept[close[:n_pruned]] = False
    kept_length = by_bin[1, cut:].sum() - lengths[close[:n_pruned]].sum()
    return np.flatnonzero(is_kept), float(np.sqrt(kept_length / by_bin[1].sum()))


def _count_within(amounts: Block, allowed: Vector) -> int:
    """Return how many of the first columns sum to less than is allowed, in every row."""
    return int((amounts.cumsum(axis=1) < allowed[:, None]).all(axis=0).sum())


def _narrow(
    weights: Block, units: Vector, kept: Indices, rows: Indices, n_rows: int, is_large: bool
) -> tuple[AnyArray, Vector | None]:
    """Put the kept weights, over their units, in some rows. Bytes come with each row's scale."""
    n_outputs = weights.shape[1]
    in_bytes = is_large and n_outputs >= _OUTPUTS_FOR_BYTES
    narrow = np.zeros((n_rows, n_outputs), np.int8 if in_bytes else np.float32)
    scales = np.zeros(n_rows, np.float32) if in_bytes else None

    def fill(part: slice) -> None:
        block: Floats = weights[kept[part]] / units
        if scales is not None:
            largest = _as_halves(np.maximum(np.abs(block).max(axis=1), _LEAST_HALF))
            scales[rows[part]] = largest
            block = np.rint(_LARGEST_BYTE * (block / largest[:, None]).clip(-1, 1))
        elif is_large:
            block = _as_halves(block)
        narrow[rows[part]] = block

    map_blocks(fill, len(kept), n_outputs)
    return narrow, scales


def _as_singles(values: Floats) -> Floats:
    return values.astype(np.float32)


def _as_halves(values: Floats) -> Floats:
    """Round to float16, which a file then holds. The kernels take float32."""
    with np.errstate(under="ignore"):
        return values.astype(np.float16).astype(np.float32)


def _column(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """Return a column of float32, from a function that takes each of the values by itself."""
    column = np.empty((len(values), 1), np.float32)
    map_blocks(lambda rows: np.copyto(column[rows, 0], function(values[rows])), len(values))
    return column


def _typical_length(features: Features, emphasis: Vector) -> float:
    """The root of a text's mean squared length. A term's spread is its deviation over this."""
    index = features.columns
    if isinstance(index, Hashed):
        emphasis = emphasis[columns_of(index, index.vocabulary.terms.strings())]

    def square(terms: slice) -> float:
        own = emphasis[terms]
        return float(np.einsum("i,i,i", features.shares[terms], own, own, dtype=np.float64))

    return float(np.sqrt(sum(map_blocks(square, len(emphasis))))) or 1.0
