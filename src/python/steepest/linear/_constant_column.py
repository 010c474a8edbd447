"""LIBLINEAR's intercept, which is the weight of a constant column and so is penalised."""

import numpy as np
import scipy.sparse as sp

from steepest._base.parameters import check_number
from steepest._base.types import Matrix
from steepest.linear._problem import Solution

# The square of intercept_scaling stays in range within this factor of 1.
_RANGE = 1e90


def check_scaling(intercept_scaling: object) -> float:
    return check_number("intercept_scaling", intercept_scaling, 1 / _RANGE, _RANGE)


def with_constant_column(X: Matrix, scaling: float) -> Matrix:
    """Return X in float64, with a last column that holds ``scaling``."""
    constant = np.full((X.shape[0], 1), scaling)
    if isinstance(X, np.ndarray):
        return np.hstack([X, constant])
    return sp.hstack([X, sp.csr_array(constant)], format="csr")


def intercept_to_column(model: Solution, scaling: float) -> Solution:
    coef = np.column_stack([model.coef, model.intercept / scaling])
    return model._replace(coef=coef, intercept=np.zeros(len(coef)))


def column_to_intercept(model: Solution, scaling: float) -> Solution:
    coef = np.ascontiguousarray(model.coef[:, :-1])
    return model._replace(coef=coef, intercept=scaling * model.coef[:, -1])
