"""One ridge regression on spooled texts: its features from a sample, its weights from them all."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._progress import progress_bar
from steepest._types import Csr, Vector
from steepest.kernels.dual import DualState, dual_epoch
from steepest.kernels.sparse import pack
from steepest.text._emphasis import Corpus, squared_emphasis
from steepest.text._search import search_alpha
from steepest.text._spool import Spool

# The emphasis of a column that the sample has once or never. The other texts may still teach it.
_UNSAMPLED = 0.3
# The square of the intercept's column, beside rows of unit length.
_INTERCEPT_STEP = 0.03
# The descent ends when an epoch's steps are this small a share of the first one's, in squares.
_SETTLED = 0.01


class Lesson(NamedTuple):
    emphasis: Vector
    alpha: float
    mean: float
    predictions: Vector | None  # held out


def study(presence: Csr, scores: Vector, alpha: float | None, key: int, verbose: Any) -> Lesson:
    counts, weights = np.zeros(presence.shape[1], np.int32), np.ones(len(scores))
    np.add.at(counts, presence.indices, np.int32(1))
    # Only a few texts could all be wiped out by this. Then every column stays.
    used = np.flatnonzero(counts > (len(scores) > 100))
    own = sp.csr_array(presence[:, used])
    corpus, predictions = Corpus(own, np.full(len(used), len(scores) > 100), scores, weights), None
    if alpha is None:
        with progress_bar(verbose, "choosing the penalty", "steps") as bar:
            search = search_alpha(corpus, key, bar)
        alpha, predictions = float(search.alphas[search.errors.argmin()]), search.predictions
    emphasis = np.full(len(counts), _UNSAMPLED)
    emphasis[used] = np.sqrt(
        squared_emphasis(corpus, weights[:, None], pack(own).multiply_transposed)
    )[:, 0]
    return Lesson(emphasis, alpha, float(scores.mean()), predictions)


def descend(
    spool: Spool,
    goal: Callable[[Vector], Vector],
    emphasis: Vector,
    mean: float,
    cost: float,
    max_iter: int,
    generator: np.random.Generator,
    verbose: Any,
) -> tuple[Vector, float]:
    """Dual coordinate descent. Return each weight times its emphasis, and the intercept."""
    emphasis, weights, gains = emphasis.astype(np.float64), np.zeros(len(emphasis) + 1), []
    squares = (emphasis**2)[:, None]
    for epoch in range(max_iter):
        gains.append(0.0)
        with progress_bar(verbose, f"learning, pass {epoch + 1}", "texts") as bar:
            for presence, targets, duals in spool.batches(generator):
                duals *= epoch > 0  # or they are another regression's
                packed, n = pack(presence), len(duals)
                lengths = np.sqrt(packed.multiply(squares)[:, 0])
                packed.scale(1 / np.where(lengths > 0, lengths, 1), emphasis)
                rows = goal(targets) - mean, np.full(n, cost), (lengths > 0) + _INTERCEPT_STEP
                state = DualState(False, *rows, _INTERCEPT_STEP, duals, np.zeros(n), weights)
                gains[-1] += dual_epoch(packed, state, generator.permutation(n), 1, 1)
                bar.update(n)
        if gains[-1] <= _SETTLED * gains[0]:
            break
    return weights[:-1] * emphasis, mean + float(weights[-1])
