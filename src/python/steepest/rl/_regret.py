"""Plays a bandit against known arms, and measures its regret."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.draws import generator_of, random_source
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_integer, check_number, refusal
from steepest._base.types import Floats, Seed, Vector
from steepest._validation.arrays import finite_array
from steepest.rl._linucb import LinUCB

_MAX_STEPS = 10**9


def simulate_bandit(
    bandit: Any,
    means: ArrayLike,
    n_steps: int | None = None,
    *,
    contexts: ArrayLike | None = None,
    noise: float | str = "bernoulli",
    random_state: Seed = None,
    verbose: bool = False,
) -> Vector:
    """Play a bandit, which learns as it goes, and return its total regret after each step.

    Regret is the mean reward that was lost, against the best single arm so far. With contexts, it
    is against the best arm of each step.

    Parameters
    ----------
    bandit : object with ``n_arms``, ``select`` and ``update``
        The learner to play. It is changed in place.
    means : (n_arms,) or (n_steps, n_arms) array
        The mean reward of each arm, or of each arm at each step.
    n_steps : int, optional
        By default, one for each row of means.
    contexts : array, optional
        One for each step, which ``select`` gets.
    noise : "bernoulli" or float
        Rewards are 0 or 1, or else Gaussian with this standard deviation.
    random_state : int, RandomState or None
        Seeds the rewards. The bandit has its own seed.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_steps,)
        The regret up to and including each step.

    Examples
    --------
    >>> from steepest.rl import ThompsonSampling
    >>> bandit = ThompsonSampling(2, random_state=0)
    >>> bool(simulate_bandit(bandit, [0.2, 0.8], 500, random_state=0)[-1] < 10)
    True
    """
    if not all(hasattr(bandit, name) for name in ("n_arms", "select", "update")):
        raise refusal("bandit", "a bandit, such as UCB1(3)", bandit)
    arm_means = finite_array("means", means)
    generator = generator_of(random_source(random_state))
    if arm_means.ndim > 2 or arm_means.shape[-1:] != (bandit.n_arms,):
        raise ValueError(f"means has shape {arm_means.shape}, but there are {bandit.n_arms} arms.")
    is_changing = arm_means.ndim == 2
    most = len(arm_means) if is_changing else _MAX_STEPS
    if n_steps is None and is_changing:
        n_steps = most
    n_steps = check_integer("n_steps", n_steps, 1, most)
    rows = None
    if contexts is not None or isinstance(bandit, LinUCB):
        rows = _check_contexts(contexts, n_steps)
    is_binary = isinstance(noise, str) and noise == "bernoulli"
    if is_binary:
        if not 0 <= arm_means.min() <= arm_means.max() <= 1:
            raise ValueError("means must be from 0 to 1, unless noise is a standard deviation.")
        draws = generator.random(n_steps)
    else:
        draws = check_number("noise", noise) * generator.standard_normal(n_steps)
    table = np.broadcast_to(arm_means, (most, bandit.n_arms))[:n_steps]
    earned = np.empty(n_steps)
    with Monitor(verbose, "playing", "steps") as monitor:
        for t in monitor.over(range(n_steps)):
            arm = bandit.select() if rows is None else bandit.select(rows[t])
            earned[t] = mean = table.item(t, arm)
            bandit.update(arm, float(draws[t] < mean) if is_binary else mean + draws.item(t))
    if rows is None and is_changing:
        return np.cumsum(table, axis=0).max(axis=1) - np.cumsum(earned)
    best = table.max(axis=1) if is_changing else arm_means.max()
    return np.cumsum(best - earned)


def _check_contexts(contexts: ArrayLike | None, n_steps: int) -> Floats:
    rows = np.atleast_1d(finite_array("contexts", contexts))
    if len(rows) < n_steps:
        raise ValueError(f"contexts has {len(rows):,} rows, for {n_steps:,} steps.")
    return rows
