"""The public form of the Bellman sweep."""

from numpy.typing import ArrayLike

from steepest._base.types import Indices, Vector
from steepest.mdp._model import MDP, check_mdp


def bellman_backup(mdp: MDP, values: ArrayLike) -> tuple[Vector, Indices]:
    """Return max_a [r(s, a) + discount * sum_t p(s, a, t) values(t)], and the first best action.

    On the second call the model makes a tiled copy of itself, which speeds up that call and later
    ones.

    Parameters
    ----------
    mdp : steepest.mdp.MDP
        With costs, the minimum is taken. A terminal state gets 0, and action 0.
    values : (S,) array-like
        The value of each state.

    Returns
    -------
    values : ndarray of shape (S,)
        The new value of each state.
    policy : ndarray of shape (S,)
        The first best action in each state.

    Examples
    --------
    >>> from steepest.mdp import MDP
    >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> bellman_backup(MDP([stay, swap], [0, 1], 0.5), [0, 4])
    (array([2., 3.]), array([1, 0]))
    """
    step = check_mdp(mdp)._sweeper(mdp._inner_values("values", values))
    return mdp._outer_values(step.values), mdp._policy(step.choices)
