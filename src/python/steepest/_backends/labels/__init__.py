"""Kernels that weigh terms by their labels, and calibrate margins. Blocks are C-contiguous."""

from typing import Protocol

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sparse import offsets_of
from steepest._base.types import Block, Csr, Indices, Vector, contiguous


class Kernels(Protocol):
    def label_gains(
        self,
        indptr: Indices,
        indices: Indices,
        n_terms: int,
        label_starts: Indices,
        texts: Indices,
        weights: Vector,
        priors: Vector,
        /,
    ) -> Vector: ...

    def logistic_curve_loss(
        self, margins: Block, truth: Block, counts: Vector, shifts: Vector, slopes: Vector, /
    ) -> Vector: ...

    def softmax_curve_loss(
        self,
        margins: Block,
        truth: Block,
        counts: Vector,
        shifts: Vector,
        slope: float,
        bend: float,
        /,
    ) -> Vector: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("labels")


def label_gains(presence: Csr, by_label: Csr, priors: Vector) -> Vector:
    terms = offsets_of(presence), presence.indices, presence.shape[1]
    texts = offsets_of(by_label), contiguous(by_label.indices, np.int64), by_label.data
    return _dispatcher.active().label_gains(*terms, *texts, priors)


def logistic_curve_loss(
    margins: Block, truth: Block, counts: Vector, shifts: Vector, slopes: Vector
) -> Vector:
    return _dispatcher.active().logistic_curve_loss(margins, truth, counts, shifts, slopes)


def softmax_curve_loss(
    margins: Block, truth: Block, counts: Vector, shifts: Vector, slope: float, bend: float
) -> Vector:
    return _dispatcher.active().softmax_curve_loss(margins, truth, counts, shifts, slope, bend)
