"""Trains a model on any amount of text, in bounded memory.

The rows are sorted on disk by a hash of their words, so neither their order nor their copies
matter. The trainer that works in memory then searches on a sample. If that was not the whole
stream, it gives only the penalty, and the weights come from dual coordinate descent on every text.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from steepest._base.monitor import Monitor
from steepest._base.types import Vector
from steepest._predictor import Reading
from steepest.text._reviews.contract import (
    Batch,
    ClassCodes,
    HeldOut,
    LabelMatrix,
    Settings,
    StreamLimits,
    Targets,
    Trained,
)
from steepest.text._reviews.copies import typical_weight
from steepest.text._reviews.stream.labels import ClassTask, LabelSetTask
from steepest.text._reviews.stream.learner import Learner
from steepest.text._reviews.stream.row_files import RowSpool
from steepest.text._reviews.stream.rows import Rows, hash_texts, rebatch
from steepest.text._reviews.stream.sample import (
    Representatives,
    Scanning,
    Stream,
    scan_sample,
    search_sample,
)
from steepest.text._reviews.stream.scores import ScoreTask
from steepest.text._reviews.stream.sorting import sort_by_hash
from steepest.text._reviews.stream.spool import Folder, Tape
from steepest.text._reviews.stream.task import Task

_SPOOLED_SIZE = 1 << 19  # characters
_SPOOLED_AT_ONCE = 16  # parts
# The floor of alpha, in typical weights, grows with the number of texts up to a limit.
_LEAST_ALPHA_PER_TEXT, _HIGHEST_FLOOR = 5e-6, 1.0


class Searched(NamedTuple):
    """What a sample tells of a longer stream."""

    alpha: float
    reading: Reading
    alphas: Vector | None
    errors: Vector | None

    def reported_in(self, trained: Trained) -> Trained:
        found = (trained.held_out or HeldOut())._replace(alphas=self.alphas, errors=self.errors)
        return trained._replace(held_out=found)


def train_stream(settings: Settings, limits: StreamLimits, batches: Iterable[Batch]) -> Trained:
    """Read the batches once. There is at least one."""
    batches = iter(batches)
    first = next(batches)
    task = task_for(first.targets, settings)
    parts = _read(settings, task, itertools.chain([first], batches))
    with Tape(limits.spool_folder) as tape:
        spool = RowSpool(tape)
        stream = _sort(task, parts, spool, limits.spool_folder, settings.verbose)
        sample, scanning = scan_sample(settings, stream, task.n_outputs)
        sample = search_sample(sample, scanning, task.n_outputs)
        screen(settings, task, sample, scanning)
        found = search(settings, task, sample, scanning, stream.n_texts, limits.n_features)
        if isinstance(found, Trained):
            return found
        del sample
        scanning = scanning._replace(reading=found.reading)
        means = task.mean_targets(spool.without_texts())
        learner = Learner(settings, limits, task, stream, scanning, found.alpha, means)
        trained = with_predictions(learner.learn(), task, learner.held_out, settings.key)
    return found.reported_in(trained)


def screen(settings: Settings, task: Task, sample: Rows, scanning: Scanning) -> None:
    """Let the task decide which rows are usable."""
    task.screen(_for_sample(settings, scanning.reading), sample)


def search(
    settings: Settings, task: Task, sample: Rows, scanning: Scanning, n_texts: int, n_features: int
) -> Trained | Searched:
    """Search on the sample in memory. If it has all ``n_texts`` of the stream, fit it too."""
    tuning = task.tune_sample(_for_sample(settings, scanning.reading), sample)
    if len(sample.firsts()) == n_texts:
        trained = tuning.fit()
        if task.serves(trained) and np.count_nonzero(trained.features.emphasis) <= n_features:
            return with_predictions(trained, task, task.usable(sample), settings.key)
    alpha = settings.alpha or _affordable(tuning.alpha, task, sample, n_texts)
    found = tuning.held_out or HeldOut()
    return Searched(alpha, tuning.reading, found.alphas, found.errors)


def _for_sample(settings: Settings, reading: Reading) -> Settings:
    """The trainer may drop characters, but not add them: the sample was cut to fit without."""
    characters = settings.characters if reading.analyzer.characters == "all" else False
    # A trainer keeps its held-out outputs if it is told of an encoder, which it does not use.
    return settings._replace(reading=reading, characters=characters, encoder=True)


def _affordable(alpha: float, task: Task, sample: Rows, n_texts: int) -> float:
    """Raise the sample's alpha, if so many texts would not settle under it in a few passes."""
    _, _, costs = task.examples(task.usable(sample), alpha)
    least = min(_LEAST_ALPHA_PER_TEXT * n_texts, _HIGHEST_FLOOR)
    return alpha * max(least * typical_weight(costs), 1)


def task_for(targets: Targets, settings: Settings) -> Task:
    if isinstance(targets, LabelMatrix):
        return LabelSetTask(settings.class_weight, targets.classes)
    return ClassTask(settings.class_weight) if isinstance(targets, ClassCodes) else ScoreTask()


def _read(settings: Settings, task: Task, batches: Iterable[Batch]) -> Iterator[Rows]:
    """Yield the rows that have weight."""
    n_rows, total_weight = 0, 0.0
    with Monitor(settings.verbose, "reading", "texts") as monitor:
        for texts, targets, weights in batches:
            with np.errstate(over="ignore"):
                total_weight += float(weights.sum())
            if math.isinf(total_weight):
                raise ValueError("sample_weight sums to more than a float holds. Scale it down.")
            stored = task.store(targets, weights, n_rows)
            hashes = hash_texts(settings.reading, texts, settings.key)
            yield Rows.of(texts, hashes, stored, weights).take(weights > 0)
            n_rows += len(texts)
            monitor.advance(len(texts))
    if total_weight == 0:
        raise ValueError("sample_weight is zero in every row. At least one must be positive.")


def _sort(
    task: Task, parts: Iterable[Rows], spool: RowSpool, folder: Folder, verbose: bool
) -> Stream:
    representatives = Representatives()
    with Monitor(verbose, "sorting", "texts") as monitor:
        parts = rebatch(sort_by_hash(parts, task.groups, folder), _SPOOLED_SIZE)
        while block := list(itertools.islice(parts, _SPOOLED_AT_ONCE)):
            rows = Rows.stacked(block)
            spool.append(rows, [len(part.texts) for part in block])
            representatives.add(rows, task.strata(rows.targets))
            monitor.advance(len(rows.firsts()))
    return Stream(spool, representatives.rows(), monitor.count)


def with_predictions(trained: Trained, task: Task, rows: Rows, key: int) -> Trained:
    """Report each held-out text once, with the target of one of its copies, drawn by weight."""
    found = trained.held_out
    if found is None or found.outputs is None:
        return trained
    with np.errstate(over="ignore"):
        waits = np.random.default_rng(key).exponential(size=len(rows.weights)) / rows.weights
    drawn = np.lexsort((waits, rows.text_numbers()))[rows.firsts()]
    drawn = drawn[~np.isnan(found.outputs[drawn, 0])]
    predictions = trained.head.decide(found.outputs[drawn])
    targets = task.as_given(rows.targets[drawn])
    found = found._replace(predictions=predictions, targets=targets, groups=None, outputs=None)
    return trained._replace(held_out=found)
