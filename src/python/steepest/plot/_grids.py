"""Plots of decision processes whose states are the cells of a grid."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.parameters import check_integer, refusal
from steepest._base.types import Block, Integers
from steepest._validation.arrays import finite_array
from steepest.mdp import MDP, Solution
from steepest.plot._axes import axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CELLS = 10**8
_MAX_ARROWS = 40  # along a side
_ARROW_LENGTH = 0.6  # of the distance between arrows
_STRIP = 0.3  # a grid whose height is at most this share of its width is a strip
_NAMED_MOVES = {
    "up": (-1, 0),
    "north": (-1, 0),
    "down": (1, 0),
    "south": (1, 0),
    "left": (0, -1),
    "west": (0, -1),
    "right": (0, 1),
    "east": (0, 1),
}

Moves: TypeAlias = Mapping[Hashable, ArrayLike] | Iterable[ArrayLike]


def _cells_of_shape(mdp: MDP, shape: tuple[int, int]) -> Integers:
    is_pair = np.shape(shape) == (2,)
    if not is_pair or math.prod(check_integer("shape", side) for side in shape) != mdp.n_states:
        raise refusal("shape", f"two sides whose product is {mdp.n_states}", shape)
    return np.arange(mdp.n_states).reshape(shape)


def _is_cell(label: object) -> TypeGuard[tuple[int, int]]:
    if type(label) is not tuple or len(label) != 2:
        return False
    return all(type(index) is int and index >= 0 for index in label)


def _cells_of_labels(mdp: MDP) -> Integers:
    """Return the state in each cell, or -1."""
    placed = [(*label, state) for state, label in enumerate(mdp.states) if _is_cell(label)]
    if not placed:
        raise ValueError("shape is needed, since no state is labelled (row, column).")
    rows, columns, states = zip(*placed, strict=True)
    shape = (max(rows) + 1, max(columns) + 1)
    if math.prod(shape) > _MAX_CELLS:
        raise ValueError(f"The states' labels span more than {_MAX_CELLS:,} cells.")
    cells = np.full(shape, -1)
    cells[rows, columns] = states
    return cells


def _step(move: ArrayLike) -> ArrayLike:
    step = (
        _NAMED_MOVES.get(move.casefold()) if isinstance(move, str) else finite_array("moves", move)
    )
    if step is None or np.shape(step) != (2,):
        raise refusal("A move", "'up', 'down', 'left', 'right' or (rows, columns)", move)
    return step


def _steps(mdp: MDP, moves: Moves | None) -> Block:
    """Return each action's (down, right), which is zero if it is no move."""
    if moves is None:
        names = {action: str(action).casefold() for action in mdp.actions}
        moves = {action: name for action, name in names.items() if name in _NAMED_MOVES}
    elif not isinstance(moves, Mapping):
        moves = dict(zip(mdp.actions, moves, strict=False))
    steps = np.zeros((mdp.n_actions, 2))
    for action, move in moves.items():
        steps[mdp._actions.index("moves", action)] = _step(move)
    return steps


def _draw_arrows(ax: "Axes", solution: Solution, cells: Integers, steps: Block) -> None:
    stride = math.ceil(max(cells.shape) / _MAX_ARROWS)
    height, width = cells.shape
    rows, columns = np.mgrid[0:height:stride, 0:width:stride]
    states = cells[rows, columns]
    actions = solution.policy[states]
    arrows = steps[actions] if len(steps) else np.zeros((*states.shape, 2))
    is_drawn = (states >= 0) & ~solution.mdp.terminal[states] & arrows.any(axis=2)
    arrows = arrows[is_drawn]
    sizes = np.abs(arrows).max(axis=1, keepdims=True)
    down, right = (_ARROW_LENGTH * stride * arrows / sizes).T
    ax.quiver(
        columns[is_drawn],
        rows[is_drawn],
        right,
        down,
        color="white",
        edgecolor="black",
        linewidth=0.4,
        angles="xy",
        scale_units="xy",
        scale=1,
        pivot="middle",
    )


def grid_policy(
    solution: Solution,
    shape: tuple[int, int] | None = None,
    *,
    moves: Moves | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Colour each cell of a grid by its value, and draw its action as an arrow.

    Parameters
    ----------
    solution : steepest.mdp.Solution
        A result of `steepest.mdp.solve`.
    shape : (int, int), optional
        The states fill the grid row by row. Leave it out if they are labelled (row, column).
    moves : list or dict, optional
        For each action, "up", "down", "left", "right" or a step (rows, columns). By default,
        actions with those labels, or the points of the compass, get arrows. A large grid shows
        only some arrows.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    if not isinstance(solution, Solution):
        raise refusal("solution", "a result of steepest.mdp.solve", solution)
    mdp = solution.mdp
    cells = _cells_of_labels(mdp) if shape is None else _cells_of_shape(mdp, shape)
    steps = _steps(mdp, moves)
    ax = axes(ax, height=5.2)
    image = ax.imshow(np.where(cells >= 0, solution.values[cells], np.nan))
    # Beside a wide grid, an inset keeps the bar to the same height. A strip needs a taller one.
    height, width = cells.shape
    bar = ax.inset_axes((1.03, 0, 0.04, 1)) if _STRIP < height / width < 1 else None
    ax.figure.colorbar(image, bar, ax, label="expected cost" if mdp.minimize else "value")
    _draw_arrows(ax, solution, cells, steps)
    ax.set(xlabel="column", ylabel="row")
    ax.locator_params(integer=True)
    return ax
