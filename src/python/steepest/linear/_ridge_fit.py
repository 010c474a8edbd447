"""Ridge regression as a problem for the engine."""

import numpy as np
from sklearn.utils import assert_all_finite

from steepest._base.estimator import warn_unconverged
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Matrix, Vector
from steepest._linalg.centred import CentredMatrix, centred
from steepest._validation.plain import has_finite_sum
from steepest.linear._losses.regression import Squared
from steepest.linear._penalties.base import Penalty
from steepest.linear._penalties.by_score import RidgeByScore
from steepest.linear._penalties.elastic import Elastic
from steepest.linear._problem import Problem, Solution
from steepest.linear._solvers.base import Settings
from steepest.linear._solvers.registry import solve
from steepest.linear._solvers.squares.solvers import (
    AFFORDABLE_SIDE,
    SMALL_SIDE,
    STEPS_BEFORE_FACTORISING,
    ActiveSet,
    Cholesky,
)
from steepest.linear._solvers.squares.tall import solve_tall

DEFAULTS = Settings(max_iter=20_000)


def checked_centred(X: Matrix, weights: Vector, centre: bool) -> CentredMatrix:
    """Return X less its means, after the check for NaN and infinity that was put off."""
    if not has_finite_sum(X if isinstance(X, np.ndarray) else X.data):
        assert_all_finite(X, input_name="X")
    return centred(X, weights, centre=centre)


def fit_ridge(
    X: Matrix,
    y: Block,
    weights: Vector,
    alphas: Vector,
    settings: Settings,
    *,
    centre: bool,
    positive: bool,
    verbose: object = False,
) -> Solution:
    """As `solve_ridge`, for an X that is not yet known to be finite."""
    if not positive and settings.solver in ("auto", Cholesky.name):
        found = solve_tall(X, y, weights, np.full(y.shape[1], alphas), centre)
        if found is not None:
            return found
    matrix = checked_centred(X, weights, centre)
    return solve_ridge(matrix, y, weights, alphas, settings, positive=positive, verbose=verbose)


def solve_ridge(
    matrix: CentredMatrix,
    y: Block,
    weights: Vector,
    alphas: Vector,
    settings: Settings,
    *,
    positive: bool = False,
    verbose: object = False,
) -> Solution:
    """Minimise half of ridge's objective. ``alphas`` has one value, or one for each target."""
    penalty: Penalty = Elastic(l2=float(alphas[0]), positive=positive)
    if len(alphas) > 1 and alphas.min() < alphas.max():
        penalty = RidgeByScore(alphas, positive)
    problem = Problem(matrix, y, weights, Squared(), penalty)
    with Monitor(verbose) as monitor:
        if positive and matrix.is_sparse and min(matrix.shape) > SMALL_SIDE:
            found = _solve_each_positive(problem, np.resize(alphas, y.shape[1]), settings, monitor)
        else:
            found = solve(problem, settings, None, monitor)
    warn_if_unconverged(found, settings.tol)
    return found


def _solve_each_positive(
    problem: Problem, alphas: Vector, settings: Settings, monitor: Monitor
) -> Solution:
    """Each target gets its own alpha and gap, and the exact method if coordinate descent stalls."""
    can_factorise = min(problem.matrix.shape) <= AFFORDABLE_SIDE
    if can_factorise:
        settings = settings._replace(max_iter=min(settings.max_iter, STEPS_BEFORE_FACTORISING))
    parts = []
    for target, alpha in zip(problem.targets.T, alphas.tolist(), strict=True):
        own = problem._replace(targets=target[:, None], penalty=Elastic(l2=alpha, positive=True))
        found = solve(own, settings, None, monitor)
        if can_factorise and not found.converged:
            found = solve(own, settings._replace(solver=ActiveSet.name), None, monitor)
        parts.append(found)
    coef = np.vstack([part.coef for part in parts])
    intercept = np.concatenate([part.intercept for part in parts])
    gaps = np.array([part.gap for part in parts])
    steps = np.array([part.n_iter for part in parts])
    converged = all(part.converged for part in parts)
    return Solution(coef, intercept).judged(parts[-1].solver, gaps, steps, converged)


def warn_if_unconverged(found: Solution, tol: float) -> None:
    if not found.converged:
        shortfall = found.shortfall or f"stopped short of tol={tol:g}"
        warn_unconverged(
            f"The solver {found.solver!r} {shortfall} after {found.n_iter} steps. "
            "Raise max_iter or alpha."
        )
