"""Q-learning and Sarsa."""

from collections.abc import Iterator

import numpy as np

from steepest._backends import agents as kernels
from steepest._backends.agents.tabular import choose, move_towards
from steepest._backends.bellman.model import owners
from steepest._base.estimator import store_parameters
from steepest._base.parameters import check_integer, check_number
from steepest._base.types import Block, Seed
from steepest.mdp import MDP
from steepest.rl._agent import EPISODE_LIMIT, Segment, exploration, rollout_lengths
from steepest.rl._environments import Environment, Environments, Rollout
from steepest.rl._spaces import Points, Space
from steepest.rl._tabular import TabularAgent

_MIN_RATE_DECAY = 0.01
_KERNEL_STEPS = 1 << 22  # in one call
_ROLLOUT_STEPS = 4096
_DRAWS_AT_ONCE = 1024
_UNDECIDED = -1  # in place of a pair, until a copy has chosen its next action


def transition_arrays(mdp: MDP, episode_limit: int) -> kernels.TransitionArrays:
    """Without a start of its own, an MDP starts anywhere, so that every state is learnt."""
    model = mdp._model.expanded()
    chances = 1.0 if mdp._start is None else np.resize(mdp.start, model.n_states)
    starts = np.where(model.terminal, 0.0, chances)
    if not starts.any():
        raise ValueError("env starts in a terminal state, so there is nothing to learn.")
    sums = np.cumsum(model.probabilities)
    before_row = np.r_[0, sums][model.first_entry[:-1]]
    pairs = owners(model.first_entry)
    sums -= before_row[pairs]
    rewards = mdp._earnings(pairs, np.arange(len(pairs)))
    return kernels.TransitionArrays(*model[:3], sums, rewards, np.cumsum(starts), episode_limit)


class TemporalAgent(TabularAgent):
    _ON_POLICY: bool
    learning_rate: float | str
    epsilon: float
    exploration_fraction: float
    initial_value: float
    max_episode_steps: int

    def __init__(
        self,
        discount: float | None = None,
        *,
        learning_rate: float | str = "auto",
        epsilon: float = 0.01,
        exploration_fraction: float = 0.5,
        initial_value: float = 0.0,
        max_episode_steps: int = EPISODE_LIMIT,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _rate_and_decay(self) -> tuple[float, float]:
        if not (isinstance(self.learning_rate, str) and self.learning_rate == "auto"):
            return check_number("learning_rate", self.learning_rate, 0, 1, "(]"), 0.0
        if self._ON_POLICY:
            # Sarsa must go on forgetting, since its targets move as epsilon falls.
            return 1.0, _MIN_RATE_DECAY
        return 1.0, max(1 - self.discount_, _MIN_RATE_DECAY)

    def _learn(
        self, env: Environment, n_steps: int, generator: np.random.Generator, first: bool
    ) -> Iterator[Segment]:
        rates = self._rate_and_decay()
        limit = check_integer("max_episode_steps", self.max_episode_steps)
        initial = check_number("initial_value", self.initial_value, -np.inf, ends="()")
        key = int(generator.integers(2**63))
        epsilons = exploration(self.epsilon, self.exploration_fraction, n_steps, first)
        settings = kernels.LearningSettings(self._ON_POLICY, self.discount_, *rates, *epsilons, key)
        if isinstance(env, MDP):
            self._adopt(Space.counting(env.n_states), Space.counting(env.n_actions), first)
            segments = self._in_process(env, transition_arrays(env, limit), settings, n_steps)
        else:
            segments = self._in_env(
                self._enter(env, generator, first), settings, n_steps, generator
            )
        shape = self._table_shape()
        self.q_values_ = np.full(shape, initial) if first else self.q_values_.reshape(shape).copy()
        self.visits_: Block = np.zeros(shape) if first else self.visits_.reshape(shape).copy()
        yield from segments
        if not (self.q_values_ < np.inf).all():
            raise ValueError("env gave rewards so large that their sums overflow.")

    def _in_process(
        self,
        mdp: MDP,
        process: kernels.TransitionArrays,
        settings: kernels.LearningSettings,
        n_steps: int,
    ) -> Iterator[Segment]:
        pairs = owners(process.first_pair), mdp._pair_actions
        q = np.nan_to_num(self.q_values_[pairs], neginf=0)
        visits = self.visits_[pairs]
        episode = np.zeros(3)
        done = 0
        for size in rollout_lengths(n_steps, _KERNEL_STEPS, 1):
            ended = kernels.temporal_differences(
                process, settings, q, visits, episode, done, done + size
            )
            done += size
            yield Segment(size, *ended)
        self.q_values_[:] = np.where(mdp.terminal, 0, -np.inf)[:, None]
        self.q_values_[pairs] = q
        self.visits_[pairs] = visits

    def _in_env(
        self,
        envs: Environments,
        settings: kernels.LearningSettings,
        n_steps: int,
        generator: np.random.Generator,
    ) -> Iterator[Segment]:
        table = self.q_values_
        table[np.isneginf(table)] = 0
        q = table.ravel()
        visits = self.visits_.ravel()
        number = self._numbering()
        n_actions = self._actions.size
        done = 0
        pairs = [_UNDECIDED] * envs.count
        draws: list[int] = []

        def pair_in(state: int, values: list[float], t: int) -> int:
            if not draws:
                draws.extend(
                    generator.integers(2**64, size=_DRAWS_AT_ONCE, dtype=np.uint64).tolist()
                )
            epsilon = settings.epsilon(done + t * envs.count)
            return state * n_actions + choose(values, epsilon, draws.pop())

        def act(t: int, rows: Points) -> Points:
            if _UNDECIDED in pairs:
                for copy, state in enumerate(number(rows)):
                    if pairs[copy] == _UNDECIDED:
                        pairs[copy] = pair_in(state, table[state].tolist(), t)
            return np.array([pair % n_actions for pair in pairs])

        def observe(t: int, rollout: Rollout) -> None:
            for copy, state in enumerate(number(rollout.following[t])):
                values = table[state].tolist()
                following = pair_in(state, values, t)
                if rollout.played[t, copy]:
                    future = q[following] if settings.on_policy else max(values)
                    target = rollout.rewards.item(t, copy)
                    if not rollout.terminated[t, copy]:
                        target += settings.discount * future
                    move_towards(settings, q, visits, pairs[copy], target)
                pairs[copy] = _UNDECIDED if rollout.ended[t, copy] else following

        for n_ticks in rollout_lengths(n_steps, _ROLLOUT_STEPS, envs.count):
            with np.errstate(over="ignore", invalid="ignore"):
                rollout = envs.collect(n_ticks, act, observe)
            done += rollout.rewards.size
            yield Segment(rollout.rewards.size, *envs.episodes(rollout))


class QLearning(TemporalAgent):
    """Learns the best action values, whatever it plays (Watkins, 1989).

    Parameters
    ----------
    discount : float, optional
        By default an MDP's own, or 0.99.
    learning_rate : float or "auto"
        "auto" is ``1 / (1 + n * max(1 - discount, 0.01))`` after n visits to a pair.
    epsilon, exploration_fraction : float
        The chance of a random action falls from 1 to epsilon, over this share of the first fit.
    initial_value : float
        A high one makes the agent try every action.
    max_episode_steps : int
        The time limit in an MDP. An environment has its own.
    random_state : int, RandomState or None
        Seeds the exploration and the environment.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    q_values_, visits_ : (S, A) ndarray
        An action that is not available has -inf. Costs count as negative rewards.
    policy_, values_ : (S,) ndarray
        The best action in each state by ``q_values_``, and its value.
    episode_returns_, episode_lengths_ : ndarray
        The sum of the rewards, and the number of steps, in each finished episode of training.
    n_steps_ : int
        The steps taken in the environment so far.

    Examples
    --------
    >>> wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    >>> forest = MDP([wait, cut], [[0, 0], [0, 1], [4, 2]], 0.9)
    >>> QLearning(random_state=0).fit(forest, 10**5).policy_
    array([0, 0, 0])
    """

    _ON_POLICY = False


class Sarsa(TemporalAgent):
    """Learns the values of the policy that it plays, random actions included.

    Parameters
    ----------
    discount : float, optional
        By default an MDP's own, or 0.99.
    learning_rate : float or "auto"
        "auto" is ``1 / (1 + n / 100)`` after n visits to a pair.
    epsilon, exploration_fraction, initial_value : float
        As in `QLearning`.
    max_episode_steps : int
        The time limit in an MDP. An environment has its own.
    random_state : int, RandomState or None
        Seeds the exploration and the environment.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    q_values_, visits_, policy_, values_, episode_returns_, episode_lengths_ : ndarray
        As in `QLearning`.
    n_steps_ : int
        The steps taken in the environment so far.

    Examples
    --------
    >>> levers = MDP([[[1.0]], [[1.0]]], [[0, 1]], 0.5)
    >>> Sarsa(random_state=0).fit(levers, 1000).predict(0)
    1
    """

    _ON_POLICY = True
