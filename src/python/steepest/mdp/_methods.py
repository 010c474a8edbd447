"""The methods of `solve`. Each improves a run's values until the run says to stop."""

import functools
from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

from steepest._backends.bellman.model import VALUES, owners
from steepest._linalg.lapack import interruptible
from steepest.mdp._auto import auto
from steepest.mdp._gauss_seidel import gauss_seidel
from steepest.mdp._iteration import Iteration
from steepest.mdp._modified import modified_policy_iteration
from steepest.mdp._policy_iteration import policy_iteration

_LARGEST_COST = 1e15  # in a linear program, since HiGHS takes 1e20 as infinite
_LARGE_PROGRAM = 1000  # pairs


def value_iteration(run: Iteration) -> None:
    run.method = "value_iteration"
    run.visit(np.zeros(run.model.n_states), detail=VALUES)
    while run.is_unfinished:
        run.visit(run.step.values, detail=VALUES)


def linear_program(run: Iteration) -> None:
    """Find the least values that no action betters. Policy iteration mends HiGHS's tolerances."""
    model = run.model
    n_pairs = len(model.rewards)
    state = owners(model.first_pair)
    own = sp.csr_array((np.ones(n_pairs), state, np.arange(n_pairs + 1)), (n_pairs, model.n_states))
    # HiGHS's tolerances are absolute.
    scale = run.myopic.magnitude or 1
    costs = np.clip(-model.rewards, -_LARGEST_COST * scale, _LARGEST_COST * scale) / scale
    bounds = np.where(model.terminal[:, None], 0, [-np.inf, np.inf])
    result = interruptible(
        functools.partial(linprog, np.ones(model.n_states)),
        model.discount * model.transitions - own,
        large=n_pairs > _LARGE_PROGRAM,
        b_ub=costs,
        bounds=bounds,
        method="highs",
    )
    if result.success:
        run.visit(np.where(model.terminal, 0.0, result.x * scale))
    policy_iteration(run)
    if result.success:
        run.method = "linear_program"


METHODS: dict[str, Callable[[Iteration], None]] = {
    "auto": auto,
    "value_iteration": value_iteration,
    "gauss_seidel": gauss_seidel,
    "policy_iteration": policy_iteration,
    "modified_policy_iteration": modified_policy_iteration,
    "linear_program": linear_program,
}
