"""The best reward per step in the long run."""

import functools

import numpy as np

from steepest._backends import bellman
from steepest._backends.bellman import Backup
from steepest._backends.bellman.model import Model
from steepest._base.monitor import Monitor
from steepest._base.types import Indices, Mask, Vector
from steepest.mdp._evaluation import PolicyEquations
from steepest.mdp._graph import chain_of, closed_classes, leading_to
from steepest.mdp._iteration import LINEAR_SWEEPS, Budget, myopic_backup
from steepest.mdp._model import MDP, check_mdp
from steepest.mdp._results import AverageSolution
from steepest.mdp._solve import check_reached
from steepest.mdp._tolerance import check_tol, default_tolerance

_SWEEPS = 100  # of relative value iteration, before policy iteration takes over
_DAMPING = 0.75  # keeps a periodic chain from swinging for ever
# A correction of a policy's values looks so many steps ahead, and further whenever it is slow.
_FIRST_HORIZON = 1e4
_LAST_HORIZON = 1e12
_HORIZON_GROWTH = 100
_MAX_CORRECTIONS = 30
_REDUCTION = 1e-3  # of the errors, that a correction aims for
_SLOW = 0.3  # of the errors is left by a slow correction
_GAIN_SHARE = 1e-3  # the default's most relative error, which binds where rewards are rare
_SAME_GAIN = 1e-9  # the most that two equal gains may differ by, as a share of the values


def average_reward(
    mdp: MDP, tol: float | None = None, *, max_iter: int | None = None, verbose: bool = False
) -> AverageSolution:
    """Find the best reward per step, and a policy that earns it. The discount is not used.

    The best reward per step must be the same from every start. It is if each state can lead to
    every other, or is only passed through.

    Parameters
    ----------
    mdp : MDP
        A model with no terminal state.
    tol : float, optional
        The most that the gain may be wrong by. The default follows the rewards, as in `solve`.
    max_iter : int, optional
        By default, the limit is the work of a million sweeps.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    solution : AverageSolution
        The gain, the relative values and the policy.

    Examples
    --------
    >>> round(average_reward(MDP([[[0, 1], [1, 0]]], [3, 0], 1)).gain, 6)
    1.5
    """
    model = check_mdp(mdp)._model._replace(discount=1.0)
    precision = mdp._precision
    tol = check_tol(tol)
    aim, enough = default_tolerance(myopic_backup(model)) if tol is None else (tol, tol)
    if model.terminal.any():
        raise ValueError("mdp has episodes that end, so it has no long run. Use solve.")
    values: Vector = np.zeros(model.n_states)
    policy_iteration = _PolicyIteration(mdp, model, enough)
    sweep = bellman.Sweeper(model)
    off_one = max(precision.most_sum - 1, 1 - precision.least_sum)
    with Monitor(verbose, "solving", "iterations", measure="within") as monitor:
        budget = Budget(max_iter, monitor)
        while True:
            # The gain of any start lies between the least and the most change (Odoni, 1969).
            step = sweep(values)
            rounding = 2 * precision.rounding(step.magnitude) + off_one * step.magnitude
            bound = (step.most_change - step.least_change) / 2 + rounding
            sweeping = monitor.count < _SWEEPS
            budget.record(bound, 1 if sweeping else LINEAR_SWEEPS)
            gain = (step.most_change + step.least_change) / 2
            goal = min(aim, _GAIN_SHARE * abs(gain)) if tol is None else tol
            if bound <= max(goal, 2 * rounding) or budget.spent:
                break
            if not sweeping and bound <= enough and not policy_iteration.is_ergodic:
                break
            if sweeping:
                values = values + _DAMPING * (step.values - values)
            else:
                better = policy_iteration.evaluate(values, step, goal)
                if better is None:
                    break
                values = better
            values = values - values[0]
    check_reached("the gain", bound, enough, budget)
    return AverageSolution(
        mdp,
        mdp._outer_values(values),
        mdp._policy(step.choices),
        bound,
        bound <= enough,
        "relative_value_iteration" if sweeping else "policy_iteration",
        monitor.history,
        -gain if mdp.minimize else gain,
    )


class _PolicyIteration:
    """Policy iteration, with each policy made to lead from every state to its best class."""

    def __init__(self, mdp: MDP, model: Model, tol: float) -> None:
        self._mdp = mdp
        self._model = model
        self._tol = tol
        self._equations = PolicyEquations()
        self._horizon = _FIRST_HORIZON
        self._tried: set[int] = set()
        self._solved: set[int] = set()

    @functools.cached_property
    def _classes(self) -> Indices:
        return closed_classes(self._model)

    @property
    def is_ergodic(self) -> bool:
        return not self._other_classes().any()

    def _other_classes(self) -> Mask:
        return (self._classes >= 0) & (self._classes != self._classes.max())

    def evaluate(self, values: Vector, step: Backup, goal: float) -> Vector | None:
        """Return the relative values of the greedy policy, or None if they have been solved for.

        A policy's first values are rough.
        """
        model = self._model
        if not self.is_ergodic:
            raise self._unequal(int(self._other_classes().argmax()), int(self._classes.max()))
        pairs = model.pairs_of(step.choices)
        recurrent = closed_classes(chain_of(model, pairs)) >= 0
        changes = np.where(recurrent, step.values - values, -np.inf)
        anchor = int(np.where(self._classes >= 0, changes, -np.inf).argmax())
        pairs = leading_to(model, pairs, np.array([anchor]))
        key = hash(pairs.tobytes())
        if key in self._solved:
            if changes.max() > changes[anchor] + max(self._tol, _SAME_GAIN * step.magnitude):
                raise self._unequal(int(changes.argmax()), anchor)
            return None
        chain = chain_of(model, pairs)
        if key not in self._tried:
            self._tried.add(key)
            return values + self._correction(chain, _errors(chain, values, anchor), goal / 4)
        self._solved.add(key)
        return self._relative_values(chain, values, anchor, goal / 4)

    def _relative_values(self, chain: Model, values: Vector, anchor: int, goal: float) -> Vector:
        errors = _errors(chain, values, anchor)
        for _ in range(_MAX_CORRECTIONS):
            before = np.abs(errors).max()
            values = values + self._correction(chain, errors, goal)
            errors = _errors(chain, values, anchor)
            after = np.abs(errors).max()
            if after <= max(goal, self._mdp._precision.rounding(np.abs(values).max())):
                break
            if after > _SLOW * before:
                if self._horizon >= _LAST_HORIZON:
                    break
                self._horizon *= _HORIZON_GROWTH
        return values

    def _correction(self, chain: Model, errors: Vector, goal: float) -> Vector:
        """Return the discounted sums of the errors, less a constant.

        With no discount, a trap that takes astronomically long to leave would swamp the equations.
        """
        ahead = chain._replace(rewards=errors, discount=1 - 1 / self._horizon)
        aim = max(goal / 2, _REDUCTION * np.abs(errors).max())
        sums = self._equations.solve(ahead, np.zeros(chain.n_states), aim).values
        return sums - sums[0]

    def _unequal(self, one: int, other: int) -> ValueError:
        name = self._mdp._states.name
        return ValueError(
            f"mdp is not ergodic: {name(other)} can never lead to {name(one)}, so the reward per "
            "step may depend on the start. Use solve, with a discount near 1."
        )


def _errors(chain: Model, values: Vector, anchor: int) -> Vector:
    """Return how much more each state gains in a step than the anchor does."""
    gains = bellman.action_values(chain, values) - values
    return gains - gains[anchor]
