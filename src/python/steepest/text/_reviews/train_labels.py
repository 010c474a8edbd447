"""Trains a model of labels in memory."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from steepest._base.monitor import Monitor
from steepest._base.types import Block, Csr, Indices, Vector
from steepest._base.warn import warn
from steepest._predictor import Classes, LabelSets
from steepest._validation.labels import class_factors
from steepest.linear._solvers.dual.targets import Targets
from steepest.text._reviews.calibration import (
    Calibrated,
    Evidence,
    calibrate,
    plain_classes,
    plain_label_sets,
)
from steepest.text._reviews.contract import (
    Batch,
    ClassCodes,
    HeldOut,
    LabelMatrix,
    Settings,
    Trained,
    Tuning,
)
from steepest.text._reviews.counting import Columns, TermMatrix, count_reviews
from steepest.text._reviews.emphasis import FACTORS
from steepest.text._reviews.examples import Gathered, gather_examples, one_hot
from steepest.text._reviews.label_search import Folds, search_alpha
from steepest.text._reviews.margins import Effort, MarginProblem, Start

MAX_CLASSES = 10_000
# Labels are taken for ids if there are more than so many, and nearly as many as texts.
_MOST_IDS, _ID_SHARE = 1000, 0.9
# Terms times outputs. Beyond this, the rarest terms are dropped.
MAX_WEIGHTS = 2**27
_EFFORT = Effort(gap=2e-3, max_epochs=300)
_FEW_MARGINS = 2**23  # up to so many are kept, for the `cv_predictions_` of `scorers_`
_NEVER = -1000  # the margin of a class that no text of any weight has


class _Task(NamedTuple):
    """The rows of a batch that have weight."""

    head: Classes | LabelSets  # not yet calibrated
    rows: Indices
    labels: Csr
    weights: Vector  # with those of the classes, and at most 1
    unit_weight: float  # what a weight of 1 stands for


class _Tuned(NamedTuple):
    alpha: float  # for the corpus's weights
    calibrated: Calibrated
    problem: Callable[[], MarginProblem]  # sets up the last fit
    targets: Targets
    start: Start
    held_out: HeldOut


def train_labels(settings: Settings, batch: Batch) -> Trained:
    """Fit a margin to each class or label, on features that they share, and calibrate them."""
    return tune_labels(settings, batch).fit()


def tune_labels(settings: Settings, batch: Batch) -> Tuning:
    """Choose the penalty, unless it is given, and the calibration."""
    task = _read_task(settings, batch)
    columns, (examples, groups, unit_weight) = _gather(settings, batch, task)
    with Monitor(settings.verbose, "learning", "epochs") as monitor:
        folds = Folds(examples, task.head, settings.key, monitor)
        del examples  # the folds have their own copies of the rows
        tuned = _tune(settings, batch, task, folds, groups, unit_weight)
    alpha = settings.alpha or tuned.alpha * unit_weight
    fit = partial(_fit, settings, task, columns, tuned, alpha)
    return Tuning(alpha, tuned.held_out, columns.reading, fit)


def _fit(settings: Settings, task: _Task, columns: Columns, tuned: _Tuned, alpha: float) -> Trained:
    """``alpha`` is the tuned one, in the units of the user's weights."""
    with Monitor(settings.verbose, "solving", "epochs") as monitor:
        problem = tuned.problem()
        features = columns.features(problem.scaling.emphasis, problem.scaling.term_shares)
        found, _ = problem.solve(tuned.alpha, _EFFORT, tuned.start, tuned.targets)
        monitor.advance(found.n_iter)
    if not found.converged and settings.alpha is not None:
        warn("The fit stopped short of its minimum. Raise alpha.", ConvergenceWarning)
    intercepts = found.intercept + tuned.calibrated.shifts
    intercepts[task.labels.sum(axis=0)[-len(intercepts) :] == 0] = _NEVER
    return Trained(
        features=features,
        weights=found.coef.T,
        intercepts=intercepts,
        head=tuned.calibrated.head,
        alpha=alpha,
        held_out=tuned.held_out,
    )


def _read_task(settings: Settings, batch: Batch) -> _Task:
    targets, heaviest = batch.targets, float(batch.weights.max())
    assert isinstance(targets, ClassCodes | LabelMatrix)
    _check_number_of_classes(targets)
    weights = batch.weights / heaviest
    # Whatever kind the labels are, a mistake in class_weight shows before any text is read.
    codes = targets.codes if isinstance(targets, ClassCodes) else np.zeros(len(weights), int)
    factors = class_factors(settings.class_weight, targets.classes, codes, weights)
    rows: Indices
    if isinstance(targets, LabelMatrix):
        rows = np.flatnonzero(weights)
        labels = targets.matrix[rows]
        if labels.nnz == 0:
            raise ValueError("y gives no label to any text that has weight.")
        shares = np.minimum(weights[rows] @ labels / weights.sum(), 1)
        head = plain_label_sets(targets.classes, shares, bool(np.diff(labels.indptr).all()))
        return _Task(head, rows, labels, weights[rows], heaviest)
    totals = np.bincount(codes, weights, len(factors)) * (factors > 0)
    if np.count_nonzero(totals) < 2:
        raise ValueError("sample_weight and class_weight must leave weight to two classes or more.")
    weights = weights * factors[codes]
    rows, labels = np.flatnonzero(weights), one_hot(codes, len(factors))
    classes = plain_classes(targets.classes, totals / totals.sum())
    unit = float(weights.max())
    return _Task(classes, rows, labels[rows], weights[rows] / unit, heaviest * unit)


def _check_number_of_classes(targets: ClassCodes | LabelMatrix) -> None:
    count = len(targets.classes)
    if isinstance(targets, ClassCodes) and count > max(_MOST_IDS, _ID_SHARE * len(targets.codes)):
        raise ValueError(
            f"y has {count:,} different labels for {len(targets.codes):,} texts. Is it a column "
            f"of ids? Past {_MOST_IDS:,} labels, the limit is {_ID_SHARE:.0%} of the texts."
        )
    if count > MAX_CLASSES:
        raise ValueError(f"y has {count:,} different labels. The limit is {MAX_CLASSES:,}.")


def _gather(settings: Settings, batch: Batch, task: _Task) -> tuple[Columns, Gathered]:
    matrix = _within(count_reviews(settings, batch.texts), MAX_WEIGHTS // task.head.n_outputs)
    is_exclusive = isinstance(task.head, Classes)
    gathered = gather_examples(matrix, task.rows, task.labels, task.weights, is_exclusive)
    return matrix.columns, gathered._replace(unit_weight=gathered.unit_weight * task.unit_weight)


def _within(matrix: TermMatrix, most_terms: int) -> TermMatrix:
    """Keep the terms that most texts hold, and words before the terms that repeat them."""
    reading, terms, kinds = matrix.columns
    if terms.size <= most_terms:
        return matrix
    presence = matrix.presence
    worth = np.bincount(presence.indices, minlength=terms.size) * FACTORS[kinds] ** 4
    kept = np.sort(np.argsort(-worth, kind="stable")[:most_terms])
    columns = Columns(reading, terms.take(kept), kinds[kept])
    return TermMatrix(columns, presence[:, kept], matrix.hashes)


def _tune(
    settings: Settings, batch: Batch, task: _Task, folds: Folds, groups: Indices, unit_weight: float
) -> _Tuned:
    """Choose alpha unless it is given, and calibrate in either case."""
    if settings.alpha is None:
        trial, alphas, errors = search_alpha(folds)
        held_out = HeldOut(alphas * unit_weight, errors)
    else:
        trial, held_out = folds.trial(settings.alpha / unit_weight), HeldOut()
    calibrated = trial.calibrated
    if isinstance(task.head, LabelSets) and settings.class_weight is not None:
        calibrated = calibrate(task.head, trial.evidence, settings.class_weight)
    held_out = held_out._replace(losses=_honest_errors(settings, task, folds, trial.evidence))
    if settings.encoder is not None or len(batch.texts) * task.head.n_outputs <= _FEW_MARGINS:
        margins = trial.evidence.margins + calibrated.shifts
        outputs = _for_each_row(margins, folds.texts, groups, task, len(batch.texts))
        held_out = held_out._replace(outputs=outputs)
    return _Tuned(
        trial.alpha, calibrated, folds.whole_problem, folds.targets, folds.start, held_out
    )


def _honest_errors(settings: Settings, task: _Task, folds: Folds, evidence: Evidence) -> Vector:
    """Judge each half of the held-out texts with the shifts and thresholds of the other half."""
    errors = np.empty(len(folds.texts))
    is_odd = np.zeros(len(errors), bool)
    is_odd[np.argsort(evidence.labels.argmax(axis=1), kind="stable")[1::2]] = True
    for own in (is_odd, ~is_odd):
        other = calibrate(task.head, evidence.some(~own & folds.is_fair), settings.class_weight)
        errors[own] = other.errors(evidence.some(own))
    return errors


def _for_each_row(
    margins: Block, texts: Indices, groups: Indices, task: _Task, n_rows: int
) -> Block:
    by_text = np.full((groups.max() + 1, margins.shape[1]), np.nan)
    by_text[texts] = margins
    by_row = np.full((n_rows, margins.shape[1]), np.nan)
    by_row[task.rows] = by_text[groups]
    return by_row
