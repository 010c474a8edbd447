"""Plots of generated data."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.parameters import check_integer
from steepest._base.types import Floats
from steepest._validation.arrays import finite_array
from steepest.plot._axes import WIDTH, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_IMAGES = 10_000
_MAX_ASPECT = 3  # the figure's height over its width


@runtime_checkable
class Sampler(Protocol):
    """An estimator that draws samples. A table has a ``sample`` too, but no parameters."""

    def get_params(self) -> dict[str, object]: ...

    def sample(self, n: int, /) -> ArrayLike: ...


def _as_images(data: Floats, shape: Sequence[int] | None) -> Floats:
    """Return an array of shape (n_images, height, width, channels)."""
    size = data[0].size
    if shape is None:
        side = math.isqrt(size)
        shape = data.shape[1:] if data.ndim > 2 else (side, side)
    height, width, channels = (*shape, 1, 1)[:3]
    if height * width * channels != size or channels not in (1, 3):
        raise ValueError(f"Samples of shape {data.shape[1:]} are no images of shape {shape}.")
    return data.reshape(-1, height, width, channels)


def _tiled(images: Floats, n_columns: int) -> Floats:
    """Frame each image, and join them into one."""
    n_blanks = -len(images) % n_columns
    framed = np.pad(images, ((0, n_blanks), (1, 1), (1, 1), (0, 0)))
    rows = np.split(framed, len(framed) // n_columns)
    return np.vstack([np.hstack(list(row)) for row in rows])


def samples(
    source: Sampler | Floats | Sequence[ArrayLike],
    n: int = 64,
    *,
    shape: Sequence[int] | None = None,
    n_columns: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a grid of images: n samples of a model, or the first n of an array.

    Parameters
    ----------
    source : fitted model with ``sample``, or array-like
        A model to draw images from, or the images themselves.
    n : int
        How many images to show.
    shape : tuple of int, optional
        The height, the width and any channels of an image: one, or three for colour. By default,
        flat rows are squares.
    n_columns : int, optional
        By default the grid is about square.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    n = check_integer("n", n, 1, _MAX_IMAGES)
    data = source.sample(n) if isinstance(source, Sampler) else source[:n]
    images = _as_images(finite_array("source", data), shape)
    if n_columns is None:
        n_columns = math.ceil(math.sqrt(len(images)))
    shades = (images - images.min()) / (np.ptp(images) or 1)
    grid = _tiled(shades, check_integer("n_columns", n_columns))
    height, width, channels = grid.shape
    ax = axes(ax, height=WIDTH * min(height / width, _MAX_ASPECT))
    ax.imshow(grid if channels == 3 else grid[..., 0], cmap="gray_r", vmin=0, vmax=1)
    ax.set_axis_off()
    return ax
