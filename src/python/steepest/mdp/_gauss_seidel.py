"""Gauss-Seidel iteration, in an order that carries values from where they are earned."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steepest._backends import graph, vectors
from steepest._backends.bellman.model import Model, offsets_of
from steepest._backends.graph import Window
from steepest._base.config import thread_count
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._graph import LIKELY_SHARE, mask_of
from steepest.mdp._iteration import Iteration

LEVELS = 24  # of the search, in a window
MAX_PASS_SWEEPS = 40.0  # the work that a pass may take
_BLOCK_SIZE = 128  # states, at least
_LANE_BLOCK = 64  # states of a block, for each lane
_LANE_WIDTH = 16  # states of a level, which give a thread some ten microseconds in each step
_AMPLE_WIDTH = 64  # which few threads can afford, so that the levels near a seed stay whole
GOOD_PASS = 100  # the factor by which a pass in a good order lowers the bound


class Layout(NamedTuple):
    order: Indices
    level_starts: Indices  # in the order, and then its end

    @property
    def level(self) -> float:
        """The states in a typical state's level of the search."""
        return float(np.square(np.diff(self.level_starts)).sum() / len(self.order))


def first_layout(run: Iteration) -> Layout:
    return layout_from(run.model, run.best_states)


def layout_from(model: Model, seeds: Indices, usable: Mask | None = None) -> Layout:
    """Order the states by their likely steps to a seed."""
    usable = mask_of(model) if usable is None else usable
    order, starts, n_seeded = graph.search_by_levels(model, usable, seeds, LIKELY_SHARE)
    bounds = np.append(starts, [len(order)])
    if n_seeded in (0, len(starts)):
        return Layout(order, bounds)
    # States that cannot reach a seed come first, since others may lead to them.
    sizes = np.roll(np.diff(bounds), -n_seeded)
    return Layout(np.roll(order, -starts[n_seeded]), offsets_of(sizes))


def sweep_in_place(
    model: Model,
    values: Vector,
    layout: Layout,
    threshold: float,
    max_sweeps: float = MAX_PASS_SWEEPS,
    relative: float = 0.0,
    earlier: Vector | None = None,
) -> float:
    """Slide a window along the layout once, and return the work in sweeps.

    It leaves a state whose value v changes by no more than ``threshold + relative * abs(v)``.
    States that are within the threshold of ``earlier`` may be skipped, until others change.
    """
    widest = int(np.diff(layout.level_starts).max())
    n_lanes = min(thread_count(), max(widest // _LANE_WIDTH, 1))
    block_size = max(_BLOCK_SIZE, _LANE_BLOCK * min(n_lanes, int(layout.level / _LANE_WIDTH)))
    level_ends = layout.level_starts[1:]
    block_ends = np.arange(block_size, model.n_states + block_size, block_size)
    last_levels = np.searchsorted(level_ends, block_ends) + LEVELS
    ends = -(-level_ends.take(last_levels, mode="clip") // block_size)
    width = min(max(int(layout.level / (2 * n_lanes)), _LANE_WIDTH), _AMPLE_WIDTH)
    lanes = layout.level_starts, n_lanes, width
    window = Window(block_size, ends, *lanes, threshold, relative, max_sweeps, earlier)
    return graph.gauss_seidel(model, values, layout.order, window)


def passes(
    run: Iteration, layout: Layout, max_sweeps: float = MAX_PASS_SWEEPS
) -> Iterator[tuple[float, float]]:
    """Slide the window along, and after each pass yield the bound before it and its sweeps."""
    run.method = "gauss_seidel"
    for n_passes in itertools.count(1):
        values = _from_below(run) if n_passes == 1 else run.step.values
        before = run.distance
        n_sweeps = sweep_in_place(
            run.model, values, layout, run.residual_goal, max_sweeps, earlier=run.values
        )
        run.visit(values, n_sweeps)
        if not run.is_unfinished:
            return
        yield before, n_sweeps
        # Values may flow from elsewhere than the best reward. The policy shows from where.
        is_power_of_two = n_passes.bit_count() == 1
        if is_power_of_two and run.distance > before / GOOD_PASS:
            layout = _policy_layout(run)


def _from_below(run: Iteration) -> Vector:
    """Lower the latest values to a bound on the optimum, if they may be above it.

    From above, the best action leads away from the settled states, and a pass gains little.
    """
    model, step = run.model, run.step
    if model.discount == 1 or step.least_change >= -run.residual_goal:
        return step.values
    horizon = model.discount / (1 - model.discount)
    lowest = vectors.combine(1, step.values, step.least_change, horizon)
    np.maximum(lowest, run.low_value, out=lowest)
    lowest[run.terminal_states] = 0
    return lowest


def _policy_layout(run: Iteration) -> Layout:
    model = run.model
    return layout_from(model, np.flatnonzero(model.terminal), mask_of(model, run.pairs))


def look_ahead(run: Iteration) -> None:
    """Sweep once against the policy's order and once along it.

    A greedy step moves the border between two ways of acting by one state. This moves it far.
    """
    values = run.step.values
    order = _policy_layout(run).order
    graph.sweep_in_order(run.model, values, order[::-1].copy())
    graph.sweep_in_order(run.model, values, order)
    run.visit(values, 2)


def gauss_seidel(run: Iteration) -> None:
    run.method = "gauss_seidel"
    run.visit(run.low_values())
    if run.is_unfinished:
        for _ in passes(run, first_layout(run)):
            pass
