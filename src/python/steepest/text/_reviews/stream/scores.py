"""A stream of scores, which are learnt on a scale from 0 to 1."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np

from steepest._backends.sparse import Products
from steepest._base.types import AnyArray, Block, Csr, Indices, Vector
from steepest._predictor import Scores
from steepest.linear._losses.base import Loss
from steepest.linear._losses.regression import Squared
from steepest.linear._solvers.dual.targets import Targets as EngineTargets
from steepest.linear._solvers.dual.targets import one_score
from steepest.text._reviews.contract import Batch, HeldOut, Settings, Targets, Trained, Tuning
from steepest.text._reviews.copies import Copies
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.counting import count_reviews
from steepest.text._reviews.emphasis import squared_score_emphasis
from steepest.text._reviews.examples import one_hot
from steepest.text._reviews.search import MeanScores, texts_explain
from steepest.text._reviews.strays import Extremes, Scale
from steepest.text._reviews.stream.rows import Rows
from steepest.text._reviews.stream.task import Fit
from steepest.text._reviews.train_scores import tune_scores

# Copies of a text are merged if their scores round to the same of so many steps of the scale.
# Scores below and above the usual scale have a group each.
_N_STEPS = 32
_N_GROUPS = _N_STEPS + 3


class ScoreTask:
    loss: Loss = Squared()
    n_outputs = 1

    def __init__(self) -> None:
        self._extremes = Extremes()
        self._scale = Scale(-np.inf, np.inf)  # without the strays, once the sample has shown them
        self._mean = 0.0  # from 0 to 1

    def store(self, targets: Targets, weights: Vector, first_row: int) -> AnyArray:
        scores, rows = np.asarray(targets), np.flatnonzero(weights)
        self._extremes.add(scores[rows], first_row + rows)
        return scores

    def merge(self, other: Self) -> None:
        self._extremes.merge(other._extremes)

    @cached_property
    def _usual(self) -> Scale:
        return self._extremes.usual_scale().checked()

    def groups(self, targets: AnyArray) -> Indices:
        steps = np.rint(_N_STEPS * self._usual.shares(targets)).astype(np.int64)
        return steps + (targets >= self._usual.low) + (targets > self._usual.high)

    def strata(self, targets: AnyArray) -> Csr:
        return one_hot(self.groups(targets), _N_GROUPS)

    def screen(self, settings: Settings, sample: Rows) -> None:
        self._scale = self._scale_without_strays(settings, sample).checked()

    def tune_sample(self, settings: Settings, sample: Rows) -> Tuning:
        sample = self.usable(sample)
        # Only the whole stream shows what is a stray, so the sample must not seem to have any.
        scores = _without_gaps(sample.targets)
        return tune_scores(settings, Batch(sample.texts.tolist(), scores, sample.weights))

    def _scale_without_strays(self, settings: Settings, sample: Rows) -> Scale:
        whole = self._extremes.whole_scale()
        if self._usual == whole:
            return whole
        matrix, weights = count_reviews(settings, sample.texts.tolist()), _relative(sample)
        corpus, copies, _ = matrix.merge_copies(np.arange(len(weights)), weights)
        are_far = self._usual.excludes(sample.targets).astype(np.float64)
        if texts_explain(corpus, MeanScores.of_copies(copies, are_far, weights)):
            return whole
        self._extremes.warn_of_strays(self._usual)
        return self._usual

    def usable(self, rows: Rows) -> Rows:
        return rows.take(~self._scale.excludes(rows.targets))

    def serves(self, trained: Trained) -> bool:
        head = trained.head
        return isinstance(head, Scores) and (head.low, head.high) == self._scale

    def _mean_scores(self, rows: Rows) -> MeanScores:
        copies = Copies(rows.firsts(), rows.text_numbers())
        return MeanScores.of_copies(copies, self._scale.shares(rows.targets), rows.weights)

    def squared_emphasis(self, corpus: Corpus, rows: Rows, presence: Products) -> Vector:
        scores, evidence = self._mean_scores(rows).means, corpus.evidence[:, None]
        return squared_score_emphasis(corpus, scores, evidence, presence.multiply_transposed)[:, 0]

    def mean_targets(self, stream: Iterable[Rows]) -> Vector:
        total = total_weight = 0.0
        for rows in map(self.usable, stream):
            total += float((rows.weights * self._scale.shares(rows.targets)).sum())
            total_weight += float(rows.weights.sum())
        self._mean = total / total_weight
        return np.array([self._mean])

    def examples(self, rows: Rows, alpha: float) -> tuple[Rows, EngineTargets, Vector]:
        means, costs = self._mean_scores(rows).means, rows.text_weights() / alpha
        return rows.take(rows.firsts()), one_score(means), costs

    def finish(self, fit: Fit, held_out: Rows, outputs: Block) -> Trained:
        low, high = self._scale
        span = high - low
        return Trained(
            features=fit.features,
            alpha=fit.alpha,
            weights=span * fit.weights.astype(np.float64),
            intercepts=low + span * fit.intercepts,
            head=Scores(low, high, low + span * self._mean),
            held_out=self._judge(held_out, outputs[:, 0]) if len(outputs) else HeldOut(),
        )

    def as_given(self, targets: AnyArray) -> AnyArray:
        return targets

    def _judge(self, held_out: Rows, shares: Vector) -> HeldOut:
        low, high = self._scale
        means, variances = self._mean_scores(held_out)
        shares = shares.clip(0, 1)
        return HeldOut(
            losses=(shares - means) ** 2 + variances,
            variance=float(means.var() + variances.mean()),
            outputs=(low + (high - low) * shares)[held_out.text_numbers(), None],
        )


def _relative(rows: Rows) -> Vector:
    return np.maximum(rows.weights / rows.weights.max(), np.finfo(float).tiny)


def _without_gaps(scores: Vector) -> Vector:
    """Move the scores that lie far off the others' scale to its ends."""
    while True:
        extremes = Extremes()
        extremes.add(scores, np.arange(len(scores)))
        usual = extremes.usual_scale()
        if usual == extremes.whole_scale():
            return scores
        scores = scores.clip(*usual)
