"""A stream of classes, or of sets of labels, which become known as they come."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from steepest._backends.sparse import Products
from steepest._base.types import AnyArray, Block, Csr, Indices, Labels, Vector
from steepest._predictor import Classes, LabelSets
from steepest._validation.labels import class_factors, find_classes
from steepest.linear._losses.base import Loss
from steepest.linear._losses.margin import SquaredHinge
from steepest.linear._solvers.dual.targets import Targets as EngineTargets
from steepest.linear._solvers.dual.targets import one_against_rest
from steepest.text._reviews.calibration import Evidence, calibrate, plain_classes, plain_label_sets
from steepest.text._reviews.contract import (
    Batch,
    ClassCodes,
    HeldOut,
    LabelMatrix,
    Settings,
    Targets,
    Trained,
    Tuning,
)
from steepest.text._reviews.copies import HEAVIEST, typical_weight
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.emphasis import squared_label_emphasis
from steepest.text._reviews.examples import one_hot
from steepest.text._reviews.stream.rows import Rows
from steepest.text._reviews.stream.task import Fit
from steepest.text._reviews.train_labels import tune_labels

MAX_LABELS = 1000
# Copies that disagree take about as many passes as their cost to settle between their labels.
_MOST_CONTESTED_COST = 4
_NEVER = -1000  # the margin of a label that no text of any weight has


def _check_count(n_labels: int) -> None:
    if n_labels > MAX_LABELS:
        raise ValueError(
            f"y has more than {MAX_LABELS:,} different labels, which is the limit when streaming."
        )


class _LabelTask:
    """What classes and sets of labels share."""

    loss: Loss = SquaredHinge()

    def __init__(self, class_weight: object) -> None:
        self._class_weight = class_weight

    @property
    def _head(self) -> Classes | LabelSets:
        """The head before any calibration."""
        raise NotImplementedError

    def strata(self, targets: AnyArray) -> Csr:
        """Return a column for each label."""
        raise NotImplementedError

    def _factors(self, rows: Rows) -> Vector:
        """Return what the weight of each row is multiplied by."""
        raise NotImplementedError

    @property
    def n_outputs(self) -> int:
        return self._head.n_outputs

    def screen(self, settings: Settings, sample: Rows) -> None:
        """The weights of the classes alone say which rows are usable."""

    def usable(self, rows: Rows) -> Rows:
        return rows.take(self._factors(rows) > 0)

    def serves(self, trained: Trained) -> bool:
        return True

    def _label_shares(self, rows: Rows) -> Csr:
        """Return a row for each distinct text, with the share of its copies that has each label."""
        texts, weights = rows.text_numbers(), rows.weights * self._factors(rows)
        shares = weights / np.bincount(texts, weights)[texts]
        by_text = sp.csr_array((shares, (texts, np.arange(len(texts)))))
        return sp.csr_array(by_text @ self.strata(rows.targets))

    def squared_emphasis(self, corpus: Corpus, rows: Rows, presence: Products) -> Vector:
        labels, term_sums = self._label_shares(rows), presence.multiply_transposed
        return squared_label_emphasis(corpus, labels, corpus.evidence, term_sums)

    def mean_targets(self, stream: Iterable[Rows]) -> Vector:
        return 2 * self._shares - 1

    @property
    def _shares(self) -> Vector:
        assert self._head.shares is not None
        return self._head.shares[-self.n_outputs :]

    def examples(self, rows: Rows, alpha: float) -> tuple[Rows, EngineTargets, Vector]:
        texts, costs = rows.text_numbers(), rows.weights / alpha * self._factors(rows)
        is_contested = np.bincount(texts) > 1
        excess = np.maximum(is_contested * np.bincount(texts, costs) / _MOST_CONTESTED_COST, 1)
        labels = self.strata(rows.targets)[:, -self.n_outputs :]
        # The engine's penalty is half of the squared length.
        return rows, one_against_rest(labels, self.n_outputs), costs / excess[texts] / 2

    def finish(self, fit: Fit, held_out: Rows, outputs: Block) -> Trained:
        evidence = self._evidence(held_out, outputs)
        calibrated = calibrate(self._head, evidence, self._class_weight)
        intercepts = np.where(self._shares > 0, fit.intercepts + calibrated.shifts, _NEVER)
        # Each half is judged with the shifts and thresholds of the other.
        losses, is_odd = np.empty(len(outputs)), np.arange(len(outputs)) % 2 == 1
        for own in (is_odd, ~is_odd):
            other = calibrate(self._head, evidence.some(~own), self._class_weight)
            losses[own] = other.errors(evidence.some(own))
        margins = (outputs + calibrated.shifts)[held_out.text_numbers()]
        found = HeldOut(losses=losses, outputs=margins)
        return Trained(fit.features, fit.weights, intercepts, calibrated.head, fit.alpha, found)

    def _evidence(self, held_out: Rows, margins: Block) -> Evidence:
        if not len(margins):
            return Evidence(margins, np.zeros((0, len(self._head.classes))), np.zeros(0))
        texts, weights = held_out.text_numbers(), held_out.text_weights()
        # A few heavy texts would decide by chance.
        excess = np.maximum(weights / (HEAVIEST * typical_weight(weights)), 1)
        weights = np.bincount(texts, held_out.weights * self._factors(held_out)) / excess
        return Evidence(margins, self._label_shares(held_out).toarray(), weights)


class ClassTask(_LabelTask):
    """A class is stored as its number in the order of arrival."""

    def __init__(self, class_weight: object) -> None:
        super().__init__(class_weight)
        self._numbers: dict[object, int] = {}
        self._totals = np.zeros(MAX_LABELS)

    def store(self, targets: Targets, weights: Vector, first_row: int) -> AnyArray:
        if not isinstance(targets, ClassCodes):
            raise ValueError("y is a matrix in one batch, and a vector of labels in another.")
        stored = self._number(targets.classes.tolist())[targets.codes]
        self._totals += np.bincount(stored, weights, MAX_LABELS)
        return stored

    def merge(self, other: Self) -> None:
        numbers = self._number(other._numbers)
        self._totals[numbers] += other._totals[: len(numbers)]

    def _number(self, labels: Iterable[object]) -> AnyArray:
        numbers = [self._numbers.setdefault(label, len(self._numbers)) for label in labels]
        _check_count(len(self._numbers))
        return np.array(numbers, np.int16)

    @cached_property
    def _arrived(self) -> ClassCodes:
        """The classes, and the place among them of each stored number."""
        are_strings = {isinstance(label, str) for label in self._numbers}
        if len(are_strings) > 1:
            raise ValueError("y has strings in some batches, and other labels in others.")
        labels = np.array(list(self._numbers), object if are_strings.pop() else None)
        classes = find_classes(labels)
        return ClassCodes(classes, np.searchsorted(classes, labels))

    @cached_property
    def _class_factors(self) -> Vector:
        classes, codes = self._arrived
        return class_factors(self._class_weight, classes, codes, self._totals[: len(codes)])

    @cached_property
    def _head(self) -> Classes:
        classes, codes = self._arrived
        totals = np.bincount(codes, self._totals[: len(codes)]) * (self._class_factors > 0)
        if np.count_nonzero(totals) < 2:
            raise ValueError(
                "sample_weight and class_weight must leave weight to two classes or more."
            )
        return plain_classes(classes, totals / totals.sum())

    def groups(self, targets: AnyArray) -> Indices:
        return self._arrived.codes[targets]

    def strata(self, targets: AnyArray) -> Csr:
        return one_hot(self.groups(targets), len(self._numbers))

    def _factors(self, rows: Rows) -> Vector:
        return self._class_factors[self.groups(rows.targets)]

    def tune_sample(self, settings: Settings, sample: Rows) -> Tuning:
        # "balanced" goes by the totals of the whole stream.
        factors = dict(zip(self._head.classes.tolist(), self._class_factors.tolist(), strict=True))
        settings, sample = settings._replace(class_weight=factors), self.usable(sample)
        targets = ClassCodes(self._head.classes, self.groups(sample.targets))
        return tune_labels(settings, Batch(sample.texts.tolist(), targets, sample.weights))

    def as_given(self, targets: AnyArray) -> AnyArray:
        return self._head.classes[self.groups(targets)]


class LabelSetTask(_LabelTask):
    """A set is stored as a bit for each label."""

    def __init__(self, class_weight: object, classes: Labels) -> None:
        super().__init__(class_weight)
        _check_count(len(classes))
        self._classes = classes
        self._totals = np.zeros(len(classes))
        self._total_weight = 0.0
        self._at_least_one = True

    def store(self, targets: Targets, weights: Vector, first_row: int) -> AnyArray:
        if not (
            isinstance(targets, LabelMatrix) and np.array_equal(targets.classes, self._classes)
        ):
            raise ValueError("y must be a matrix with the same columns in every batch.")
        matrix = targets.matrix
        self._totals += weights @ matrix
        self._total_weight += float(weights.sum())
        self._at_least_one &= bool(np.diff(matrix.indptr)[weights > 0].all())
        return np.packbits(matrix.toarray(), axis=1)

    def merge(self, other: Self) -> None:
        self._totals += other._totals
        self._total_weight += other._total_weight
        self._at_least_one &= other._at_least_one

    @cached_property
    def _head(self) -> LabelSets:
        if not self._totals.any():
            raise ValueError("y gives no label to any text that has weight.")
        shares = np.minimum(self._totals / self._total_weight, 1)
        return plain_label_sets(self._classes, shares, self._at_least_one)

    def groups(self, targets: AnyArray) -> Indices:
        whole_rows = np.ascontiguousarray(targets).view(f"V{targets.shape[1]}")[:, 0]
        return np.unique(whole_rows, return_inverse=True)[1]

    def strata(self, targets: AnyArray) -> Csr:
        return sp.csr_array(np.unpackbits(targets, axis=1, count=len(self._classes)).view(bool))

    def _factors(self, rows: Rows) -> Vector:
        return np.ones(len(rows.weights))

    def tune_sample(self, settings: Settings, sample: Rows) -> Tuning:
        targets = LabelMatrix(self._classes, self.strata(sample.targets))
        return tune_labels(settings, Batch(sample.texts.tolist(), targets, sample.weights))

    def as_given(self, targets: AnyArray) -> AnyArray:
        return np.unpackbits(targets, axis=1, count=len(self._classes))
