"""The best probability of reaching a target, and the best expected reward on the way."""

import numpy as np

from steepest._backends.bellman.model import Model
from steepest._base.estimator import warn_unconverged
from steepest._base.parameters import check_flag, check_integer, check_positive
from steepest._base.types import Indices, Integers, Mask, Vector
from steepest.mdp._auto import auto
from steepest.mdp._bounded import solve_bounded
from steepest.mdp._bounds import UNIT
from steepest.mdp._endings import (
    reaching,
    stopped_at,
    where_every_policy_ends,
    where_some_policy_ends,
)
from steepest.mdp._faults import NO_LABELS, NoFiniteValueError, shown
from steepest.mdp._graph import leading_to, mask_of
from steepest.mdp._iteration import Budget
from steepest.mdp._labels import Terminal
from steepest.mdp._model import MDP, check_mdp
from steepest.mdp._plateaus import Request
from steepest.mdp._relative import Bracket
from steepest.mdp._results import Reachability
from steepest.mdp._sums import best_sums, errors_of, is_wide
from steepest.mdp._undiscounted import solve_undiscounted

_NO_SWITCHES = np.empty((0, 3), np.int64)
_MAX_STEPS = 2**62


def reach_probability(
    mdp: MDP,
    target: Terminal,
    *,
    minimize: bool = False,
    avoid: Terminal = None,
    steps: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
) -> Reachability:
    """Find the greatest or least probability of reaching a target, and a policy that attains it.

    These are PRISM's ``Pmax=? [F target]`` and ``Pmin=?``. Rewards and the discount play no part.

    Parameters
    ----------
    mdp : MDP
        The model, or a Markov chain as a model with one action.
    target : name, state, list of either, or a flag for each state
        A name is one of ``mdp.labels``.
    minimize : bool
        Find the least probability.
    avoid : as ``target``, optional
        A run fails if it meets one of these first, as in ``!avoid U target``.
    steps : int, optional
        The most steps that a run may take.
    tol : float
        The most that a value may be wrong by, as a share of itself. A solve that falls short gives
        a ``ConvergenceWarning``, and its bounds are still true.
    max_iter : int
        The most times that the policy is improved.

    Returns
    -------
    result : Reachability
        The probabilities, their bounds and the policy.

    Examples
    --------
    >>> walk = [[1, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 0.5, 0, 0.5], [0, 0, 0, 1]]
    >>> reach_probability(MDP([walk], [0] * 4, 1), 3).values.round(4)
    array([0.    , 0.3333, 0.6667, 1.    ])
    """
    goal = _states_named(check_mdp(mdp), "target", target)
    stops = goal if avoid is None else goal | _states_named(mdp, "avoid", avoid)
    minimize = check_flag("minimize", minimize)
    tol = check_positive("tol", tol)
    max_iter = check_integer("max_iter", max_iter)
    model, kept = stopped_at(mdp._model._replace(discount=1.0), stops)
    model = model._replace(rewards=np.zeros(len(kept)))
    if steps is None:
        found = _probabilities(model, goal, minimize, tol, max_iter)
        return _result(mdp, found, kept, _meets(found, tol))
    steps = check_integer("steps", steps, 0)
    if steps > _MAX_STEPS:
        raise ValueError(f"steps must be at most {_MAX_STEPS:,}. Leave it out for no limit.")
    found, switches = solve_bounded(model, goal, minimize, steps)
    switches[:, 2] = mdp._pair_actions[kept[switches[:, 2]]]
    return _result(mdp, found, kept, _meets(found, tol), switches)


def reach_reward(
    mdp: MDP,
    target: Terminal,
    *,
    minimize: bool | None = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
) -> Reachability:
    """Find the least or greatest expected reward until a target, and a policy that earns it.

    These are PRISM's ``Rmin=? [F target]`` and ``Rmax=?``. A policy that may miss the target has an
    infinite sum. The discount plays no part.

    Parameters
    ----------
    mdp : MDP
        The model, or a Markov chain as a model with one action.
    target : name, state, list of either, or a flag for each state
        A name is one of ``mdp.labels``.
    minimize : bool, optional
        Find the least sum. By default this is ``mdp.minimize``.
    tol, max_iter : optional
        As in `reach_probability`. If rewards have both signs, ``tol`` is absolute.

    Returns
    -------
    result : Reachability
        The expected sums, their bounds and the policy.

    Raises
    ------
    ValueError
        If rewards have both signs, and a cycle pays for ever or cancels out.

    Examples
    --------
    >>> tosses = [[0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0, 1]]
    >>> reach_reward(MDP([tosses], [1, 1, 1], 1), 2).values
    array([6., 4., 0.])
    """
    goal = _states_named(check_mdp(mdp), "target", target)
    minimize = mdp.minimize if minimize is None else check_flag("minimize", minimize)
    tol = check_positive("tol", tol)
    max_iter = check_integer("max_iter", max_iter)
    model, kept = stopped_at(mdp._model._replace(discount=1.0), goal)
    rewards = mdp._signed(model.rewards)
    has_negative = bool((rewards < 0).any())
    # Where the greatest sum of rewards is sought and some are negative, they are taken as costs.
    is_negated = has_negative and not minimize
    model = model._replace(rewards=0.0 - rewards if is_negated else rewards)
    finite = (
        where_some_policy_ends(model, goal)
        if minimize or is_negated
        else where_every_policy_ends(model, goal)
    )
    if (finite.model.rewards < 0).any():
        found = _signed_costs(mdp, finite.model, tol)
        converged = _meets(found, tol, np.ones(model.n_states))
    else:
        found = best_sums(
            finite.model, np.zeros(model.n_states), minimize or is_negated, tol, max_iter
        )
        found = _widened(found, mdp._precision.relative)
        converged = _meets(found, tol)
    values, lower, upper = (np.where(finite.infinite, np.inf, part) for part in found[:3])
    if is_negated:
        values, lower, upper = 0.0 - values, 0.0 - upper, 0.0 - lower
    found = Bracket(values, lower, upper, finite.original_pairs(found.pairs))
    return _result(mdp, found, kept, converged)


def _states_named(mdp: MDP, argument: str, given: Terminal) -> Mask:
    """Flag the states of the kernels' model. A label of the file comes before a state's own."""
    if given is None:
        raise ValueError(f"{argument} must be a label, states, or a flag for each state.")
    states = mdp._states
    mask = np.zeros(mdp._model.n_states, bool)
    if isinstance(given, str):
        given = [given]
    is_state = isinstance(given, tuple | frozenset) and states.find(given) is not None
    if isinstance(given, list | tuple | set | frozenset) and not is_state:
        names = {item for item in given if isinstance(item, str)}
        for name in names:
            if name in mdp._groups:
                mask[mdp._groups[name]] = True
            elif states.find(name) is None:
                hint = f"Its labels are {shown(list(mdp._groups))}." if mdp._groups else NO_LABELS
                raise ValueError(
                    f"{argument}: the model has no label or state {shown(name)}. {hint}"
                )
        given = [item for item in given if not (isinstance(item, str) and item in mdp._groups)]
    mask[: mdp.n_states] |= states.mask(argument, given)
    return mask


def _probabilities(model: Model, goal: Mask, minimize: bool, tol: float, max_iter: int) -> Bracket:
    """The graph gives the states of probability 0 and 1, and what to do in them."""
    never = ~reaching(model, mask_of(model), goal, "all" if minimize else "any")
    if minimize:
        sure = where_every_policy_ends(model, goal)
        pairs = sure.pairs
    else:
        sure = where_some_policy_ends(model, goal)
        no_pairs = np.full(model.n_states, -1)
        pairs = sure.original_pairs(leading_to(sure.model, no_pairs, np.flatnonzero(goal)))
    is_open = sure.infinite & ~never
    open_model, kept = stopped_at(model, ~is_open)
    found = best_sums(open_model, (~sure.infinite).astype(float), minimize, tol, max_iter)
    pairs[is_open] = kept[found.pairs[is_open]]
    return Bracket(found.values.clip(0, 1), found.lower, found.upper.clip(0, 1), pairs)


def _widened(found: Bracket, share: float) -> Bracket:
    """Allow for the rounding of the pairs' expected rewards."""
    return found._replace(lower=found.lower * (1 - share), upper=found.upper * (1 + share))


def _signed_costs(mdp: MDP, model: Model, tol: float) -> Bracket:
    """Costs that may cancel have no relative precision, so the solver for discount 1 takes them."""
    model = model._replace(rewards=0.0 - model.rewards)
    precision = mdp._precision._replace(least_sum=0.0)
    request = Request(auto, tol / 2, Budget.unlimited())
    try:
        found = solve_undiscounted(model, precision, request, -np.inf).answer
    except NoFiniteValueError as error:
        state = mdp._states.name(error.state)
        raise ValueError(f"The sum from {state} has no limit: it {error.problem}.") from None
    values = 0.0 - found.values
    slack = np.where(model.terminal, 0.0, found.error_bound + 2 * UNIT * np.abs(values))
    return Bracket(values, values - slack, values + slack, model.pairs_of(found.choices))


def _meets(found: Bracket, tol: float, scales: Vector | None = None) -> bool:
    """Warn unless each error is within ``tol`` times its scale, which by default is the value."""
    scales = found.lower if scales is None else scales
    n_wide = np.count_nonzero(is_wide(errors_of(found), tol, scales))
    if n_wide:
        warn_unconverged(
            f"The bounds on {n_wide:,} of the values are wider than tol={tol:g} allows: see lower "
            "and upper. Runs may last too many steps for rounding, or max_iter may be too low."
        )
    return not n_wide


def _result(
    mdp: MDP, found: Bracket, kept: Indices, converged: bool, switches: Integers = _NO_SWITCHES
) -> Reachability:
    """Where the choice does not matter, a state takes its first action."""
    pairs = np.append(kept, -1)[found.pairs]
    policy = mdp._policy(np.maximum(pairs - mdp._model.first_pair[:-1], 0))
    values, lower, upper = (part[: mdp.n_states] for part in found[:3])
    return Reachability(mdp, values, lower, upper, policy, switches, converged)
