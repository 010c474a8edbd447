"""Plots of terms."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from steepest._base.parameters import check_integer, refusal
from steepest.plot._axes import axes, fonts_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In inches.
_BAR_HEIGHT = 0.2
_MAX_HEIGHT = 40
_MOST_BARS = 195


def _draw_bars(
    ax: "Axes | None", names: list[str], lengths: ArrayLike, colors: list[str] | None = None
) -> "Axes":
    ax = axes(ax, height=min(1 + _BAR_HEIGHT * len(names), _MAX_HEIGHT))
    places = range(len(names))
    ax.barh(places, lengths, color=colors)
    # A term is the user's text, never a formula.
    ax.set_yticks(places, names, parse_math=False, usetex=False, fontfamily=fonts_for(names))
    ax.margins(y=0.01)
    return ax


def _draw_signed(ax: "Axes | None", pairs: Iterable[tuple[str, float]]) -> "Axes":
    rising = sorted(pairs, key=lambda pair: pair[1])
    colors = ["tab:blue" if weight > 0 else "tab:orange" for _, weight in rising]
    return _draw_bars(ax, [term for term, _ in rising], [weight for _, weight in rising], colors)


def _draw_classes(ax: "Axes | None", lists: dict[object, list[tuple[str, float]]]) -> "Axes":
    """The first class is at the top, and each has a colour."""
    bars = [
        (f"{label}: {term}", weight, f"C{place}")
        for place, (label, pairs) in enumerate(lists.items())
        for term, weight in pairs
    ][::-1]
    names, lengths = [name for name, _, _ in bars], [length for _, length, _ in bars]
    return _draw_bars(ax, names, lengths, [color for _, _, color in bars])


def top_words(
    model: BaseEstimator, n: int = 15, *, label: object = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw a bar for each of a model's highest and lowest terms, or for those of each class.

    Parameters
    ----------
    model : fitted review scorer or classifier
        The model whose terms are drawn.
    n : int
        How many terms to take from each end, or for each class. Many classes get fewer each.
    label : one of ``model.classes_``, optional
        Draw only this class.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    n = check_integer("n", n, 0)
    classes = model.classes_.tolist() if hasattr(model, "classes_") else []
    if label is not None and label not in classes:
        raise refusal("label", "None or one of the model's classes_", label)
    if not classes:
        highest, lowest = model.top_words(n)
        ax = _draw_signed(ax, dict(highest + lowest).items())
    elif label is not None:
        ax = _draw_classes(ax, {label: _for_classes(model, n)[classes.index(label)]})
    else:
        lists = _for_classes(model, min(n, max(_MOST_BARS // len(classes), 1)))
        ax = _draw_classes(ax, dict(zip(classes, lists, strict=True)))
    ax.set_xlabel("weight")
    return ax


def _for_classes(model: BaseEstimator, n: int) -> list[list[tuple[str, float]]]:
    """The first of two classes has the other's weights, so their signs are turned."""
    lists = model.top_words(n)
    if model._is_binary:
        lists[0] = [(term, -weight) for term, weight in lists[0]]
    return lists


def explanation(
    model: BaseEstimator,
    text: object,
    label: object = None,
    n: int = 20,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw what the words and phrases of one text add to its score, or to a label's margin.

    Parameters
    ----------
    model : fitted review scorer or classifier
        The model whose prediction is explained.
    text : str, or one row of a table of texts
        The text to explain.
    label : one of ``model.classes_``, optional
        By default the label of highest margin.
    n : int
        How many terms get a bar. One more bar holds the sum of the others.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    n = check_integer("n", n, 0)
    if hasattr(model, "classes_"):
        label = model._best_label(text) if label is None else label
        parts, title = model.explain(text, label), f"contribution to {label}"
    elif label is None:
        parts, title = model.explain(text), "contribution to the score"
    else:
        raise refusal("label", "None for a model of scores", label)
    if others := parts[n:]:
        parts[n:] = [(f"({len(others):,} more)", sum(part for _, part in others))]
    ax = _draw_signed(ax, parts)
    ax.set_xlabel(title, parse_math=False, usetex=False, fontfamily=fonts_for([title]))
    return ax


def topics(
    model: BaseEstimator, vocabulary: object = None, n: int = 6, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw a bar for each topic's share of the words, named by its top words.

    Parameters
    ----------
    model : fitted topic model
        A model with ``components_`` and ``top_words``, such as `LatentDirichletAllocation`.
    vocabulary : object, optional
        What names the columns, as the model's ``top_words`` takes it.
    n : int
        How many words name a topic.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    words = model.top_words(vocabulary, n)
    sizes = model.components_.sum(axis=1)
    order = sizes.argsort(kind="stable")
    names = [f"{', '.join(map(str, words[topic]))} ({topic})" for topic in order]
    ax = _draw_bars(ax, names, sizes[order] / sizes.sum())
    ax.set_xlabel("share of the words")
    return ax
