"""Chooses a classifier's penalty on held-out texts, and keeps their margins for calibration."""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from steepest._backends.sparse import pack
from steepest._base.config import config_context, thread_count
from steepest._base.monitor import Monitor
from steepest._base.parallel import parallel_map
from steepest._base.types import Block, Indices, Mask, Vector
from steepest._predictor import Classes, LabelSets
from steepest.linear._solvers.dual.targets import Targets, one_against_rest
from steepest.text._reviews.calibration import Calibrated, Evidence, calibrate
from steepest.text._reviews.copies import dealing_order, random_marks
from steepest.text._reviews.examples import Examples
from steepest.text._reviews.margins import Effort, MarginProblem, Outline, Start, learn_scalings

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
# The descent takes so many outputs through the texts together, as one thread's task.
_PANEL = 8
# With fewer such tasks in all the folds, it is quicker to share each fit among the threads.
_TASKS_TO_PREFER = 8
# Each task has weights of its own, so memory allows only so many at a time.
_MOST_TASKS_AT_ONCE = 20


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


def _panels(examples: Examples, n_folds: int) -> list[Targets]:
    """Cut the outputs into panels, if threads are better filled by all folds' panels at once."""
    n_outputs = examples.n_outputs
    firsts = range(0, n_outputs, _PANEL)
    has_idle_threads = 1 < len(firsts) < thread_count()
    if not (has_idle_threads and n_folds > 1 and n_folds * len(firsts) >= _TASKS_TO_PREFER):
        return []
    panels = [examples.labels[:, first : first + _PANEL] for first in firsts]
    return [one_against_rest(panel, panel.shape[1]) for panel in panels]


class Folds:
    """Models that each learn, features and all, without some of the texts."""

    def __init__(
        self, examples: Examples, head: Classes | LabelSets, key: int, monitor: Monitor
    ) -> None:
        self._head, self._monitor = head, monitor
        folds = assign_folds(examples)
        self.texts = np.flatnonzero(folds >= 0)  # the distinct texts that are held out
        self._folds = folds[self.texts]
        rows = np.searchsorted(examples.texts, self.texts)
        self._labels = examples.label_shares()[self.texts].toarray()
        self._weights = examples.judging_weights()[self.texts]
        # A text of a class that its fold never saw is an error, but tells nothing of the margins.
        self.is_fair: Mask = np.ones(len(self.texts), bool)
        presence, outline = examples.corpus.presence, Outline.of(examples)
        first = pack(presence)
        trains = folds[examples.texts] != np.arange(folds.max() + 2)[:, None]
        *scalings, whole = learn_scalings(examples, first, trains)
        # The problem of all the examples takes over the first fold's matrix, which ends the trials.
        self.whole_problem = partial(MarginProblem, outline, whole, first, key)
        self._problems, self._scorers = [], []
        for fold, scaling in enumerate(scalings):
            packed, own = pack(presence) if fold else first, self._folds == fold
            self._problems.append(MarginProblem(outline, scaling, packed, key))
            self._scorers.append(self._problems[-1].margins_of(presence, rows[own]))
            if examples.is_exclusive:
                is_unseen = scaling.trains @ examples.labels == 0
                self.is_fair[own] = ~self._labels[own][:, is_unseen].any(axis=1)
        outputs = examples.labels[:, -examples.n_outputs :]
        self.targets = one_against_rest(outputs, examples.n_outputs)
        self._groups = _panels(examples, len(self._problems)) or [self.targets]
        self._starts: dict[tuple[int, int], Start] = {}  # by fold and group of outputs

    @property
    def start(self) -> Start:
        starts = [self._starts.get((0, group), Start()) for group in range(len(self._groups))]
        duals = [start.duals for start in starts if start.duals is not None]
        intercepts = [start.intercepts for start in starts if start.intercepts is not None]
        if len(duals) <= 1:
            return starts[0]
        return Start(np.hstack(duals), np.concatenate(intercepts))

    def trial(self, alpha: float) -> Trial:
        margins, converged = self._margins(alpha)
        evidence = Evidence(margins, self._labels, self._weights)
        fair = evidence.some(self.is_fair)
        calibrated = calibrate(self._head, fair)
        error = calibrated.squared_error(fair) if self.is_fair.any() else 0.0
        return Trial(alpha, evidence, calibrated, error, converged)

    def _margins(self, alpha: float) -> tuple[Block, bool]:
        margins = np.empty((len(self.texts), self._head.n_outputs))

        def fit(task: tuple[int, int]) -> tuple[bool, int]:
            fold, group = task
            start, targets = self._starts.get(task, Start()), self._groups[group]
            found, self._starts[task] = self._problems[fold].solve(alpha, _EFFORT, start, targets)
            outputs = slice(group * _PANEL, group * _PANEL + targets.n_scores)
            margins[self._folds == fold, outputs] = self._scorers[fold](found)
            return found.converged, found.n_iter

        tasks = list(itertools.product(range(len(self._problems)), range(len(self._groups))))
        if len(self._groups) == 1:
            ends = [fit(own) for own in tasks]
        else:
            with config_context(n_threads=min(thread_count(), _MOST_TASKS_AT_ONCE)):
                ends = parallel_map(fit, tasks)
        self._monitor.advance(sum(n_epochs for _, n_epochs in ends) // len(self._groups))
        return margins, all(converged for converged, _ in ends)


def search_alpha(folds: Folds) -> tuple[Trial, Vector, Vector]:
    """Double alpha, or else halve it, while that pays. Return the best, the alphas and errors."""
    best = folds.trial(FIRST_ALPHA)
    errors = {best.alpha: best.error}
    chance = _CHANCE / max(len(folds.texts), 1)
    for step in (2, 1 / 2):
        while _LEAST_ALPHA <= (alpha := best.alpha * step) <= _MOST_ALPHA and alpha not in errors:
            trial = folds.trial(alpha)
            errors[alpha] = trial.error
            gain, least_gain = best.error - trial.error, max(_SLIGHT * best.error, chance)
            last_gain = errors.get(best.alpha / step, best.error) - best.error
            if gain > least_gain:
                best = trial
            # Gains that shrink go on shrinking, by at least the same ratio.
            is_spent = gain**2 < least_gain * last_gain
            if is_spent or (not trial.converged and step < 1):
                break
    alphas = sorted(errors)
    return best, np.array(alphas), np.array([errors[alpha] for alpha in alphas])
