"""Lets a network train on scaled X and y, while its weights describe the user's own.

Between calls, and during callbacks, the scaling is folded into the first and last layers with
weights. So prediction, `coefs_` and ONNX know nothing of it.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from steepest._base.types import Block, Floats, Mask, Matrix, Vector
from steepest.neural._columns import Band, Frame, Summary, glance, summarize
from steepest.neural._folds import Fold, Route, route_of
from steepest.neural._state import State

# Values that are spread over 0 to 1 are fit for inputs. A target's outliers count in its loss.
_INPUT_BAND = Band(0.22, 3, robust=True)
_IMAGE_BAND = Band(0.1, 3, robust=True)
_TARGET_BAND = Band(0.5, 2, robust=False)
# A few rows say little about their columns, and to rescale a trained network unsettles it. In
# both cases only a gross misfit counts.
_FEW_ROWS = 20
_FEW_ROWS_SLACK = 64
_SETTLED_ROWS = 200
_SETTLED_SLACK = 8
_FEW_SUSPECTS = 0.125  # a share of the columns that is worth clearing apart from the rest
_SURPRISE = 32  # a scaled value beyond this makes a settled scaling look at the batch
# Past these, float32 cannot hold the folded weights, or a column's variation beside its centre.
_LEAST_SINGLE_SCALE = 1e-18
_MOST_SINGLE_SCALE = 1e18
_SINGLE_OFFSET = 2**18


def _remeasured(summary: Summary, columns: Mask, X: Matrix, weights: Vector, band: Band) -> Summary:
    """Measure some columns on all the rows. A glance misjudges one whose large values are rare."""
    chosen = np.flatnonzero(columns)
    part = X.take(chosen, axis=1) if isinstance(X, np.ndarray) else X[:, chosen]
    found = summarize(part, weights, np.flatnonzero(weights), len(chosen), robust=band.robust)
    table = np.array(summary)
    table[:, chosen] = found
    return Summary(*table)._replace(weight=summary.weight)


def _read(views: list[Floats]) -> Vector:
    return np.concatenate([view.ravel() for view in views])


def _write(views: list[Floats], values: Vector) -> None:
    for view in views:
        view[...] = values[: view.size].reshape(view.shape)
        values = values[view.size :]


class Side(NamedTuple):
    """The scaling of X or of y, and the statistics of the rows that it was chosen for."""

    frame: Frame
    summary: Summary

    @classmethod
    def blank(cls, n_columns: int) -> Self:
        return cls(Frame.identity(n_columns), Summary(*np.zeros((4, n_columns))))

    @classmethod
    def of(cls, table: Block) -> Self:
        return cls(Frame(*table[:2]), Summary(*table[2:]))

    @property
    def table(self) -> Block:
        return np.array([*self.frame, *self.summary])

    def after(self, X: Matrix, weights: Vector, band: Band, may_shift: bool, whole: bool) -> "Side":
        """Take in more rows. ``whole`` says that they are all the data, not one batch of it."""
        frame = self.frame
        width = len(frame.scale)
        seen = round(self.summary.weight[0])
        rows = np.flatnonzero(weights)
        few = glance(weights)
        weights = weights * (len(rows) / weights.sum())
        if whole and seen and len(rows) >= _FEW_ROWS:
            return self._after_warm_start(X, weights, band, may_shift)
        if seen >= _SETTLED_ROWS:
            scaled = frame.apply(X if len(few) == X.shape[0] else X[few], np.float64)
            values = scaled if isinstance(scaled, np.ndarray) else scaled.data
            if max(values.max(initial=0), -values.min(initial=0)) <= _SURPRISE:
                return self
            slack = _SETTLED_SLACK
        else:
            slack = 1 if whole or seen + len(rows) >= _FEW_ROWS else _FEW_ROWS_SLACK
        summary = self.summary.merged(summarize(X, weights, few, width, robust=False))
        # A scale that came from a few rows was a guess.
        guessed = (frame.scale != 1) & (seen < _FEW_ROWS)
        if guessed.any():
            guessed &= ~np.isclose(summary.sizes(may_shift)[1], frame.scale, atol=0)
        suspects = guessed | frame.misfits(summary, band, slack, may_shift)
        if not seen and width == X.shape[1] and 0 < suspects.mean() <= _FEW_SUSPECTS:
            summary = _remeasured(summary, suspects, X, weights, band)
            suspects = frame.misfits(summary, band, slack, may_shift)
        if not suspects.any():
            return Side(frame, summary)
        found = summarize(X, weights, rows, width, robust=band.robust)
        if seen >= _SETTLED_ROWS and len(rows) < _FEW_ROWS:
            found = self._tempered(found)
        summary = self.summary.merged(found)
        misfits = guessed | frame.misfits(summary, band, slack, may_shift)
        return Side(frame.refitted(summary, misfits, may_shift), summary)

    def _after_warm_start(self, X: Matrix, weights: Vector, band: Band, may_shift: bool) -> "Side":
        """These rows are all that will be learnt, so earlier ones must not hide their scale."""
        frame = self.frame
        width = len(frame.scale)
        found = summarize(X, weights, glance(weights), width, robust=False)
        if not frame.misfits(found, band, _SETTLED_SLACK, may_shift).any():
            return self
        found = summarize(X, weights, np.flatnonzero(weights), width, robust=band.robust)
        misfits = frame.misfits(found, band, _SETTLED_SLACK, may_shift) & (found.spread > 0)
        summary = Summary(*np.where(misfits, found, self.summary))._replace(weight=found.weight)
        return Side(frame.refitted(found, misfits, may_shift), summary)

    def _tempered(self, found: Summary) -> Summary:
        """One stray row must not rescale a column. Many in turn still do."""
        sizes = self.summary.sizes(may_shift=True)[1]
        reach = np.where(sizes > 0, _SURPRISE * sizes, np.inf)
        mean = found.mean.clip(self.summary.mean - reach, self.summary.mean + reach)
        return found._replace(mean=mean, spread=np.minimum(found.spread, reach))


class Scaling:
    """The scaling of one network.

    ``kept`` has the scaled form of the weights that are folded. Folding rounds them, so training
    goes on from these, unless the user has changed the network since. If
    ``logarithmic``, the outputs are the logarithms of y's means.
    """

    def __init__(
        self, state: State, inputs: Side, targets: Side, kept: Vector | None, logarithmic: bool
    ) -> None:
        self._logarithmic = logarithmic
        self.state = state
        self.inputs = inputs
        self.targets = targets
        self.kept = kept
        stages = state.model.stages
        self._of_inputs = route_of(stages, len(inputs.frame.scale), of_input=True)
        self._of_targets = route_of(stages, len(targets.frame.scale), of_input=False)
        if logarithmic and not self._of_targets.may_shift:
            self._of_targets = Route()

    @classmethod
    def blank(cls, state: State, logarithmic: bool) -> Self:
        sides = Side.blank(state.input_shape[-1]), Side.blank(state.output_shape[-1])
        return cls(state, *sides, None, logarithmic)

    def observe(self, X: Matrix, numbers: Block | None, weights: Vector, *, whole: bool) -> None:
        """Adapt to some rows. The weights must be unfolded, and do not change."""
        if self._of_inputs.folds:
            band = _INPUT_BAND if len(self.state.input_shape) == 1 else _IMAGE_BAND
            self.inputs = self.inputs.after(X, weights, band, self._of_inputs.may_shift, whole)
        if self._of_targets.folds and numbers is not None:
            may_shift = self._of_targets.may_shift and not self._logarithmic
            self.targets = self.targets.after(numbers, weights, _TARGET_BAND, may_shift, whole)

    @property
    def needs_float64(self) -> bool:
        centres, scales = np.hstack([self.inputs.frame, self.targets.frame])
        in_range = scales.min() > _LEAST_SINGLE_SCALE and scales.max() < _MOST_SINGLE_SCALE
        return not in_range or bool((np.abs(centres) > _SINGLE_OFFSET * scales).any())

    def _folds(self) -> tuple[Sequence[Fold], Sequence[Fold]]:
        """Return what holds the scaling of X and of y, where there is any."""
        return (
            () if self.inputs.frame.is_identity else self._of_inputs.folds,
            () if self.targets.frame.is_identity else self._of_targets.folds,
        )

    def _views(self) -> list[Floats]:
        """Return the arrays that folding changes."""
        model = self.state.model
        folds = list(itertools.chain(*self._folds()))
        stages = {fold.stage.number: fold.stage for fold in folds}
        views = [view for stage in stages.values() for view in model.views(stage)]
        for fold in folds:
            if fold.is_input:
                views += model.statistics_of(fold.stage)
        return views

    @np.errstate(over="ignore", invalid="ignore")
    def _absorb(self, inputs: Frame, targets: Frame) -> None:
        if self._logarithmic:
            targets = Frame(np.log(targets.scale), np.ones_like(targets.scale))
        for folds, frame in zip(self._folds(), (inputs, targets), strict=True):
            for fold in folds:
                fold.absorb(self.state.model, frame)

    def fold(self) -> None:
        """Make the weights those of the user's X and y."""
        views = self._views()
        self.kept = _read(views) if views else None
        if views:
            self._absorb(self.inputs.frame, self.targets.frame)

    def unfold(self) -> None:
        """Make the weights those of the scaled X and y."""
        if self.kept is None:
            return
        views = self._views()
        current = _read(views)
        _write(views, self.kept)
        self._absorb(self.inputs.frame, self.targets.frame)
        if np.array_equal(_read(views), current):
            _write(views, self.kept)
        else:
            _write(views, current)
            frames = self.inputs.frame, self.targets.frame
            self._absorb(*(Frame(-centre / scale, 1 / scale) for centre, scale in frames))

    @contextmanager
    def folded(self) -> Iterator[None]:
        self.fold()
        yield
        self.unfold()
