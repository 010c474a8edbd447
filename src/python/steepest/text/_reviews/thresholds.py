"""Chooses the margin from which a text gets a label, where texts may have several."""

import numpy as np
from scipy.special import expit, logit

from steepest._base.parallel import map_blocks, parallel_map
from steepest._base.types import Block, Vector
from steepest._predictor import LabelSets
from steepest._validation.labels import class_factors

_CANDIDATES = np.linspace(-1.2, 0.8, 101)
_N_TALLIES = len(_CANDIDATES) + 1
# F1 is judged as if each threshold were blurred by this much, so that luck does not choose one.
_BLUR = 0.05
# What is believed of the threshold before any text is seen.
_USUAL, _SPREAD = -0.2, 0.2
_NEVER = 1e6  # a threshold that no margin reaches


def weights_as_counts(weights: Vector) -> Vector:
    """Scale weights to sum to the number of equal texts that would tell as much (Kish's)."""
    if len(weights) == 0:
        return weights
    weights = weights / weights.max()
    return weights * (weights.sum() / np.square(weights).sum())


def choose_thresholds(
    head: LabelSets, margins: Block, truth: Block, counts: Vector, class_weight: object
) -> Vector:
    """Return a threshold for each label of a calibrated head, from the margins of held-out texts.

    One threshold serves all labels, for the best F1 of all together (micro). With "balanced", each
    has its own, for its own F1 (macro). A weight in a dict divides the odds that a label needs.
    """
    slopes, offsets = head.calibration.slopes, head.calibration.offsets
    if isinstance(class_weight, str):

        def best_f1(label: int) -> float:
            probabilities = expit(slopes[label] * margins[:, label] + offsets[label])
            return _best_f1(probabilities, truth[:, label], counts)

        least = np.array(parallel_map(best_f1, range(len(slopes)))) / 2
        # For calibrated probabilities, the best threshold is half of the best F1 (Lipton, Elkan and
        # Naryanaswamy 2014). Luck moves that far less than it moves the place of the best.
        return (logit(least) - offsets) / slopes
    factors = class_factors(class_weight, head.classes, np.zeros(0, int), np.zeros(0))
    shared = _shared_threshold(margins, truth, counts, head.at_least_one)
    with np.errstate(divide="ignore"):
        return np.minimum(shared - np.log(factors) / slopes, _NEVER)


def _best_f1(probabilities: Vector, truth: Vector, counts: Vector) -> float:
    order = np.argsort(-probabilities, kind="stable")
    # One made-up hit keeps a label that was never found from being given to every text.
    hits = 1 + np.r_[0, np.cumsum((counts * truth)[order])]
    given = 1 + np.r_[0, np.cumsum(counts[order])]
    return float(np.max(2 * hits / (given + hits[-1])))


def _shared_threshold(margins: Block, truth: Block, counts: Vector, at_least_one: bool) -> float:
    def tally(rows: slice) -> Block:
        """Count all labels, and the true ones, by how many candidates lie below their margins."""
        n_passed = np.searchsorted(_CANDIDATES, margins[rows])
        if at_least_one:
            n_passed[np.arange(len(n_passed)), margins[rows].argmax(axis=1)] = len(_CANDIDATES)
        every = np.repeat(counts[rows], margins.shape[1])
        amounts = every, every * truth[rows].ravel()
        return np.array([np.bincount(n_passed.ravel(), own, _N_TALLIES) for own in amounts])

    tallies = sum(map_blocks(tally, *margins.shape), np.zeros((2, _N_TALLIES)))
    n_true = tallies[1].sum()
    # A label is given at each candidate that it has passed.
    given, hits = tallies[:, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]
    f1 = 2 * hits / (1 + given + n_true)
    blur = np.exp(-np.square((_CANDIDATES[:, None] - _CANDIDATES) / _BLUR) / 2)
    blurred = (blur * f1).sum(axis=1) / blur.sum(axis=1)
    posterior = n_true * blurred - np.square((_CANDIDATES - _USUAL) / _SPREAD) / 2
    return float(_CANDIDATES[posterior.argmax()])
