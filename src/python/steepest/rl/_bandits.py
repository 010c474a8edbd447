"""Bandits: choose an arm, and see the reward of that arm alone."""

import math
from typing import ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.draws import draw_weighted, own_source
from steepest._base.fields import Fields, Values, optional
from steepest._base.kinds import COUNT, NUMBER, RANDOM_STATE, Integers, Numbers, OrNone, Tuple
from steepest._base.parameters import (
    check_choice,
    check_integer,
    check_number,
    check_positive,
    refusal,
)
from steepest._base.types import Seed, Vector
from steepest._validation.arrays import finite_array

MAX_ARMS = 10**7
_ANY_REWARD = (-1e150, 1e150)  # whose squares stay finite


class Bandit:
    """What every bandit keeps.

    Attributes
    ----------
    counts_, means_ : (n_arms,) ndarray
        How often each arm was updated, and its mean reward.
    n_steps_ : int
        The updates so far.
    """

    _lowest: float | None = None  # of the rewards seen
    _highest: float | None = None

    _saved_fields: ClassVar[Fields] = {
        "counts_": Integers("n_arms"),
        "means_": Numbers("n_arms"),
        "n_steps_": COUNT,
        "_lowest": optional(NUMBER),
        "_highest": optional(NUMBER),
    }

    def __init__(self, n_arms: int, reward_range: ArrayLike | None = None) -> None:
        self.n_arms = check_integer("n_arms", n_arms, 1, MAX_ARMS)
        self.n_steps_ = 0
        self.counts_ = np.zeros(n_arms, np.int64)
        self.means_ = np.zeros(n_arms)
        self.reward_range = None
        if reward_range is not None:
            ends = finite_array("reward_range", reward_range)
            if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < math.inf:
                raise refusal("reward_range", "a low and a higher number", reward_range)
            self.reward_range = tuple(ends.tolist())

    def select(self) -> int:
        """Return the arm to play, from 0."""
        raise NotImplementedError

    def update(self, arm: int, reward: float) -> None:
        """Learn the reward that an arm gave.

        Parameters
        ----------
        arm : int
            The arm that was played, counted from 0.
        reward : float or bool
            What it paid, within ``reward_range`` if there is one. True counts as 1.
        """
        arm = check_integer("arm", arm, 0, self.n_arms - 1)
        low, high = self.reward_range or _ANY_REWARD
        name = "reward, by reward_range," if self.reward_range else "reward"
        if isinstance(reward, bool | np.bool_):
            reward = int(reward)
        reward = check_number(name, reward, low, high, "[]")
        self._learn(arm, (reward - low) / (high - low) if self.reward_range else reward)
        self._lowest = reward if self._lowest is None else min(self._lowest, reward)
        self._highest = reward if self._highest is None else max(self._highest, reward)
        self.n_steps_ += 1
        self.counts_[arm] += 1
        self.means_[arm] += (reward - self.means_[arm]) / self.counts_[arm]

    def _learn(self, arm: int, reward: float) -> None:
        """Comes before the counts change. A reward with a range is scaled to [0, 1]."""

    def _width(self) -> float:
        """Of the rewards' range, given or seen. While all rewards are equal, any width serves."""
        low, high = self.reward_range or (self._lowest or 0.0, self._highest or 0.0)
        return high - low or abs(high) or 1.0

    def _untried(self) -> int | None:
        arm = int(self.counts_.argmin())
        return None if self.counts_[arm] else arm

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {self.n_arms:,} arms, after {self.n_steps_:,} steps>"


class EpsilonGreedy(Bandit):
    """Tries each arm once. Then it plays the best so far, or with chance epsilon a random one.

    Parameters
    ----------
    n_arms : int
        The number of actions to choose among.
    epsilon : float or "auto"
        With "auto", it is ``(n_arms * log(t) / t) ** (1/3)`` at step t.
    random_state : int, RandomState or None
        Seeds the random choices.

    Attributes
    ----------
    counts_, means_ : (n_arms,) ndarray
        How often each arm was updated, and its mean reward.

    Examples
    --------
    >>> bandit = EpsilonGreedy(2, epsilon=0, random_state=0)
    >>> bandit.update(0, 0.2)
    >>> bandit.update(1, 0.7)
    >>> bandit.select()
    1
    """

    _saved_fields: ClassVar[Fields] = {
        "_source": RANDOM_STATE,
        "reward_range": OrNone(Tuple(NUMBER, NUMBER)),
    }

    def __init__(
        self, n_arms: int, epsilon: float | str = "auto", *, random_state: Seed = None
    ) -> None:
        super().__init__(n_arms)
        automatic = isinstance(epsilon, str) and epsilon == "auto"
        self.epsilon = epsilon if automatic else check_number("epsilon", epsilon, 0, 1, "[]")
        self._source = own_source(random_state)

    def select(self) -> int:
        """Return the arm to play, from 0."""
        arm = self._untried()
        if arm is not None:
            return arm
        if self._source.random() < self._current_epsilon():
            return int(self._source.randint(self.n_arms))
        return int(self.means_.argmax())

    def _current_epsilon(self) -> float:
        if not isinstance(self.epsilon, str):
            return self.epsilon
        t = self.n_steps_ + 1
        return math.cbrt(self.n_arms * math.log(t) / t)

    def _unkept_parameters(self) -> Values:
        return {"random_state": 0}  # the saved source takes its place


class UCB1(Bandit):
    """Plays the highest ``mean + sqrt(2 log(t) / count)`` (Auer, Cesa-Bianchi and Fischer, 2002).

    Parameters
    ----------
    n_arms : int
        The number of actions to choose among.
    exploration : float
        The root is multiplied by this, and by the width of the range.
    reward_range : (float, float) or None
        With None, any reward is taken, and the range is that of the rewards so far.

    Attributes
    ----------
    counts_, means_ : (n_arms,) ndarray
        How often each arm was updated, and its mean reward.

    Examples
    --------
    >>> bandit = UCB1(3)
    >>> for _ in range(200):
    ...     arm = bandit.select()
    ...     bandit.update(arm, [0.1, 0.9, 0.2][arm])
    >>> int(bandit.counts_.argmax())
    1
    """

    def __init__(
        self, n_arms: int, exploration: float = 1.0, *, reward_range: ArrayLike | None = (0, 1)
    ) -> None:
        super().__init__(n_arms, reward_range)
        self.exploration = check_number("exploration", exploration)

    def select(self) -> int:
        """Return the arm to play, from 0."""
        arm = self._untried()
        if arm is not None:
            return arm
        bonus = (
            self.exploration * self._width() * np.sqrt(2 * math.log(self.n_steps_) / self.counts_)
        )
        return int((self.means_ + bonus).argmax())


class ThompsonSampling(Bandit):
    """Plays each arm with the posterior chance that it is the best.

    Parameters
    ----------
    n_arms : int
        The number of actions to choose among.
    likelihood : {"bernoulli", "gaussian"}
        Bernoulli's has a uniform prior, and counts a reward in [0, 1] as a success with that chance
        (Agrawal and Goyal, 2012). The Gaussian has a flat prior, and takes any reward.
    noise : float, optional
        The Gaussian's standard deviation. By default each arm's is learnt, from a prior that counts
        as one deviation of half the range of the rewards so far.
    random_state : int, RandomState or None
        Seeds the random choices.

    Attributes
    ----------
    counts_, means_ : (n_arms,) ndarray
        How often each arm was updated, and its mean reward.

    Examples
    --------
    >>> bandit = ThompsonSampling(2, random_state=0)
    >>> for _ in range(100):
    ...     arm = bandit.select()
    ...     bandit.update(arm, arm == 1)
    >>> int(bandit.counts_.argmax())
    1
    """

    _squares: Vector | None = None  # of each arm's deviations from its mean, if noise is learnt

    _saved_fields: ClassVar[Fields] = {
        "_source": RANDOM_STATE,
        "_successes": Numbers("n_arms"),
        "_squares": optional(Numbers("n_arms")),
        "reward_range": OrNone(Tuple(NUMBER, NUMBER)),
    }

    def __init__(
        self,
        n_arms: int,
        likelihood: str = "bernoulli",
        *,
        noise: float | None = None,
        random_state: Seed = None,
    ) -> None:
        self.likelihood = check_choice("likelihood", likelihood, ["bernoulli", "gaussian"])
        super().__init__(n_arms, (0, 1) if likelihood == "bernoulli" else None)
        self.noise = None if noise is None else check_positive("noise", noise)
        self._source = own_source(random_state)
        self._successes = np.zeros(n_arms)
        if likelihood == "gaussian" and noise is None:
            self._squares = np.zeros(n_arms)

    def select(self) -> int:
        """Return the arm to play, from 0."""
        if self.likelihood == "bernoulli":
            draws = self._source.beta(1 + self._successes, 1 + self.counts_ - self._successes)
            return int(draws.argmax())
        arm = self._untried()
        if arm is not None:
            return arm
        if self._squares is None:
            spreads = cast(float, self.noise) / np.sqrt(self.counts_)
            errors = spreads * self._source.standard_normal(self.n_arms)
        else:
            # With an unknown variance, the posterior of a mean is Student's distribution.
            spreads = np.hypot(np.sqrt(self._squares), self._width() / 2) / self.counts_
            errors = spreads * self._source.standard_t(self.counts_)
        return int((self.means_ + errors).argmax())

    def _learn(self, arm: int, reward: float) -> None:
        if self.likelihood == "bernoulli":
            if self._source.random() < reward:
                self._successes[arm] += 1
        elif self._squares is not None:
            count = self.counts_[arm]
            self._squares[arm] += (reward - self.means_[arm]) ** 2 * (count / (count + 1))

    def _unkept_parameters(self) -> Values:
        return {"random_state": 0}  # the saved source takes its place


class Exp3(Bandit):
    """Exponential weights on estimated losses, for rewards that an adversary may set.

    By default the rate at step t is ``sqrt(log(n_arms) / (t * n_arms))``, which needs no horizon
    (Bubeck and Cesa-Bianchi, 2012). A loss is divided by the arm's chance plus half the rate (Neu,
    2015), so that one unlucky draw cannot bury an arm. Each `update` must follow its own `select`.

    Parameters
    ----------
    n_arms : int
        The number of actions to choose among.
    learning_rate : float, optional
        A fixed rate.
    reward_range : (float, float)
        The lowest and the highest reward. One outside them is refused.
    random_state : int, RandomState or None
        Seeds the random choices.

    Attributes
    ----------
    counts_, means_ : (n_arms,) ndarray
        How often each arm was updated, and its mean reward.
    probabilities_ : (n_arms,) ndarray
        The chance of each arm in the next `select`.

    Examples
    --------
    >>> bandit = Exp3(2, random_state=0)
    >>> for _ in range(100):
    ...     arm = bandit.select()
    ...     bandit.update(arm, arm == 1)
    >>> int(bandit.probabilities_.argmax())
    1
    """

    _saved_fields: ClassVar[Fields] = {
        "_source": RANDOM_STATE,
        "_losses": Numbers("n_arms"),
    }

    def __init__(
        self,
        n_arms: int,
        learning_rate: float | None = None,
        *,
        reward_range: ArrayLike | None = (0, 1),
        random_state: Seed = None,
    ) -> None:
        super().__init__(n_arms, () if reward_range is None else reward_range)
        if learning_rate is not None:
            learning_rate = check_positive("learning_rate", learning_rate)
        self.learning_rate = learning_rate
        self._losses = np.zeros(n_arms)
        self._source = own_source(random_state)

    @property
    def _rate(self) -> float:
        k = self.n_arms
        return self.learning_rate or math.sqrt(math.log(k) / ((self.n_steps_ + 1) * k))

    @property
    def probabilities_(self) -> Vector:
        """The chance of each arm in the next `select`."""
        weights = np.exp(self._rate * (self._losses.min() - self._losses))
        return weights / weights.sum()

    def select(self) -> int:
        """Return the arm to play, from 0."""
        return draw_weighted(self.probabilities_, self._source.random())

    def _learn(self, arm: int, reward: float) -> None:
        self._losses[arm] += (1 - reward) / (self.probabilities_[arm] + self._rate / 2)

    def _unkept_parameters(self) -> Values:
        return {"random_state": 0}  # the saved source takes its place
