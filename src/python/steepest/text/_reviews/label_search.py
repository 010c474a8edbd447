"""Chooses a classifier's penalty on held-out texts, and keeps their margins for calibration."""

import math
from typing import NamedTuple

import numpy as np

from steepest._base.monitor import Monitor
from steepest._base.types import Block, Indices, Mask, Vector
from steepest._predictor import Classes, LabelSets
from steepest.text._reviews.calibration import Calibrated, Evidence, calibrate
from steepest.text._reviews.copies import dealing_order, random_marks
from steepest.text._reviews.examples import Examples
from steepest.text._reviews.margins import Effort, MarginProblem, Start

_LEAST_FOLDS = 5
# Folds are fitted until about so many texts have been held out, and none holds out more than so
# many texts or margins. So a few texts are all held out in turn, and many need only one fold.
_ENOUGH_TEXTS, _MOST_TEXTS, _MOST_MARGINS = 5000, 10_000, 2**21
# A fit takes time for each of its weights, so all the folds have at most so many, unless one has.
_MOST_WEIGHTS = 2**25
# Held-out margins settle long before the weights do.
_EFFORT = Effort(gap=1e-2, max_epochs=40)
# Alphas are powers of two.
FIRST_ALPHA, _LEAST_ALPHA, _MOST_ALPHA = 0.5, 2**-8, 2**8
# The search moves on for a gain of this share of the error, and of this much over the number of
# texts. So where texts share no terms it stays at an alpha at which each keeps its own label.
_SLIGHT, _CHANCE = 1e-3, 0.1


class Trial(NamedTuple):
    """What the folds give at one alpha."""

    alpha: float
    evidence: Evidence
    calibrated: Calibrated
    error: float  # the mean squared error of the probabilities
    converged: bool


def assign_folds(examples: Examples) -> Indices:
    """Deal the distinct texts out class by class. Those of the folds that are not fitted get -1."""
    n_texts = examples.n_texts
    if n_texts < 2:
        return np.full(n_texts, -1)
    most_texts = min(_MOST_TEXTS, _MOST_MARGINS // examples.n_outputs)
    n_folds = min(max(_LEAST_FOLDS, math.ceil(n_texts / most_texts)), n_texts)
    n_wanted = round(min(_ENOUGH_TEXTS, most_texts) * n_folds / n_texts)
    n_weights = examples.corpus.presence.shape[1] * examples.n_outputs
    n_fitted = max(min(n_wanted, _MOST_WEIGHTS // n_weights), 1)
    strata = examples.label_shares() @ random_marks(0, examples.labels.shape[1])
    hashes = examples.corpus.hashes[np.searchsorted(examples.texts, np.arange(n_texts))]
    folds = dealing_order(hashes, strata) % n_folds
    return np.where(folds < n_fitted, folds, -1)


class Folds:
    """Models that each learn, features and all, without some of the texts."""

    def __init__(
        self, examples: Examples, head: Classes | LabelSets, key: int, monitor: Monitor
    ) -> None:
        self._head = head
        folds = assign_folds(examples)
        self.texts = np.flatnonzero(folds >= 0)  # the distinct texts that are held out
        self._folds = folds[self.texts]
        rows = np.searchsorted(examples.texts, self.texts)
        self._labels = examples.label_shares()[self.texts].toarray()
        self._weights = examples.judging_weights()[self.texts]
        # A text of a class that its fold never saw is an error, but tells nothing of the margins.
        self.is_fair: Mask = np.ones(len(self.texts), bool)
        self._problems, self._scorers = [], []
        for fold in range(folds.max() + 1):
            trains, own = folds[examples.texts] != fold, self._folds == fold
            self._problems.append(MarginProblem(examples, trains, key, monitor))
            self._scorers.append(self._problems[-1].margins_of(rows[own]))
            if examples.is_exclusive:
                is_unseen = trains @ examples.labels == 0
                self.is_fair[own] = ~self._labels[own][:, is_unseen].any(axis=1)
        self._starts: dict[int, Start] = {}

    @property
    def start(self) -> Start:
        return self._starts.get(0, Start())

    def trial(self, alpha: float) -> Trial:
        margins, converged = self._margins(alpha)
        evidence = Evidence(margins, self._labels, self._weights)
        fair = evidence.some(self.is_fair)
        calibrated = calibrate(self._head, fair)
        error = calibrated.squared_error(fair) if self.is_fair.any() else 0.0
        return Trial(alpha, evidence, calibrated, error, converged)

    def _margins(self, alpha: float) -> tuple[Block, bool]:
        margins, converged = np.empty((len(self.texts), self._head.n_outputs)), True
        for fold, problem in enumerate(self._problems):
            found, self._starts[fold] = problem.solve(
                alpha, _EFFORT, self._starts.get(fold, Start())
            )
            margins[self._folds == fold] = self._scorers[fold](found)
            converged &= found.converged
        return margins, converged


def search_alpha(folds: Folds) -> tuple[Trial, Vector, Vector]:
    """Double alpha, or else halve it, while that pays. Return the best, the alphas and errors."""
    best = folds.trial(FIRST_ALPHA)
    errors = {best.alpha: best.error}
    chance = _CHANCE / max(len(folds.texts), 1)
    for step in (2, 1 / 2):
        while _LEAST_ALPHA <= (alpha := best.alpha * step) <= _MOST_ALPHA and alpha not in errors:
            trial = folds.trial(alpha)
            errors[alpha] = trial.error
            gain = best.error - trial.error
            if gain > max(_SLIGHT * best.error, chance):
                best = trial
            if not trial.converged and step < 1:
                break
    alphas = sorted(errors)
    return best, np.array(alphas), np.array([errors[alpha] for alpha in alphas])
