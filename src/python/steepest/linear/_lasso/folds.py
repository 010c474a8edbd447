"""The held-out errors of the elastic net, for each split, l1_ratio and alpha."""

import itertools
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np

from steepest._backends.coordinate import PathOptions, Paths
from steepest._base.blocks import cached_blocks
from steepest._base.config import thread_count
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Floats, Indices, Matrix, Vector
from steepest._linalg.centred import centred
from steepest._linalg.lapack import interruptible
from steepest._validation.splits import checked_splits, first_copies
from steepest.linear._lasso.paths import Data, shares_of, warn_unless_converged
from steepest.linear._solvers.coordinate.columns import ByColumns
from steepest.linear._solvers.coordinate.squares import Followed, follow

_N_FOLDS = 5
# One call takes this many paths for each thread, so that a slow one holds up few others.
_PATHS_PER_THREAD = 4
# A dense matrix is replaced by the root of its Gram matrix if it is large, tall and not too wide.
_LEAST_ENTRIES = 2**15
_ROWS_PER_COLUMN = 3
_MOST_COLUMNS = 1500


class Fold(NamedTuple):
    """Two weights for each row. Each vector sums to one."""

    training: Vector
    held_out: Vector


def splits_of(
    cv: object, X: Matrix, y: Vector, metadata: dict[str, object]
) -> Iterator[tuple[Indices, Indices]]:
    """A number of folds keeps copies of a row together: one in training would flatter a fit."""
    if cv is not None and not isinstance(cv, Integral):
        yield from checked_splits(cv, X, y, classifier=False, **metadata)
        return
    if metadata.get("groups") is not None:
        raise ValueError("groups needs a splitter that takes them as cv, such as GroupKFold.")
    distinct, copy_of = np.unique(first_copies(X, y), return_inverse=True)
    count = _N_FOLDS if cv is None else cv
    stand_ins = np.zeros((len(distinct), 1))
    for _, test in checked_splits(count, stand_ins, stand_ins, None, classifier=False):
        is_held_out = np.isin(copy_of, test)
        yield np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def _folds(shares: Vector, splits: Iterable[tuple[Indices, Indices]]) -> Iterator[Fold]:
    for split in splits:
        training, held_out = (shares * np.bincount(rows, minlength=len(shares)) for rows in split)
        if not training.any():
            raise ValueError("cv: a split has no training row with a positive sample_weight.")
        if held_out.any():
            yield Fold(shares_of(training), shares_of(held_out))


def held_out_errors(
    data: Data,
    splits: Iterable[tuple[Indices, Indices]],
    penalties: tuple[Block, Block],
    options: PathOptions,
    monitor: Monitor,
) -> Floats:
    """Return mean squared errors, of the shape of the penalties l1 and l2, and then the folds."""
    n_rows, n_columns = data.matrix.shape
    folds = _folds(data.shares, splits)
    is_tall = n_rows >= _ROWS_PER_COLUMN * n_columns and n_rows * n_columns >= _LEAST_ENTRIES
    batches: Iterator[Followed]
    if is_tall and n_columns <= _MOST_COLUMNS and not data.matrix.is_sparse:
        batches = (_by_gram(data, fold, penalties, options) for fold in folds)
    else:
        batches = _by_rows(data, folds, penalties, options)
    found = list(monitor.over(batches))
    if not found:
        raise ValueError("cv holds out no row with a positive sample_weight.")
    warn_unless_converged(np.concatenate([batch.converged for batch in found]))
    errors = np.concatenate([batch.results for batch in found])
    return errors.reshape(-1, *penalties[0].shape).transpose(1, 2, 0)


def _by_rows(
    data: Data, folds: Iterator[Fold], penalties: tuple[Block, Block], options: PathOptions
) -> Iterator[Followed]:
    """The folds share the matrix, and differ in their weights."""
    tasks = ((*fold, l1, l2) for fold in folds for l1, l2 in zip(*penalties, strict=True))
    while batch := list(itertools.islice(tasks, _PATHS_PER_THREAD * thread_count())):
        training, held_out, l1, l2 = map(np.array, zip(*batch, strict=True))
        starts = np.zeros((len(batch), data.matrix.n_columns))
        paths = Paths(np.broadcast_to(data.y, training.shape), training, l1, l2, starts)
        yield follow(data.matrix, paths, options, held_out)


def _by_gram(
    data: Data, fold: Fold, penalties: tuple[Block, Block], options: PathOptions
) -> Followed:
    """Any rows with the same Gram matrix give the same fits, and one more than the columns do."""
    X = np.asarray(data.matrix.X)
    matrix = centred(X, fold.training, centre=options.fit_intercept)
    y = centred(data.y[:, None], fold.training, centre=options.fit_intercept).block()[:, 0]
    size = np.abs(y[fold.training > 0]).max() or 1

    def weighted_rows(weights: Vector) -> Iterator[Block]:
        used = np.flatnonzero(weights)
        for part in cached_blocks(len(used), matrix.n_columns, at_least=256):
            rows = used[part]
            block = np.empty((len(rows), matrix.n_columns + 1))
            np.subtract(X[rows], matrix.means, out=block[:, :-1])
            block[:, -1] = y[rows] / size
            block *= np.sqrt(weights[rows, None])
            yield block

    gram = np.zeros((matrix.n_columns + 1,) * 2)
    with np.errstate(over="ignore", invalid="ignore"):
        for block in weighted_rows(fold.training):
            gram += block.T @ block
    root = _root_of(gram)
    ones = np.ones((len(penalties[0]), len(root)))
    paths = Paths(ones * root[:, -1] * size, ones, *penalties, np.zeros_like(ones[:, :-1]))
    columns = ByColumns(centred(root[:, :-1], centre=False))
    found = follow(columns, paths, options._replace(fit_intercept=False))
    # In the intercept's place, minus one subtracts the target.
    models = found.results.reshape(-1, len(root)) / size
    models[:, -1] = -1
    errors = np.zeros(len(models))
    for block in weighted_rows(fold.held_out):
        errors += np.square(block @ models.T).sum(axis=0)
    return found._replace(results=errors.reshape(found.gaps.shape) * size * size)


def _root_of(gram: Block) -> Block:
    """Return an R with R'R = gram, each column as accurate as any other."""
    if not np.isfinite(gram).all():
        raise ValueError("X holds values whose squares overflow. Rescale X.")
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    values, vectors = interruptible(np.linalg.eigh, gram / divisors / divisors[:, None])
    return np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * lengths
