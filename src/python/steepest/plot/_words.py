"""Plots of terms."""

from typing import Any

from steepest.plot._axes import axes


def top_words(model: Any, n: int = 15, *, ax: Any = None) -> Any:
    """Draw a bar for each of a `ReviewScorer`'s n highest and n lowest terms."""
    highest, lowest = model.top_words(n)
    bars = sorted(dict(highest + lowest).items(), key=lambda bar: bar[1])
    ax = axes(ax, height=min(1 + 0.2 * len(bars), 40))
    weights = [weight for _, weight in bars]
    ax.barh(
        range(len(bars)), weights, color=["tab:blue" if w > 0 else "tab:orange" for w in weights]
    )
    # A term is the user's text, never a formula.
    ax.set_yticks(range(len(bars)), [term for term, _ in bars], parse_math=False, usetex=False)
    ax.margins(y=0.01)
    ax.set_xlabel("weight")
    return ax


def topics(model: Any, vocabulary: Any = None, n: int = 6, *, ax: Any = None) -> Any:
    """Draw a bar for each topic's share of the words, named by its n top words."""
    words, sizes = model.top_words(vocabulary, n), model.components_.sum(axis=1)
    order = sizes.argsort(kind="stable")
    ax = axes(ax, height=min(1 + 0.2 * len(order), 40))
    ax.barh(range(len(order)), sizes[order] / sizes.sum())
    names = [f"{', '.join(map(str, words[k]))} ({k})" for k in order]
    ax.set_yticks(range(len(order)), names, parse_math=False, usetex=False)
    ax.margins(y=0.01)
    ax.set_xlabel("share of the words")
    return ax
