"""Random episodes."""

import numpy as np

from steepest._backends import bellman
from steepest._base.draws import random_key, random_source
from steepest._base.parameters import check_integer
from steepest._base.types import Seed
from steepest.mdp._labels import Start
from steepest.mdp._model import MDP, check_mdp
from steepest.mdp._policies import Policy, mixture_of
from steepest.mdp._process import check_cells
from steepest.mdp._results import Episodes


def simulate(
    mdp: MDP,
    policy: Policy,
    n_steps: int = 100,
    *,
    n_episodes: int = 1,
    start: Start | None = None,
    random_state: Seed = None,
) -> Episodes:
    """Follow a policy until a terminal state, or for ``n_steps``.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : Solution, array or dict
        As in `evaluate`.
    n_steps : int, default=100
        The most steps in an episode.
    n_episodes : int, default=1
        The number of episodes.
    start : label, dict from labels to probabilities, or (S,) probabilities, optional
        By default it is the model's.
    random_state : int or RandomState, optional
        Seeds the starts, the actions and the transitions.

    Returns
    -------
    episodes : Episodes
        Their states, actions and rewards.

    Examples
    --------
    >>> swap = MDP([[[0, 1], [1, 0]]], [1, 0], 0.5)
    >>> episodes = simulate(swap, [0, 0], 3, random_state=0)
    >>> episodes.states, episodes.returns
    (array([[0, 1, 0, 1]]), array([1.25]))
    """
    model = check_mdp(mdp)._model
    first_pair, used, weights = mixture_of(mdp, policy)
    n_steps = check_integer("n_steps", n_steps)
    n_episodes = check_integer("n_episodes", n_episodes)
    check_cells("The episodes", n_episodes, n_steps)
    chances = mdp.start if start is None else mdp._states.distribution("start", start)
    source = random_source(random_state)
    starts = source.choice(mdp.n_states, n_episodes, p=chances).astype(np.int64)
    rows = model.rows_of(used).astype(np.int32)
    followed = model._replace(first_pair=first_pair, rewards=model.rewards[used], rows=rows)
    pairs, entries = bellman.walk(followed, weights, starts, n_steps, random_key(source))
    taken = pairs >= 0
    pairs[taken] = used[pairs[taken]]
    following = np.full(pairs.shape, -1)
    following[taken] = model.successors[entries[taken]]
    following[following == mdp.n_states] = -1
    actions = np.full(pairs.shape, -1)
    actions[taken] = mdp._pair_actions[pairs[taken]]
    rewards = np.zeros((n_episodes, n_steps))
    rewards[taken] = mdp._signed(mdp._earnings(pairs[taken], entries[taken]))
    return Episodes(
        np.column_stack([starts, following]),
        actions,
        rewards,
        taken.sum(axis=1),
        np.einsum("et,t->e", rewards, mdp.discount ** np.arange(n_steps)),
    )
