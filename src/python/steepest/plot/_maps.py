"""Plots of points and of words in the plane."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from steepest._base.parameters import check_integer, refusal
from steepest._base.types import Block, Indices
from steepest._validation.arrays import finite_array
from steepest.plot._annotations import annotate
from steepest.plot._axes import add_legend, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steepest.embedding import Word2Vec, WordVectors

_MOST_CLASSES = 20
# In square typographic points: the area that all dots share, and the most for one.
_TOTAL_AREA = 20_000
_MOST_AREA = 25
_MOST_PERPLEXITY = 30
_LEAST_NORM = 1e-30


def _shades(classes: Indices) -> Indices:
    """Return colours of "tab20", where each of ten strong ones is followed by a paler form."""
    is_pale, hue = np.divmod(classes, 10)
    return 2 * hue + is_pale


def _plane(source: ArrayLike | BaseEstimator) -> Block:
    points = finite_array("points", getattr(source, "embedding_", source))
    if points.ndim != 2 or points.shape[1] < 2:
        raise ValueError(f"points must have two columns or more, not shape {points.shape}.")
    return points[:, :2]


def scatter(
    points: ArrayLike | BaseEstimator, labels: ArrayLike | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw the first two columns of an array, or of a model's ``embedding_``, coloured by label.

    Up to 20 different labels get a legend. More must be numbers, and get a colour bar.

    Parameters
    ----------
    points : array-like of shape (n_samples, n_components), or a fitted model
        The coordinates, with two columns or more.
    labels : array-like of shape (n_samples,), optional
        The class or the number of each point, which gives its colour.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    points = _plane(points)
    x, y = points.T
    area = np.clip(_TOTAL_AREA / len(points), 1, _MOST_AREA)
    values = np.zeros(len(points)) if labels is None else np.asarray(labels)
    if values.shape != (len(points),):
        raise ValueError(f"labels has shape {values.shape}, for {len(points)} points.")
    numeric = values.dtype.kind in "iuf"
    names, classes = np.unique(values if numeric else values.astype(str), return_inverse=True)
    if len(names) > _MOST_CLASSES and not numeric:
        raise ValueError(f"labels has {len(names)} classes, and a legend takes {_MOST_CLASSES}.")
    ax = axes(ax, height=5.4)
    if len(names) > _MOST_CLASSES:
        dots = ax.scatter(x, y, area, values, linewidths=0)
        ax.figure.colorbar(dots, ax=ax)
    else:
        shades = _shades(classes)
        dots = ax.scatter(
            x, y, area, shades, cmap="tab20", vmin=0, vmax=_MOST_CLASSES - 1, linewidths=0
        )
        if labels is not None:
            marks = []
            for color in dots.to_rgba(_shades(np.arange(len(names)))):
                marks += ax.plot([], [], "o", color=color)
            add_legend(ax, marks, names.tolist(), outside=True)
    ax.set_aspect("equal", "datalim")
    return ax


def word_map(
    vectors: "WordVectors | Word2Vec",
    words: int | Iterable[str] = 50,
    *,
    method: str = "pca",
    ax: "Axes | None" = None,
) -> "Axes":
    """Write words on a map of their directions.

    Parameters
    ----------
    vectors : WordVectors or fitted Word2Vec
        Where the words' vectors come from.
    words : list of str, or int
        The words, or how many of the first to take.
    method : {"pca", "tsne"}
        How the vectors are reduced to two dimensions.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    from steepest.reduction import PCA, TSNE

    vectors = getattr(vectors, "vectors_", vectors)
    if isinstance(words, str) or not isinstance(words, Iterable):
        count = check_integer("words", words, 2)
        words = vectors.words[:count]
    words = list(words)
    if len(words) < 2:
        raise refusal("words", "two words or more", words)
    # A column of zeros gives even vectors of one dimension a plane.
    rows = np.pad(vectors[words], ((0, 0), (0, 1)))
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _LEAST_NORM)
    if method == "pca":
        points = PCA(2, random_state=0).fit_transform(rows)
    elif method == "tsne":
        perplexity = min(_MOST_PERPLEXITY, len(words) / 4)
        points = TSNE(perplexity=perplexity, random_state=0).fit_transform(rows)
    else:
        raise refusal("method", "'pca' or 'tsne'", method)
    ax = scatter(points, ax=ax)
    annotate(ax, words, points)
    return ax
