"""Trains a review model on blocks that stay on the workers, in the steps of the streamed trainer.

Every block is sorted by the hashes of its texts. The two ends of that order go to one worker, where
they stand for the whole stream: they give the penalty and the emphasis, and are held out. The
terms are counted, and the weights are learnt, on all the blocks.
"""

import copy
import functools
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steepest._backends.text import Vocabulary
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Floats, Vector
from steepest._base.warn import warn
from steepest._predictor import Listed, Reading
from steepest.dask import _review_blocks as blocks
from steepest.dask._collections import constant, dask_module, task
from steepest.dask._descent import Descent, Objective, Progress
from steepest.dask._placement import on
from steepest.dask._review_blocks import Excerpt, SentCounts, SentTerms
from steepest.dask._rounds import Answer, Blocks, count_bytes, realigned, results
from steepest.linear._losses.base import SmoothLoss
from steepest.text._reviews.contract import Features, Settings, Trained
from steepest.text._reviews.stream.learner import hold_out, sample_features, training_rows
from steepest.text._reviews.stream.rows import Rows, merge_copies, rebatch
from steepest.text._reviews.stream.sample import (
    Scanning,
    Stream,
    draw_sample,
    scan_sample,
    search_sample,
)
from steepest.text._reviews.stream.scores import ScoreTask
from steepest.text._reviews.stream.task import Fit, Task
from steepest.text._reviews.stream.terms import choose_terms
from steepest.text._reviews.train_stream import Searched, screen, search, with_predictions

if TYPE_CHECKING:
    from dask.delayed import Delayed

# The most terms, and the most terms times outputs. The client holds a dozen arrays of that size.
_MAX_TERMS, _MAX_WEIGHTS = 1 << 21, 1 << 25
_PART_SIZE = 1 << 19  # characters
# One worker searches for the penalty while the others wait, so it reads only so many characters.
_SEARCHED_SIZE = 10_000_000
# A descent ends when the duality gap, which overstates the error many times, is within these shares
# of its gain and of its objective. The second counts where a few heavy texts make most of the gain.
_GAP_IN_GAINS, _GAP_IN_OBJECTIVES = 0.004, 0.1
_ROUNDING = 1e-10  # of an objective, in which a smaller gain is lost
_MAX_ITER = 500


class _Overview(NamedTuple):
    """What the client learns from the excerpt."""

    task: Task  # which now knows the usable rows
    reading: Reading
    is_whole: bool  # whether the sample has every text
    held_out: Rows  # without their texts
    warnings: list[tuple[str, type[Warning]]]
    n_bytes: int


class _Sample(NamedTuple):
    """All that the search needs, so that the rest of the excerpt need not travel with it."""

    task: Task
    rows: Rows
    scanning: Scanning
    n_texts: int  # in all the blocks


class _Abridged(NamedTuple):
    """The excerpt as a stream. It stays on its worker."""

    stream: Stream
    sample: _Sample
    overview: _Overview


def _noting_warnings(function: Callable[..., Any], *arguments: object) -> tuple[Any, list[Any]]:
    """A worker's warnings would not reach the user."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        result = function(*arguments)
    own = [each for each in caught if issubclass(each.category, UserWarning)]
    return result, [(str(each.message), each.category) for each in own]


def _abridge(answer: Answer, settings: Settings, own: Task, n_texts: int, tail: int) -> _Abridged:
    excerpt: Excerpt = answer.summary
    own = blocks.own_copy(own)
    rows = merge_copies(Rows.stacked(excerpt), own.groups)
    stream = Stream(
        list(rebatch([rows], _PART_SIZE)), blocks.representatives_of(own, rows), n_texts
    )
    sample, scanning = scan_sample(settings, stream, own.n_outputs)
    _, noted = _noting_warnings(screen, settings, own, sample, scanning)
    held_out = hold_out(own, stream, scanning)
    # Between the ends, the excerpt lacks texts that the blocks would hold out with it.
    held_out = held_out.take(held_out.hashes >= tail)
    blank = held_out._replace(texts=np.zeros(len(held_out.texts), bool))
    is_whole = len(sample.firsts()) == n_texts
    if not is_whole:
        sample = draw_sample(sample.take(slice(0)), [sample], len(sample.texts), _SEARCHED_SIZE)
    overview = _Overview(own, scanning.reading, is_whole, blank, noted, answer.n_bytes)
    return _Abridged(stream, _Sample(own, sample, scanning, n_texts), overview)


def _search(
    sample: _Sample, settings: Settings, after: object
) -> tuple[Trained | Searched, list[Any]]:
    """While it ran beside the blocks' tasks, Dask would move blocks away from its worker."""
    own, rows, scanning, n_texts = realigned(sample)
    rows = search_sample(rows, scanning, own.n_outputs)
    return _noting_warnings(search, settings, own, rows, scanning, n_texts, _MAX_TERMS)


class _Chosen(NamedTuple):
    terms: SentTerms
    shares: Vector
    n_bytes: int  # of a block's counts


def _choose(
    abridged: _Abridged, counts: Answer, n_bytes: int, reading: Reading, limit: int
) -> _Chosen:
    parts: list[SentCounts] = realigned(counts.summary)
    representatives = realigned(abridged.stream.representatives)
    terms, shares = choose_terms(reading, blocks.total_counts(parts), representatives, limit)
    return _Chosen(SentTerms.of(terms), shares, n_bytes)


def _emphasise(
    abridged: _Abridged, chosen: _Chosen, reading: Reading, holds_out: bool
) -> tuple[Floats, bool]:
    """Return the emphasis, in float16 as a large model has it, and whether all texts taught it."""
    abridged, chosen = realigned((abridged, chosen))
    stream, own, held_out = abridged.stream, abridged.overview.task, abridged.overview.held_out
    select = functools.partial(training_rows, own, held_out) if holds_out else own.usable
    scanning, terms = abridged.sample.scanning._replace(reading=reading), chosen.terms.terms()
    features, read_all = sample_features(own, stream, scanning, terms, chosen.shares, select)
    is_all_here = sum(len(rows.firsts()) for rows in stream.spool) == stream.n_texts
    return features.emphasis.astype(np.float16), read_all and is_all_here


def _allowance(progress: Progress) -> Vector:
    """A rare label's small objective need not be met more closely than the others'."""
    objectives, _, gains = progress
    gaps = np.minimum(
        _GAP_IN_GAINS * gains + _ROUNDING * objectives, _GAP_IN_OBJECTIVES * objectives
    )
    return np.maximum(gaps, gaps.mean())


def _started(value: "Delayed") -> "Delayed":
    return dask_module().persist(value)[0]


def _result(value: "Delayed") -> Any:
    """A copy's arrays are aligned, as the kernels need them."""
    return copy.deepcopy(dask_module().compute(value)[0])


def _for_blocks(chosen: _Chosen, emphasis: tuple[Floats, bool]) -> tuple[object]:
    """Blocks get their shared arguments in a tuple."""
    return ((chosen.terms, emphasis[0]),)


class _Learner:
    """Its constructor starts the work that does not need the penalty, and does not wait."""

    def __init__(self, reviews: Blocks, abridged: "Delayed", overview: _Overview) -> None:
        self._reviews, self._abridged, self._overview = reviews, abridged, overview
        own, reading = overview.task, overview.reading
        # This round comes first, as Dask would move its blocks away from a worker with a long task.
        targets = reviews.total(blocks.condensed_targets, own) if isinstance(own, ScoreTask) else []
        self._intercepts = own.mean_targets(targets)
        limit = min(_MAX_TERMS, _MAX_WEIGHTS // own.n_outputs)
        merge = functools.partial(blocks.merge_counts, reading, limit)
        counts = reviews.gathered(blocks.count_terms, reading, limit, merge=merge)
        # The search waits for this number, which must not wait behind the choice of the terms.
        counts, self.counted = dask_module().persist(counts, counts.n_bytes)
        self._reading = constant(reading)
        with on(reviews.homes.first):
            chosen = task(_choose)(abridged, counts, self.counted, self._reading, limit)
        self._chosen = _started(chosen)
        self._emphasis = self._emphasised(holds_out=True)
        hashes = overview.held_out.hashes
        self._first_held = int(hashes.min()) if len(hashes) else None

    def _emphasised(self, holds_out: bool) -> "Delayed":
        with on(self._reviews.homes.first):
            emphasis = task(_emphasise)(self._abridged, self._chosen, self._reading, holds_out)
        return _started(emphasis)

    def learn(self, settings: Settings, alpha: float) -> Trained:
        own, held_out = self._overview.task, self._overview.held_out
        parts = self._parts(self._emphasis, alpha)
        chosen, (emphasis, is_short) = realigned(results(self._chosen, self._emphasis))
        index = Listed(Vocabulary(chosen.terms.terms()))  # while the blocks make their parts
        descent = self._descent(parts)
        self._reviews.traffic.n_bytes += chosen.n_bytes + count_bytes((chosen.terms, emphasis))
        with Monitor(settings.verbose, "learning", "steps") as monitor:
            descent.run(_allowance, _MAX_ITER, monitor, stage=0)
            outputs = self._held_out_outputs(descent, alpha)
            if is_short:
                # The held-out texts have a say in the emphasis too, so the descent starts afresh.
                pending = self._emphasised(holds_out=False)
                descent = self._descent(self._parts(pending, alpha))
                emphasis, _ = _result(pending)
                self._reviews.traffic.n_bytes += emphasis.nbytes
            if not descent.run(_allowance, _MAX_ITER, monitor, stage=1):
                warn("The fit stopped short of its minimum. Raise alpha.", ConvergenceWarning)
        features = Features(self._overview.reading, index, emphasis.astype(float), chosen.shares)
        fit = Fit(features, descent.coef.T, descent.intercepts, alpha)
        return with_predictions(own.finish(fit, held_out, outputs), own, held_out, settings.key)

    def _held_out_outputs(self, descent: Descent, alpha: float) -> Block:
        """Return a row for each distinct held-out text, from the first block that has it."""
        own, held_out = self._overview.task, self._overview.held_out
        if self._first_held is None:
            return np.zeros((0, own.n_outputs))
        hashes = self._reviews.total(blocks.held_out_hashes, own, alpha, self._first_held)
        distinct, firsts = np.unique(np.concatenate(hashes), return_index=True)
        places = np.searchsorted(distinct, held_out.hashes[held_out.firsts()])
        return descent.held_out_scores()[firsts[places]]

    def _parts(self, emphasis: "Delayed", alpha: float) -> Blocks:
        own, reading = self._overview.task, self._overview.reading
        shared = task(_for_blocks)(self._chosen, emphasis)
        return self._reviews.mapped(
            blocks.make_part, reading, own, alpha, self._first_held, shared=shared
        )

    def _descent(self, parts: Blocks) -> Descent:
        own = self._overview.task
        assert isinstance(own.loss, SmoothLoss)
        objective = Objective(own.loss, np.ones(own.n_outputs), fit_intercept=True)
        return Descent(parts, objective, self._intercepts)


def _sorted(settings: Settings, given: Blocks) -> tuple[Blocks, Task]:
    own, weight = given.total(blocks.note_targets, settings, merge=blocks.merge_notes)
    if math.isinf(weight):
        raise ValueError("sample_weight sums to more than a float holds. Scale it down.")
    if weight == 0:
        raise ValueError("sample_weight is zero in every row. At least one must be positive.")
    return given.mapped(blocks.sort_reviews, settings, own), own


def train_blocks(settings: Settings, given: Blocks) -> Trained:
    """The blocks are `_review_blocks.Given`."""
    reviews, own = _sorted(settings, given)
    ends = reviews.total(blocks.ends_of, merge=blocks.merge_ends)
    merge = functools.partial(blocks.merge_excerpts, own)
    bounds, n_texts = ends.bounds(), len(ends.hashes)
    excerpt = reviews.gathered(blocks.excerpt_of, own, bounds, merge=merge)
    quiet = constant(settings._replace(verbose=False))
    with on(reviews.homes.first):
        abridged = task(_abridge)(excerpt, quiet, constant(own), n_texts, int(bounds[1]))
    abridged, sample = dask_module().persist(abridged, abridged.sample)
    overview: _Overview = _result(abridged.overview)
    reviews.traffic.n_bytes += overview.n_bytes
    learner = None if overview.is_whole else _Learner(reviews, abridged, overview)
    with on(reviews.homes.second if learner else reviews.homes.first):
        searching = task(_search)(sample, quiet, learner and learner.counted)
    found, noted = _result(searching)
    for message, category in overview.warnings + noted:
        warn(message, category)
    if isinstance(found, Trained):
        return found
    if learner is None or found.reading.analyzer.characters != overview.reading.analyzer.characters:
        learner = _Learner(reviews, abridged, overview._replace(reading=found.reading))
    return found.reported_in(learner.learn(settings, found.alpha))
