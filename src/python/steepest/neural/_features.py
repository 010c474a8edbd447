"""Wide features of tables and images, from units that learn to fill in hidden entries."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from steepest._backends.neural.memory import PARAMETERS
from steepest._base.fields import Fields, Part, require
from steepest._base.kinds import SHAPE, Numbers
from steepest._base.types import Block, Floats, Vector
from steepest.neural._layers import AvgPool2D, Conv2D, Flatten, ReLU, Shape
from steepest.neural._state import Progress, State

_TABLE_UNITS = 256
_FILTERS = 64
_PATCH_SIDE = 5
_PATCHES = 25_600
_CELLS = 7  # along each side of an image, about
_ENOUGH_PIXELS = 28  # along a side; a multiple of this is averaged down to it
_LEAST_SIDE = 8
_MOST_CHANNELS = 4
_LEAST_LIKENESS = 0.3  # the correlation of neighbouring pixels
_LEAST_FADING = 0.1  # of that correlation, over half an image
_QUIETEST_FILTER = 0.1  # a spread below this share of the usual one is not scaled up further
_PIXELS_WEIGHT = 0.3  # the length of the pixels' part of the features; the filters' part has 1
_JUDGED_ROWS = 500  # that tell whether the rows are images


@dataclass
class Units:
    """A layer of rectified units, on standardised columns."""

    centre: Vector
    scale: Vector
    weights: Block
    biases: Block

    _saved_fields: ClassVar[Fields] = {
        "centre": Numbers("columns"),
        "scale": Numbers("columns"),
        "weights": Numbers("columns", "units"),
        "biases": Numbers("units"),
    }


# Trains so many units to predict random entries of the rows from the others.
Trainer: TypeAlias = Callable[[Block, int], Units]


class TableFeatures(Units):
    """The standardised columns, and the units' responses to them.

    The columns stay, since the units may drop one that says nothing of the others.
    """

    whitening: ClassVar[float] = 0
    spread: ClassVar[float] = 1

    @classmethod
    def learnt(cls, rows: Block, sample: Block, train: Trainer) -> Self:
        """The responses are scaled to vary as much in all as the columns, over ``sample``."""
        features = cls(**vars(train(rows, _TABLE_UNITS)))
        variances = features.of(sample).var(axis=0, dtype=np.float64)
        of_columns, of_units = (part.sum() for part in np.split(variances, [rows.shape[1]]))
        if of_units > 0:
            gain = math.sqrt(of_columns / of_units)
            features.weights *= gain
            features.biases *= gain
        return features

    @property
    def n_inputs(self) -> int:
        return len(self.centre)

    @property
    def n_outputs(self) -> int:
        return len(self.centre) + len(self.biases)

    def of(self, rows: Block) -> Block:
        scaled = ((rows - self.centre) / self.scale).astype(self.weights.dtype)
        return np.hstack([scaled, np.maximum(scaled @ self.weights + self.biases, 0)])


@dataclass
class ImageFeatures:
    """The fourth roots of filters' mean responses in overlapping cells, and the pixels' roots.

    Pixels are measured from the background and the filters have no biases, so the features do not
    depend on an image's contrast.
    """

    shape: Shape
    background: Vector
    scale: Vector
    network: State

    whitening: ClassVar[float] = 0.25
    spread: ClassVar[float] = 0.5
    _saved_fields: ClassVar[Fields] = {
        "shape": SHAPE,
        "background": Numbers("channels"),
        "scale": Numbers("channels"),
        "network": Part(State),
    }

    @classmethod
    def learnt(
        cls,
        sample: Block,
        shape: Shape,
        train: Trainer,
        dtype: np.dtype[np.floating],
        generator: np.random.Generator,
    ) -> Self:
        images = _shrunk(sample, shape)
        border = np.hstack([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]])
        background = np.median(border, axis=(0, 1))
        images -= background
        scale = np.abs(images).max(axis=(0, 1, 2))
        scale[scale == 0] = 1
        images /= scale
        units = train(_patches(images, generator), _FILTERS)
        features = cls(shape, background, scale, _pooled_filters(images.shape[1:], dtype))
        filters = features.network.views(PARAMETERS)[0]
        filters[...] = (units.weights / units.scale[:, None]).reshape(filters.shape)
        # Filters of edges respond more faintly than those of brightness, and say as much.
        roots = features._roots(images.reshape(len(images), -1).astype(dtype))
        spreads = np.sqrt(roots.var(axis=0).reshape(-1, _FILTERS).mean(axis=0))
        if spreads.any():
            filters /= np.maximum(spreads, _QUIETEST_FILTER * spreads.mean()) ** 4
        return features

    @property
    def n_inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def n_outputs(self) -> int:
        return self.network.n_outputs + self.network.n_inputs

    def of(self, rows: Block) -> Block:
        images = (_shrunk(rows, self.shape) - self.background) / self.scale
        pixels = images.reshape(len(rows), -1).astype(self.network.dtype)
        responses = unit_rows(self._roots(pixels))
        shades = unit_rows(np.copysign(np.sqrt(np.abs(pixels)), pixels))
        return np.hstack([responses, _PIXELS_WEIGHT * shades])

    def _roots(self, pixels: Block) -> Block:
        return np.sqrt(np.sqrt(self.network.engine.predict(pixels)))

    def _check_fields(self) -> None:
        fits = len(self.shape) == 3 and self.shape[2] == len(self.scale)
        fits = fits and _shrunk_shape(self.shape) == self.network.input_shape
        require(fits, "the images' shape and the filters")


def unit_rows(rows: Block) -> Block:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return rows / np.where(lengths > 0, lengths, 1)[:, None]


def image_shape(sample: Block, shape: Shape) -> Shape | None:
    """Return (height, width, channels), if the rows are images. A flat one must be square."""
    sides = [side for side in shape if side > 1]
    guesses: list[Shape]
    if len(sides) == 1:
        guesses = [(math.isqrt(sides[0] // n), math.isqrt(sides[0] // n), n) for n in (1, 3)]
    else:
        guesses = [(*sides, 1)[:3]]
    for height, width, channels in guesses:
        fits = height * width * channels == sample.shape[1]
        if fits and min(height, width) >= _LEAST_SIDE and channels <= _MOST_CHANNELS:
            guess = height, width, channels
            if _neighbours_are_alike(_shrunk(sample[:_JUDGED_ROWS], guess)):
                return guess
    return None


def _neighbours_are_alike(images: Floats) -> bool:
    """In a curve that is folded into a square, the point below is further than half a row."""
    images -= images.mean(axis=0)
    if not images.any():
        return False
    images /= np.abs(images).max()
    half = images.shape[2] // 2
    beside = _correlation(images[:, :, 1:], images[:, :, :-1])
    below = _correlation(images[:, 1:], images[:, :-1])
    far = _correlation(images[:, :, half:], images[:, :, :-half])
    return min(beside, below) > max(_LEAST_LIKENESS, far + _LEAST_FADING)


def _correlation(first: Floats, second: Floats) -> float:
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second) / norms) if norms else 0.0


def _shrunk_shape(shape: Shape) -> Shape:
    return *(side // _shrinkage(side) for side in shape[:2]), shape[2]


def _shrinkage(side: int) -> int:
    return max(side // _ENOUGH_PIXELS, 1)


def _shrunk(rows: Block, shape: Shape) -> Floats:
    """Return new images of float64, in which each pixel is the mean of a block."""
    height, width, channels = _shrunk_shape(shape)
    down, across = _shrinkage(shape[0]), _shrinkage(shape[1])
    images = rows.reshape(-1, *shape)[:, : height * down, : width * across]
    blocks = images.reshape(-1, height, down, width, across, channels)
    return blocks.mean(axis=(2, 4), dtype=np.float64)


def _patches(images: Floats, generator: np.random.Generator) -> Block:
    """Return random patches as rows, in the order of a filter's weights."""
    margin = (_PATCH_SIDE // 2,) * 2
    padded = np.pad(images, ((0, 0), margin, margin, (0, 0)))
    windows = sliding_window_view(padded, (_PATCH_SIDE, _PATCH_SIDE, images.shape[3]), (1, 2, 3))
    places = tuple(generator.integers(side, size=_PATCHES) for side in images.shape[:3])
    return windows[places].reshape(_PATCHES, -1)


def _pooled_filters(shape: Shape, dtype: np.dtype[np.floating]) -> State:
    """Return the network that gives the mean responses, with weights of zero."""
    cell = round(shape[0] / _CELLS), round(shape[1] / _CELLS)
    filters = Conv2D(_FILTERS, _PATCH_SIDE, padding="same")
    layers = [filters, ReLU(), AvgPool2D(cell), AvgPool2D(2, stride=1), Flatten()]
    return State(layers, shape, dtype, Progress(0))
