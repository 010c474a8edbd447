"""The agent that estimates a model, and plans in it."""

import copy
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from steepest._backends.agents.tabular import choose
from steepest._base.estimator import atomic, forget_fit, require_fit, store_parameters
from steepest._base.fields import Field, Fields
from steepest._base.kinds import FLAG, Instance, Numbers
from steepest._base.parameters import check_number
from steepest._base.types import Block, Indices, Mask, Seed, Vector
from steepest.mdp import MDP, solve
from steepest.mdp._outcomes import Outcomes, check_reals, read_columns, read_labels
from steepest.rl._agent import Segment
from steepest.rl._environments import Environment, Rollout
from steepest.rl._experience import END, Experience, estimate, process_of
from steepest.rl._spaces import Points, Space
from steepest.rl._tabular import TabularAgent

_FIELDS = ("state", "action", "reward", "next_state", "terminated")
_MAX_PLANNING_DISCOUNT = 0.999  # so that an untried pair has a finite value
_PLANNING_TOL = 1e-4  # relative to the rewards
# Between plans come a sixteenth as many steps as were taken so far, or as there are pairs.
_REPLAN_DIVISOR = 16
_MIN_PLAN_STEPS = 64
_MAX_PLAN_STEPS = 1 << 18


class OptimisticValues:
    """Action values under a bonus that fades with the visits, as in MBIE-EB.

    See Strehl and Littman, 2008. A pair that was never tried is worth as much as any could be.
    """

    def __init__(
        self, seen: Experience, shape: tuple[int, int], discount: float, weight: float
    ) -> None:
        self.seen = seen
        self._shape = shape
        self._weight = weight
        self._discount = min(discount, _MAX_PLANNING_DISCOUNT)

    def plan(self, available: Mask) -> None:
        n_states, n_actions = self._shape
        known, visits = estimate(self.seen.table(), n_states, n_actions)
        self._has_scale = bool(known.reward.any())
        scale = float(np.abs(known.reward).max()) if self._has_scale else 1.0
        # The bonus grows with time, or an action that was unlucky at first would stay untried.
        self._bonus = self._weight * scale * math.sqrt(math.log(math.e + visits.sum()))
        highest = (float(known.reward.max(initial=0)) + self._bonus) or scale
        rewards = known.reward + self._bonus / np.sqrt(visits[known.state, known.action])
        # An untried pair ends the episode, with the highest reward for ever.
        states, actions = np.nonzero((visits == 0) & available)
        untried = Outcomes(
            states,
            actions,
            np.full(len(states), n_states),
            np.ones(len(states)),
            np.full(len(states), highest / (1 - self._discount)),
        )
        columns = zip(known._replace(reward=rewards), untried, strict=True)
        outcomes = Outcomes._make(np.concatenate(parts) for parts in columns)
        mdp = process_of(outcomes, self._discount, range(n_states), range(n_actions))
        values = solve(mdp, tol=_PLANNING_TOL * (scale + highest)).values
        self.q = mdp.action_values(values)
        self._values = [*values.tolist(), 0.0]  # END is last

    def take_scale(self, reward: float) -> None:
        """Until a reward is not 0, all values are bonuses in units of 1. Then it is their unit."""
        if reward and not self._has_scale:
            self._has_scale = True
            scale = abs(reward)
            self._bonus *= scale
            self.q *= scale
            self._values = [value * scale for value in self._values]

    def back_up(self, state: int, action: int) -> None:
        """Keeps one pair up to date between plans, or the agent would repeat a dull action."""
        visits = total = 0.0
        for following, tally in self.seen.pairs[state, action].items():
            visits += tally.count
            total += tally.reward + tally.count * self._discount * self._values[following]
        self.q[state, action] = total / visits + self._bonus / math.sqrt(visits)
        self._values[state] = max(self.q[state].tolist())


def _point_numbers(space: Space, labels: Sequence[Any]) -> Indices:
    rows, _ = space.rows(list(labels))
    return space.numbers(rows)


class ModelBasedAgent(TabularAgent):
    """Counts transitions, explores by optimism, and plans with `steepest.mdp.solve`.

    Parameters
    ----------
    discount : float, optional
        By default an MDP's own, or 0.99.
    optimism : float
        While it explores, a pair with n of all t visits earns a bonus of this times
        ``sqrt(log(t) / n)``, in units of the largest reward seen. The policy that it keeps has no
        bonus.
    random_state : int, RandomState or None
        Seeds the exploration and the environment.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    mdp_ : MDP
        The estimate. A pair that was never tried is not available in it.
    q_values_, visits_, policy_, values_, episode_returns_, episode_lengths_, n_steps_
        As in `QLearning`.

    Examples
    --------
    >>> log = [("new", "wait", 0, "ripe"), ("new", "pick", 1, "new"), ("ripe", "pick", 5, "new")]
    >>> ModelBasedAgent(0.9, random_state=0).fit_transitions(log).predict("new")
    'wait'
    """

    optimism: float

    _saved_fields: ClassVar[Fields] = {
        "mdp_": Instance(MDP),
        "_seen": Field(Numbers(None, 5), name="experience"),
        "_logged": Field(FLAG, name="from_log"),
    }

    def __init__(
        self,
        discount: float | None = None,
        *,
        optimism: float = 1.0,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    def _learn(
        self, env: Environment, n_steps: int, generator: np.random.Generator, first: bool
    ) -> Iterator[Segment]:
        logged = not first and self._logged
        envs = self._enter(env, generator, first or logged)
        shape = self._table_shape()
        number = self._numbering()
        if first:
            seen = Experience()
        else:
            seen = Experience.of(self._renumbered() if logged else self._seen)
        optimistic = OptimisticValues(
            seen, shape, self.discount_, check_number("optimism", self.optimism)
        )
        # An MDP says which actions a state has.
        barred = np.zeros(shape)
        if isinstance(env, MDP):
            barred[np.isinf(env.action_values(np.zeros(shape[0])))] = -np.inf
        taken: list[tuple[int, int]] = []

        def act(t: int, rows: Points) -> Points:
            taken[:] = (
                (state, choose((optimistic.q[state] + barred[state]).tolist(), 0, bits))
                for state, bits in zip(number(rows), draws[t], strict=True)
            )
            return np.array([action for _, action in taken])

        def observe(t: int, rollout: Rollout) -> None:
            for lane, following in enumerate(number(rollout.following[t])):
                if rollout.played[t, lane]:
                    following = END if rollout.terminated[t, lane] else following
                    reward = rollout.rewards.item(t, lane)
                    seen.add(*taken[lane], following, reward)
                    optimistic.take_scale(reward)
                    optimistic.back_up(*taken[lane])

        done = 0
        while done < n_steps:
            optimistic.plan(barred == 0)
            size = min(self._steps_between_plans(barred.size), n_steps - done)
            n_ticks = -(-size // envs.count)
            draws = generator.integers(2**32, size=(n_ticks, envs.count)).tolist()
            rollout = envs.collect(n_ticks, act, observe)
            done += rollout.rewards.size
            yield Segment(rollout.rewards.size, *envs.episodes(rollout))
        self._conclude(seen)

    def _steps_between_plans(self, n_pairs: int) -> int:
        by_experience = min(self.n_steps_ // _REPLAN_DIVISOR, _MAX_PLAN_STEPS)
        return max(by_experience, _MIN_PLAN_STEPS, n_pairs // _REPLAN_DIVISOR)

    def _conclude(self, seen: Experience, *labels: Sequence[Hashable]) -> None:
        """Plan without the bonus. A log has labels for its states and its actions."""
        self._seen = seen.table()
        self._logged = bool(labels)
        states, actions = labels or map(range, self._table_shape())
        outcomes, self.visits_ = estimate(self._seen, *self._table_shape())
        self.mdp_ = process_of(outcomes, self.discount_, states, actions)
        # With a largest reward of 1, even ties are broken alike at every scale.
        unit = np.abs(outcomes.reward).max() or 1.0
        in_units = outcomes._replace(reward=outcomes.reward / unit)
        values = solve(process_of(in_units, self.discount_, states, actions)).values
        self.q_values_ = self.mdp_.action_values(unit * values)

    def _renumbered(self) -> Block:
        """Return the counts of a log, with its labels read as points of the spaces."""
        states = _point_numbers(self._observations, self.mdp_.states)
        actions = _point_numbers(self._actions, self.mdp_.actions)
        state, action, following = self._seen[:, :3].astype(np.int64).T
        successors = np.append(states, END)[following]
        return np.column_stack([states[state], actions[action], successors, self._seen[:, 3:]])

    @atomic
    def fit_transitions(self, rows: object) -> Self:
        """Learn from a log of (state, action, reward, next_state), and optionally terminated.

        Labels may be of any kind, and `predict` then takes and gives labels. A state that is never
        left is terminal.

        Parameters
        ----------
        rows : iterable of tuples or dicts, or a data frame with those columns
            The log, with one transition in each row.
        """
        forget_fit(self)
        self._start_record()
        self._choose_discount(self._USUAL_DISCOUNT)
        state, action, earned, following, *flags = read_columns(rows, _FIELDS, 1)
        states, actions, numbers = read_labels(state, action, following)
        place = "in rows[{}]".format
        reward = check_reals("reward", earned, place)
        ends = [check_reals("terminated", column, place) for column in flags]
        if not np.isfinite([reward, *ends]).all():
            raise ValueError("rows has a reward or a flag that is NaN or infinite.")
        if ends:
            numbers[2] = np.where(ends[0], END, numbers[2])
        self._adopt(Space.counting(len(states)), Space.counting(len(actions)), True)
        seen = Experience.of(np.column_stack([*numbers, reward, np.ones(len(reward))]))
        self._conclude(seen, states, actions)
        return self

    def predict(self, observation: Any) -> Any:
        """Return the greedy action, or one for each of several.

        Parameters
        ----------
        observation : array-like, or labels of states
            After `fit_transitions`, observations and actions are the log's labels.
        """
        require_fit(self, "n_steps_")
        if not self._logged:
            return super().predict(observation)
        states = self.mdp_._states
        if not states._is_one(observation):
            return [self.predict(each) for each in observation]
        values = self.q_values_[states.index("observation", observation)]
        return self.mdp_.actions[values.argmax()]

    def evaluate(
        self,
        env: Environment,
        n_episodes: int = 100,
        *,
        max_steps: int = 10_000,
        random_state: Seed = None,
    ) -> Vector:
        """Return the undiscounted returns of new greedy episodes.

        Parameters
        ----------
        env : gymnasium.Env, gymnasium.vector.VectorEnv or MDP
            The labels of a log must be its own observations and actions.
        n_episodes : int
            How many episodes to play.
        max_steps : int
            An episode is cut after so many steps.
        random_state : int, RandomState or None
            Seeds the environment.
        """
        require_fit(self, "n_steps_")
        if not self._logged:
            return super().evaluate(env, n_episodes, max_steps=max_steps, random_state=random_state)
        placed = copy.copy(self)
        placed._enter(env, np.random.default_rng(0), True)
        placed._conclude(Experience.of(placed._renumbered()))
        return placed.evaluate(env, n_episodes, max_steps=max_steps, random_state=random_state)
