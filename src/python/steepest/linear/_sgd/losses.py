"""The losses of stochastic gradient descent: the built-in ones by name, and a user's own."""

import math
from collections.abc import Sequence

import numpy as np

from steepest._backends.sgd import Kind, Loss
from steepest._base.monitor import DivergenceError
from steepest._base.parameters import check_number, refusal
from steepest._base.types import Block, Vector
from steepest.linear._losses.compiled import ROLES, compile_function, require_finite

REGRESSION_LOSSES = ("squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive")
MARGIN_LOSSES = ("hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron")
ALL_LOSSES = MARGIN_LOSSES + REGRESSION_LOSSES
_USUAL_EPSILON = 0.1


def losses_by_name(names: Sequence[str]) -> dict[str, Loss]:
    return {name: check_loss(name, _USUAL_EPSILON) for name in names}


def check_loss(loss: object, epsilon: object, names: Sequence[str] = ALL_LOSSES) -> Loss:
    """Return a loss as the kernels take it. A pair of functions is compiled."""
    epsilon = check_number("epsilon", epsilon)
    if isinstance(loss, str) and loss in names:
        return Loss(Kind[loss.upper()], epsilon)
    if isinstance(loss, tuple | list) and len(loss) == 2 and all(map(callable, loss)):
        return Loss(Kind.CUSTOM, epsilon, *map(compile_function, ROLES, loss))
    listed = ", ".join(map(repr, names))
    raise refusal("loss", f"one of {listed}, or a pair of functions (value, derivative)", loss)


def total_losses(loss: Loss, outcomes: Block) -> Vector:
    """Return each model's sum of losses from `sgd_epoch`, or raise the reason that one stopped."""
    totals = outcomes[:, 0]
    for *_, score, target in outcomes[~np.isfinite(totals)].tolist():
        if loss.kind == Kind.CUSTOM and math.isfinite(score):
            for role in ROLES:
                require_finite(role, getattr(loss, role), score, target)
        raise DivergenceError("the loss overflowed")
    return totals
