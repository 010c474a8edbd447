"""What follows from a given policy."""

import numpy as np

from steepest._base.estimator import warn_unconverged
from steepest._base.types import Vector
from steepest.mdp._auto import auto
from steepest.mdp._bounds import precision_of
from steepest.mdp._graph import closed_classes
from steepest.mdp._iteration import Budget
from steepest.mdp._linear import Equations, chain_matrix, with_gains
from steepest.mdp._model import MDP, check_mdp
from steepest.mdp._plateaus import Request
from steepest.mdp._policies import Policy, chain_under
from steepest.mdp._solve import check_reached, solve_model
from steepest.mdp._tolerance import check_tol

_EVALUATION_TOL = 1e-9
# For a stationary distribution: the residual to aim for, and the imbalance that gives a warning.
_RESIDUAL = 1e-15
_MAX_IMBALANCE = 1e-9


def evaluate(mdp: MDP, policy: Policy, tol: float | None = None) -> Vector:
    """Return the expected sum of discounted rewards from each state, under a policy.

    Parameters
    ----------
    mdp : MDP
        The model.
    policy : Solution, array or dict
        A `Solution`; the index of an action for each state; (S, A) probabilities; or a dict from
        each state's label to an action's label, or to a dict of probabilities. Terminal states
        are not read.
    tol : float, optional
        The error to aim for. It warns if the error may exceed this times the largest value, or 1.
        The default is as in `solve`, with 1e-9 for 1e-6.

    Returns
    -------
    values : (S,) ndarray
        In the order of ``mdp.states``.

    Examples
    --------
    >>> evaluate(MDP([[[1.0]], [[1.0]]], [[0, 2]], 0.9), [[0.5, 0.5]]).round(6)
    array([10.])
    """
    chain = chain_under(check_mdp(mdp), policy)
    tol = check_tol(tol)
    request = Request(auto, tol, Budget.unlimited(), _EVALUATION_TOL)
    found, enough, _ = solve_model(mdp, chain, precision_of(chain), request)
    largest = float(np.abs(found.values).max(initial=0, where=np.isfinite(found.values)))
    enough = max(enough, (tol or _EVALUATION_TOL) * largest)
    check_reached("the values", found.error_bound, enough, request.budget)
    return mdp._outer_values(found.values)


def stationary_distribution(mdp: MDP, policy: Policy) -> Vector:
    """Return the share of its time that an endless run of the policy spends in each state.

    Parameters
    ----------
    mdp : MDP
        The model. A terminal state keeps a run that reaches it.
    policy : Solution, array or dict
        As in `evaluate`.

    Returns
    -------
    shares : (S,) ndarray
        They sum to 1.

    Raises
    ------
    ValueError
        If the shares depend on the start.

    Examples
    --------
    >>> stationary_distribution(MDP([[[0.9, 0.1], [0.3, 0.7]]], [0, 0], 1), [0, 0])
    array([0.75, 0.25])
    """
    chain = chain_under(check_mdp(mdp), policy)._replace(discount=1.0)
    classes = closed_classes(chain)[: mdp.n_states]
    firsts = np.unique(classes[classes >= 0])
    if (
        chain.n_states > mdp.n_states
        and chain.probabilities[chain.successors == mdp.n_states].any()
    ):
        raise ValueError("Episodes end under this policy, so it has no stationary distribution.")
    if len(firsts) > 1:
        one, other = map(mdp._states.name, firsts[:2])
        raise ValueError(
            f"Under this policy, {one} and {other} never lead to each other, and each recurs. "
            "So there is more than one stationary distribution."
        )
    states = np.flatnonzero(classes >= 0)
    anchors = np.zeros(len(states), np.int64)
    matrix, _ = chain_matrix(chain)
    system = with_gains(matrix[states][:, states], anchors)
    right = np.zeros(len(states))
    right[0] = 1
    start = np.full(len(states), 1 / len(states))
    found = Equations().solve(system, right, start, _RESIDUAL, transposed=True).clip(0)
    imbalance = np.abs(system.T @ found - right).sum()
    if imbalance > _MAX_IMBALANCE and len(states) > 1:
        warn_unconverged(f"The distribution is not stationary: a step moves {imbalance:.3g} of it.")
    shares = np.zeros(mdp.n_states)
    shares[states] = found / found.sum()
    return shares
