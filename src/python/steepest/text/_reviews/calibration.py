"""Fits a classifier's head to the margins of held-out texts. Every trainer of labels ends here."""

import dataclasses
from typing import NamedTuple

import numpy as np

from steepest._base.parallel import map_blocks
from steepest._base.types import Block, Labels, Mask, Vector
from steepest._predictor import Calibration, Classes, LabelSets
from steepest.text._reviews.curves import fit_logistic, fit_softmax
from steepest.text._reviews.thresholds import choose_thresholds, weights_as_counts

# How far a margin is believed to need shifting. A class's shift changes predictions, so it is held
# tighter than a label's.
_LABEL_SHIFT_SPREAD, _CLASS_SHIFT_SPREAD = 0.2, 0.06
# Weights hardly move a margin that fits its texts anyway, so the shifts must answer for them. Their
# spread grows by this much for each unit of spread in the logarithms of the classes' weights.
_SHIFT_PER_LOG_WEIGHT = 0.15
# A handful of held-out texts cannot show that a model is seldom wrong. With this many, and few
# classes, the curve is half as steep as the likeliest one.
_DOUBTED_TEXTS = 8


class Evidence(NamedTuple):
    """Texts that a model did not learn from. There may be none."""

    margins: Block  # a column for each of the head's outputs
    labels: Block  # a column for each of its classes: the share of the text's copies that have it
    weights: Vector  # positive; only their ratios matter

    def some(self, rows: Mask) -> "Evidence":
        if rows.all():
            return self
        return Evidence(self.margins[rows], self.labels[rows], self.weights[rows])


class Calibrated(NamedTuple):
    """A head, for a model that has ``shifts`` added to its intercepts."""

    head: Classes | LabelSets
    shifts: Vector

    def probabilities(self, margins: Block) -> Block:
        is_unknown = np.zeros(len(margins), bool)
        return np.exp(self.head.log_probabilities(margins + self.shifts, is_unknown))

    def squared_error(self, evidence: Evidence) -> float:
        """Brier's score: the mean, over texts, of the squared errors of the outputs' chances."""
        outputs = slice(-self.head.n_outputs, None)

        def squares(rows: slice) -> Vector:
            probabilities = self.probabilities(evidence.margins[rows])[:, outputs]
            truth = evidence.labels[rows, outputs]
            return (probabilities * (probabilities - 2 * truth) + truth).sum(axis=1)

        by_text = np.concatenate(map_blocks(squares, *evidence.margins.shape))
        return float(np.average(by_text, weights=evidence.weights))

    def errors(self, evidence: Evidence) -> Vector:
        """Return the share of each text's copies that get a wrong class, or a wrong label."""
        outputs = evidence.margins + self.shifts
        if isinstance(self.head, LabelSets):
            return np.abs(self.head.decide(outputs) - evidence.labels).max(axis=1)
        codes = np.searchsorted(self.head.classes, self.head.decide(outputs))
        return 1 - evidence.labels[np.arange(len(codes)), codes]


def plain_classes(classes: Labels, shares: Vector) -> Classes:
    """Return a head for `calibrate` to start from."""
    return Classes(classes, shares, Calibration.untuned(1 if len(classes) == 2 else len(classes)))


def plain_label_sets(classes: Labels, shares: Vector, at_least_one: bool) -> LabelSets:
    """Return a head for `calibrate` to start from."""
    calibration, thresholds = Calibration.untuned(len(classes)), np.zeros(len(classes))
    return LabelSets(classes, shares, calibration, thresholds, at_least_one)


def calibrate(
    head: Classes | LabelSets, evidence: Evidence, class_weight: object = None
) -> Calibrated:
    """Return the head with the likeliest calibration and, for sets of labels, with thresholds.

    Classes share one curve, and their shifts go to the intercepts, so the highest margin stays the
    likeliest class. Their ``class_weight`` belongs in the evidence's weights, and is ignored here.
    For sets of labels it moves the thresholds, and does not belong in the weights.
    """
    margins, truth = evidence.margins, evidence.labels[:, -head.n_outputs :]
    counts = weights_as_counts(evidence.weights)
    if isinstance(head, Classes):
        spread = _CLASS_SHIFT_SPREAD + _SHIFT_PER_LOG_WEIGHT * _log_weight_spread(evidence)
        fit = fit_logistic if head.n_outputs == 1 else fit_softmax
        calibration, shifts = fit(margins, truth, counts, spread)
        size = len(counts) + head.n_outputs
        slopes = calibration.slopes * size / (size + _DOUBTED_TEXTS)
        calibration = dataclasses.replace(calibration, slopes=slopes)
        return Calibrated(dataclasses.replace(head, calibration=calibration), shifts)
    curves, shifts = fit_logistic(margins, truth, counts, _LABEL_SHIFT_SPREAD)
    head = dataclasses.replace(head, calibration=Calibration(curves.slopes, curves.slopes * shifts))
    thresholds = choose_thresholds(head, margins, truth, counts, class_weight)
    return Calibrated(dataclasses.replace(head, thresholds=thresholds), np.zeros(head.n_outputs))


def _log_weight_spread(evidence: Evidence) -> float:
    """The standard deviation, among classes, of the logarithm of their texts' mean weight."""
    totals = np.einsum("i,ik->k", evidence.weights, evidence.labels)
    seen = totals > 0
    logs = np.log(totals[seen] / evidence.labels.sum(axis=0)[seen])
    return float(logs.std()) if seen.any() else 0.0
