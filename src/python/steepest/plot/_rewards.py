"""Plots of what agents earn, and of what bandits lose."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from steepest._base.estimator import require_fit
from steepest._base.parameters import check_integer, refusal
from steepest._base.types import Indices
from steepest._validation.arrays import finite_array
from steepest.plot._axes import BAND_OPACITY, add_band, add_legend, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MOST_POINTS = 2000
_WINDOWS = 20  # in a run, by default


def _listed(runs: object) -> list[object]:
    """An empty dict is left as a run, to be refused as one."""
    return list(runs.values()) if isinstance(runs, Mapping) and runs else [runs]


def _thinned(count: int) -> Indices:
    """Return evenly spaced numbers from 1 to ``count``, which is always among them."""
    stride = count // _MOST_POINTS + 1
    return np.arange(count, 0, -stride)[::-1]


def _draw_returns(ax: "Axes", agent: BaseEstimator, window: int | None) -> "Line2D":
    require_fit(agent, "episode_returns_")
    count = len(agent.episode_returns_)
    if not count:
        raise ValueError("The agent has not finished an episode, so it has no returns.")
    width = count // _WINDOWS + 1 if window is None else check_integer("window", window)
    ends = _thinned(count)
    starts = np.maximum(ends - width, 0)
    sums = np.r_[0, np.cumsum(agent.episode_returns_)]
    means = (sums[ends] - sums[starts]) / (ends - starts)
    steps = np.cumsum(agent.episode_lengths_)[ends - 1]
    (line,) = ax.plot(steps, means)
    episodes = agent.episode_returns_[ends - 1]
    ax.scatter(steps, episodes, s=4, color=line.get_color(), alpha=BAND_OPACITY)
    return line


def returns(
    agents: BaseEstimator | Mapping[str, BaseEstimator],
    *,
    window: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the returns of an agent's episodes against its steps.

    Parameters
    ----------
    agents : fitted agent, or dict from names to agents
        Each gets a line. The names make a legend.
    window : int, optional
        The line is the mean of so many of the last episodes: by default a twentieth of them all.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = axes(ax)
    lines = [_draw_returns(ax, agent, window) for agent in _listed(agents)]
    ax.set(xlabel="step", ylabel="return of an episode")
    if isinstance(agents, Mapping):
        add_legend(ax, lines, agents.keys())
    return ax


def regret(runs: ArrayLike | Mapping[str, ArrayLike], *, ax: "Axes | None" = None) -> "Axes":
    """Draw a bandit's regret against its steps.

    Parameters
    ----------
    runs : array-like or dict
        A result of `simulate_bandit`, a list of them for their mean and spread, or a dict from
        names to either.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    ax = axes(ax)
    lines = []
    for run in _listed(runs):
        curves = np.atleast_2d(finite_array("runs", run))
        if curves.ndim > 2:
            raise refusal("runs", "regrets by step, or a list of those", run)
        steps = _thinned(curves.shape[1])
        lines.append(add_band(ax, steps, curves[:, steps - 1]))
    ax.set(xlabel="step", ylabel="regret")
    if isinstance(runs, Mapping):
        add_legend(ax, lines, runs.keys())
    return ax
