"""Trains a model of scores in memory."""

from functools import partial
from typing import NamedTuple

import numpy as np

from steepest._backends.text.review_terms import CHARACTERS, WORD
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Indices, Vector
from steepest._predictor import Scores
from steepest.text._reviews.contract import Batch, HeldOut, Settings, Trained, Tuning
from steepest.text._reviews.corpus import WIDE_CHARACTERS, Corpus
from steepest.text._reviews.counting import Columns, TermMatrix, count_reviews
from steepest.text._reviews.ridge import RidgeFit, fit_ridge
from steepest.text._reviews.search import Folds, MeanScores, Search, search_alpha, texts_explain
from steepest.text._reviews.strays import Extremes, Scale

# Texts share next to no words if this share of their words is each in one text alone.
_UNSHARED = 0.95
# Beyond these alphas, held-out predictions no longer change.
_JUDGED_ALPHAS = (1e-6, 1e12)


class _TrainingSet(NamedTuple):
    """The reviews with their copies merged and their strays left out."""

    corpus: Corpus
    scores: MeanScores
    scale: Scale  # what the scores of 0 and 1 stand for
    unit_weight: float  # what the corpus's weight of 1 stands for
    groups: Indices  # for each review of positive weight, its row in the corpus; -1 for a stray


def train_scores(settings: Settings, batch: Batch) -> Trained:
    """Fit ridge regression to the batch's scores."""
    return tune_scores(settings, batch).fit()


def tune_scores(settings: Settings, batch: Batch) -> Tuning:
    """Choose the penalty, unless it is given, and the kinds of term."""
    matrix = count_reviews(settings, batch.texts)
    data = _training_set(matrix, np.asarray(batch.targets), batch.weights)
    columns = matrix.columns
    del matrix  # the corpus has its own copy of the rows
    if settings.alpha is not None:
        alpha = settings.alpha / data.unit_weight
        held_out = None if settings.encoder is None else _held_out_at(alpha, data, batch.weights)
        return _tuning(settings, columns, data, alpha, held_out)
    with Monitor(settings.verbose, "learning", "steps") as monitor:
        search = search_alpha(data.corpus, data.scores, monitor)
        if settings.characters is None and _are_arbitrary_names(data.corpus, search):
            data = data._replace(corpus=data.corpus.without(CHARACTERS))
            if WIDE_CHARACTERS not in columns.kinds:
                columns = columns._replace(reading=columns.reading.changed(characters="unspaced"))
            search = search_alpha(data.corpus, data.scores, monitor)
    held_out = _held_out(search, data, batch.weights)
    return _tuning(settings, columns, data, search.alpha, held_out, search.whole)


def _are_arbitrary_names(corpus: Corpus, search: Search) -> bool:
    """Whether texts share only letters, which predict nothing, as in a table of codes.

    The penalty that silences such letters would also erase what each text tells of itself.
    """
    if search.beats_chance or not (corpus.kinds == CHARACTERS).any():
        return False
    text_counts = np.bincount(corpus.presence.indices, minlength=len(corpus.kinds))
    word_counts = text_counts[corpus.kinds == WORD]
    return bool(word_counts.sum(where=word_counts == 1) > _UNSHARED * word_counts.sum())


def _tuning(
    settings: Settings,
    columns: Columns,
    data: _TrainingSet,
    alpha: float,
    held_out: HeldOut | None,
    ready: RidgeFit | None = None,
) -> Tuning:
    fit = partial(_fit, settings, columns, data, alpha, held_out, ready)
    return Tuning(alpha * data.unit_weight, held_out, columns.reading, fit)


def _fit(
    settings: Settings,
    columns: Columns,
    data: _TrainingSet,
    alpha: float,
    held_out: HeldOut | None,
    ready: RidgeFit | None,
) -> Trained:
    corpus, scores, (low, high) = data.corpus, data.scores.means, data.scale
    emphasis, term_shares, coef, intercept = ready or fit_ridge(corpus, scores, alpha, settings)
    mean = float(np.average(scores, weights=corpus.weights))
    return Trained(
        features=columns.features(emphasis, term_shares),
        weights=(high - low) * coef[:, None],
        intercepts=np.array([low + (high - low) * intercept]),
        head=Scores(low, high, low + (high - low) * mean),
        alpha=alpha * data.unit_weight,
        held_out=held_out,
    )


def _training_set(matrix: TermMatrix, scores: Vector, weights: Vector) -> _TrainingSet:
    rows, heaviest = np.flatnonzero(weights), float(weights.max())
    # Relative to the heaviest, no sum of weights overflows.
    scores, weights = scores[rows], np.maximum(weights[rows] / heaviest, np.finfo(float).tiny)
    scale = _scale_without_strays(matrix, rows, scores, weights)
    kept = ~scale.excludes(scores)
    corpus, copies, unit = matrix.merge_copies(rows[kept], weights[kept])
    means = MeanScores.of_copies(copies, scale.shares(scores[kept]), weights[kept])
    groups = np.full(len(rows), -1)
    groups[kept] = copies.groups
    return _TrainingSet(corpus, means, scale, unit * heaviest, groups)


def _scale_without_strays(
    matrix: TermMatrix, rows: Indices, scores: Vector, weights: Vector
) -> Scale:
    """Scores far off the others' scale are strays, unless the texts predict them."""
    extremes = Extremes()
    extremes.add(scores, rows)
    whole, usual = extremes.whole_scale(), extremes.usual_scale()
    if usual == whole:
        return whole.checked()
    corpus, copies, _ = matrix.merge_copies(rows, weights)
    are_far = usual.excludes(scores).astype(np.float64)
    if texts_explain(corpus, MeanScores.of_copies(copies, are_far, weights)):
        return whole.checked()
    extremes.warn_of_strays(usual)
    return usual.checked()


def _held_out(search: Search, data: _TrainingSet, weights: Vector) -> HeldOut:
    low, high = data.scale
    outputs = _for_each_row(search.rows, search.predictions, data, weights)
    means, variances = data.scores.take(search.rows)
    return HeldOut(
        alphas=search.alphas * data.unit_weight,
        errors=search.errors * (high - low) ** 2,
        predictions=outputs[weights > 0, 0],
        groups=data.groups,
        losses=(search.predictions - means) ** 2 + variances,
        variance=float(means.var() + variances.mean()),
        outputs=outputs,
    )


def _held_out_at(alpha: float, data: _TrainingSet, weights: Vector) -> HeldOut | None:
    """Return the outputs that an encoder's are weighed against, where there is no search."""
    if len(data.corpus.weights) < 2:
        return None
    folds = Folds(data.corpus, data.scores)
    (predictions,), _ = folds.predict(np.clip([alpha], *_JUDGED_ALPHAS), Monitor())
    return HeldOut(outputs=_for_each_row(folds.rows, predictions, data, weights))


def _for_each_row(texts: Indices, shares: Vector, data: _TrainingSet, weights: Vector) -> Block:
    """Turn some distinct texts' predictions, from 0 to 1, into outputs for the batch."""
    low, high = data.scale
    by_text = np.full(len(data.corpus.weights), np.nan)
    by_text[texts] = low + shares * (high - low)
    outputs = np.full((len(weights), 1), np.nan)
    outputs[weights > 0, 0] = np.where(data.groups >= 0, by_text[data.groups], np.nan)
    return outputs
