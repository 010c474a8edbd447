"""What passes between the estimators and the trainers.

An estimator checks its parameters into `Settings`, and its input into a `Batch`. It calls one of

- ``train_scores.train_scores(settings, batch)``, whose targets are scores;
- ``train_labels.train_labels(settings, batch)``, whose targets are `ClassCodes` or `LabelMatrix`;
- ``train_stream.train_stream(settings, limits, batches)``, for any of these targets;

through `blend`, which adds an encoder's vectors. The trainer returns `Trained`. `assembly` prunes
and narrows that into the predictor, so a trainer's weights are plain floats.

A text is a string, or a tuple of strings if the user gave several columns. A trainer passes
``reading.items(texts)`` and ``reading.analyzer`` to the kernels, and returns the reading that it
used: that of the settings, or ``settings.reading.changed(...)`` if it adds or drops kinds of term.
"""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from steepest._base.types import AnyArray, Block, Csr, Indices, Labels, Vector
from steepest._predictor import Dense, Index, Reading
from steepest._predictor.heads import Head
from steepest._predictor.reading import Review


class Settings(NamedTuple):
    reading: Reading  # of a review unit, with stems; and characters only if the user asked for them
    characters: bool | None  # whether character n-grams are terms too; None leaves it to the data
    alpha: float | None  # in the units of the weights; None asks for a search
    class_weight: str | Mapping[object, float] | None  # for `class_factors`, which checks the dict
    encoder: object  # as the user gave it; only `blend` reads it
    key: int
    verbose: bool


class StreamLimits(NamedTuple):
    n_features: int
    max_iter: int
    spool_folder: str | os.PathLike[str] | None


class ClassCodes(NamedTuple):
    """One class for each text."""

    classes: Labels  # sorted; in a stream, only those of this batch, which may be one
    codes: Indices


class LabelMatrix(NamedTuple):
    """Any number of labels for each text."""

    classes: Labels  # the name of each column; the same in every batch of a stream
    matrix: Csr  # boolean, with sorted indices and no stored zero


Targets: TypeAlias = Vector | ClassCodes | LabelMatrix


class Batch(NamedTuple):
    """One or more checked rows. A stream's batches are bounded, and have one kind of targets."""

    texts: list[Review]
    targets: Targets  # scores are finite float64
    weights: Vector  # finite, and at least 0; some are positive, unless the batch is of a stream


class Features(NamedTuple):
    """A text is the set of its columns, each times its emphasis, scaled to unit length."""

    reading: Reading
    columns: Index
    emphasis: Vector  # of each column; 0 for one that is to be ignored, as no training text has it
    shares: Vector  # of the training texts that hold each term of the index's vocabulary


class HeldOut(NamedTuple):
    """What the search found. A field that is not None becomes the attribute that is named."""

    alphas: Vector | None = None  # alphas_
    errors: Vector | None = None  # cv_errors_: the mean squared error, or the share of wrong labels
    predictions: AnyArray | None = None  # cv_predictions_, in the form that predict gives
    targets: AnyArray | None = None  # cv_targets_, where the predictions are of a sample
    groups: Indices | None = None  # _cv_groups: each prediction's distinct text, or -1 for a stray
    # _cv_losses: for each distinct text of the search, the mean loss of its copies. That is a
    # wrong label, or the squared error over the squared range of the scores.
    losses: Vector | None = None
    variance: float | None = None  # _cv_variance: the mean loss of predicting the mean score
    # Not saved, and for `blend`: the outputs for each row of the batch, or NaN if it took no part.
    outputs: Block | None = None


class Trained(NamedTuple):
    """The outputs for a text's features x are ``x @ weights + intercepts``.

    The head says what they mean, and how many there are.
    """

    features: Features
    weights: Block  # a row for each column of the index, and a column for each output
    intercepts: Vector
    head: Head
    alpha: float  # alpha_
    held_out: HeldOut | None  # None if there was no search
    dense: Dense | None = None  # what an encoder adds to the outputs


class Tuning(NamedTuple):
    """What a trainer knows before its last fit, which a sample of more texts does not need."""

    alpha: float
    held_out: HeldOut | None
    reading: Reading
    fit: Callable[[], Trained]  # to be called at most once
