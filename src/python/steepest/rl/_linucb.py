"""A bandit whose rewards are linear in a context."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.fields import Fields, optional
from steepest._base.kinds import COUNT, NUMBER, Numbers, OrNone, Tuple
from steepest._base.parameters import (
    check_integer,
    check_number,
    refusal,
)
from steepest._base.types import Block
from steepest._validation.arrays import finite_array
from steepest.rl._bandits import Bandit

_MAX_ENTRIES = 2**28  # of all arms' matrices together
_MAX_CONTEXT = 1e100


class LinUCB(Bandit):
    """Plays the highest confidence bound of a ridge regression for each arm (Li et al., 2010).

    Parameters
    ----------
    n_arms : int
        The number of actions to choose among.
    n_features : int
        Of a context, which is one vector for all arms, or a row for each. There is no intercept.
    alpha : float, optional
        The width of the bound, in standard errors for noise of size 1. By default it is the root
        mean square of the rewards other than 0, so that their scale does not matter. For clicks,
        that is 1.
    ridge : float
        The penalty.

    Attributes
    ----------
    coef_ : (n_arms, n_features) ndarray
        The coefficients of each arm's regression.

    Examples
    --------
    >>> bandit = LinUCB(2, n_features=2)
    >>> for context in [[1, 0], [0, 1]] * 20:
    ...     arm = bandit.select(context)
    ...     bandit.update(arm, context[arm])
    >>> bandit.select([0, 1])
    1
    """

    _mean_square = 0.0  # of the rewards other than 0
    _n_rewards = 0

    _saved_fields: ClassVar[Fields] = {
        "coef_": Numbers("n_arms", "n_features"),
        "_roots": Numbers("n_arms", "n_features", "n_features"),
        "_context": OrNone(Numbers("n_arms", "n_features")),
        "_mean_square": optional(NUMBER),
        "_n_rewards": optional(COUNT),
        "reward_range": OrNone(Tuple(NUMBER, NUMBER)),
    }

    def __init__(
        self, n_arms: int, n_features: int, alpha: float | None = None, *, ridge: float = 1.0
    ) -> None:
        super().__init__(n_arms)
        self.n_features = check_integer(
            "n_features", n_features, 1, math.isqrt(_MAX_ENTRIES // self.n_arms)
        )
        self.alpha = None if alpha is None else check_number("alpha", alpha)
        self.ridge = check_number("ridge", ridge, 1e-12)
        self.coef_ = np.zeros((n_arms, n_features))
        # Each inverse of X'X + ridge is kept as root' root, which rounding cannot make indefinite.
        self._roots = np.tile(np.eye(n_features) / math.sqrt(ridge), (n_arms, 1, 1))
        self._context: Block | None = None

    def _remember(self, context: ArrayLike | None) -> Block:
        rows = finite_array("context", context)
        if rows.shape not in (self.coef_.shape, self.coef_.shape[1:]):
            raise refusal(
                "The shape of context", f"({self.n_features},) or {self.coef_.shape}", rows.shape
            )
        if np.abs(rows).max() > _MAX_CONTEXT:
            raise ValueError("context has values whose squares overflow. Rescale it.")
        self._context = np.broadcast_to(rows, self.coef_.shape)
        return self._context

    def select(self, context: ArrayLike | None = None) -> int:
        """Return the arm to play in this context.

        Parameters
        ----------
        context : (n_features,) or (n_arms, n_features) array-like
            One vector of features for all the arms, or a row for each.
        """
        rows = self._remember(context)
        widths = np.linalg.norm(np.einsum("aij,aj->ai", self._roots, rows), axis=1)
        alpha = (math.sqrt(self._mean_square) or 1.0) if self.alpha is None else self.alpha
        return int((np.einsum("ai,ai->a", self.coef_, rows) + alpha * widths).argmax())

    def update(self, arm: int, reward: float, context: ArrayLike | None = None) -> None:
        """Learn the reward that an arm gave.

        Parameters
        ----------
        arm : int
            The arm that was played, counted from 0.
        reward : float or bool
            What it paid. True counts as 1.
        context : array-like, optional
            By default the last one.
        """
        if context is not None or self._context is None:
            self._remember(context)
        super().update(arm, reward)

    def _learn(self, arm: int, reward: float) -> None:
        if reward:
            self._n_rewards += 1
            self._mean_square += (reward * reward - self._mean_square) / self._n_rewards
        x = np.asarray(self._context)[arm]
        root = self._roots[arm]
        whitened = root @ x
        direction = whitened @ root
        spread = 1 + whitened @ whitened
        self.coef_[arm] += direction * ((reward - self.coef_[arm] @ x) / spread)
        root -= np.outer(whitened, direction / (spread + math.sqrt(spread)))
