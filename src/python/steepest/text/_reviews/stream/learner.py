"""Learns from a whole stream, once a sample has given the penalty.

The stream's last texts are held out until they have judged and calibrated the model.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from steepest._backends.text import Terms
from steepest._base.monitor import Monitor
from steepest._base.types import Indices, Vector
from steepest._predictor.reading import Review
from steepest.text._reviews.contract import Features, Settings, StreamLimits, Trained
from steepest.text._reviews.stream.descent import Descent, Examples
from steepest.text._reviews.stream.rows import ROW_SIZE, Rows, rebatch
from steepest.text._reviews.stream.sample import Scanning, Stream, draw_sample, last_texts
from steepest.text._reviews.stream.task import Fit, Task
from steepest.text._reviews.stream.terms import (
    choose_terms,
    count_stream,
    learn_features,
)

# These bound the memory. A size is in characters, and an entry is a term in a text.
_MAX_WEIGHTS = 1 << 26  # terms times outputs
_OUTPUTS_AT_ONCE = 1 << 22  # texts times outputs
_BATCH_SIZE, _BATCH_ENTRIES = 1 << 23, 1 << 22
_EMPHASIS_TEXTS, _EMPHASIS_SIZE, _EMPHASIS_ENTRIES = 300_000, 1 << 26, 1 << 24
_HELD_OUT_TEXTS, _HELD_OUT_SIZE, _HELD_OUT_ENTRIES = 10_000, 1 << 24, 1 << 22
_HELD_OUT_SHARE = 0.2
# The descent ends when a pass gains this small a share of what the first did. Which of many
# outputs is the highest settles later than one output does.
_SETTLED, _SETTLED_AMONG_MANY = 0.01, 0.003
# Beyond these costs, a text's part in the fit is none, or its output is its target.
COSTS = (1e-100, 1e6)

Selection: TypeAlias = Callable[[Rows], Rows]


def hold_out(task: Task, stream: Stream, scanning: Scanning) -> Rows:
    most_texts = min(_HELD_OUT_TEXTS, _OUTPUTS_AT_ONCE // task.n_outputs)
    most_texts = min(most_texts, int(_HELD_OUT_SHARE * stream.n_texts))
    most_size = scanning.size_of(_HELD_OUT_ENTRIES, _HELD_OUT_SIZE)
    return task.usable(last_texts(stream.spool, most_texts, most_size))


def training_rows(task: Task, held_out: Rows, rows: Rows) -> Rows:
    rows = task.usable(rows)
    if len(held_out.hashes):
        return rows.take(rows.hashes < held_out.hashes.min())
    return rows


def sample_features(
    task: Task, stream: Stream, scanning: Scanning, terms: Terms, shares: Vector, select: Selection
) -> tuple[Features, bool]:
    """Return the features, and whether the stream is so short that all of it taught them."""
    most_size = scanning.size_of(_EMPHASIS_ENTRIES, _EMPHASIS_SIZE)
    parts = map(select, stream.spool)
    sample = draw_sample(select(stream.representatives), parts, _EMPHASIS_TEXTS, most_size)
    features = learn_features(task, scanning.reading, terms, shares, sample)
    return features, next(parts, None) is None


def _find(features: Features, texts: list[Review]) -> tuple[Indices, Indices]:
    return features.columns.find(features.reading.analyzer, features.reading.items(texts))


class Learner:
    def __init__(
        self,
        settings: Settings,
        limits: StreamLimits,
        task: Task,
        stream: Stream,
        scanning: Scanning,
        alpha: float,
        mean_targets: Vector,
    ) -> None:
        self._settings = settings
        self._limits = limits
        self._task = task
        self._stream = stream
        self._scanning = scanning
        self._alpha = alpha
        self._mean_targets = mean_targets
        most_terms = min(limits.n_features, _MAX_WEIGHTS // task.n_outputs)
        with self._monitor("counting terms") as monitor:
            counts = count_stream(scanning.reading, stream.spool, most_terms, monitor)
        self._terms = choose_terms(scanning.reading, counts, stream.representatives, most_terms)
        self.held_out = hold_out(task, stream, scanning)

    def learn(self) -> Trained:
        max_iter = self._limits.max_iter
        features, is_short = self._features(self._training)
        with self._descent(features) as descent:
            self._descend(descent, features, self._training, max_iter - 1)
            outputs = descent.outputs(*_find(features, self.held_out.distinct_texts()))
            if not is_short:
                self._add(descent, features, [self.held_out], Monitor())
            if not is_short and max_iter > 1:
                with self._monitor("learning, last pass") as monitor:
                    descent.sweep(monitor)
        if is_short:
            # The held-out texts have a say in the emphasis too, so the descent starts afresh.
            del descent
            features, _ = self._features(self._task.usable)
            with self._descent(features) as descent:
                self._descend(descent, features, self._task.usable, max_iter)
        fit = Fit(features, descent.take_weights(), descent.intercepts, self._alpha)
        return self._task.finish(fit, self.held_out, outputs)

    def _monitor(self, task: str) -> Monitor:
        return Monitor(self._settings.verbose, task, "texts", total=self._stream.n_texts)

    def _training(self, rows: Rows) -> Rows:
        return training_rows(self._task, self.held_out, rows)

    def _features(self, select: Selection) -> tuple[Features, bool]:
        return sample_features(self._task, self._stream, self._scanning, *self._terms, select)

    def _descent(self, features: Features) -> Descent:
        folder, key = self._limits.spool_folder, self._settings.key
        return Descent(features, self._mean_targets.copy(), self._task.loss, folder, key)

    def _descend(
        self, descent: Descent, features: Features, select: Selection, most_passes: int
    ) -> None:
        with self._monitor("learning, pass 1") as monitor:
            first_gain = self._add(descent, features, map(select, self._stream.spool), monitor)
        settled = _SETTLED_AMONG_MANY if self._task.n_outputs > 1 else _SETTLED
        for number in range(2, most_passes + 1):
            with self._monitor(f"learning, pass {number}") as monitor:
                if descent.sweep(monitor) <= settled * first_gain:
                    break

    def _add(
        self, descent: Descent, features: Features, parts: Iterable[Rows], monitor: Monitor
    ) -> float:
        """Give the descent more rows, and return the gain of its first steps on them."""
        size = self._scanning.size_of(_BATCH_ENTRIES, _BATCH_SIZE)
        # A row has a dual for each output.
        row_size = max(ROW_SIZE, size * self._task.n_outputs // _OUTPUTS_AT_ONCE)

        def read(batch: Rows) -> Examples:
            rows, targets, costs = self._task.examples(batch, self._alpha)
            indptr, columns = _find(features, rows.texts.tolist())
            monitor.advance(len(batch.firsts()))
            return Examples(indptr, columns, targets, costs.clip(*COSTS))

        return descent.add(map(read, rebatch(parts, size, row_size)))
