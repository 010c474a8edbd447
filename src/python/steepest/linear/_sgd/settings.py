"""The checked parameters of stochastic gradient descent, and its schedules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from steepest._backends.sgd import Decay, Loss, Rates, Steps
from steepest._base.monitor import check_verbose
from steepest._base.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_positive,
)
from steepest._base.types import Indices
from steepest.linear._sgd.losses import check_loss

_DECAYS = {
    "constant": Decay.CONSTANT,
    "optimal": Decay.OPTIMAL,
    "invscaling": Decay.INVSCALING,
    "adaptive": Decay.ADAPTIVE,
    "pa1": Decay.CONSTANT,
    "pa2": Decay.CONSTANT,
}


class Schedule(NamedTuple):
    learning_rate: str
    eta0: float
    power_t: float

    def takes_steps_of(self, other: "Schedule") -> bool:
        """The "optimal" schedule reads neither eta0 nor power_t."""
        return self == other or self.learning_rate == other.learning_rate == "optimal"


class Settings(NamedTuple):
    loss: Loss
    l1: float
    l2: float
    fit_intercept: bool
    schedule: str
    rates: Rates
    # The first step whose weights are averaged, counted from 1. With 0, none is.
    average: int
    shuffle: bool
    max_iter: int
    tol: float | None
    patience: int
    # The share of the rows that is held out. It is 0 without early stopping.
    held_out: float
    warm_start: bool
    verbose: bool
    # The schedule is the default one, so steps that do not suit the data may be replaced.
    may_rescale: bool

    @property
    def passive(self) -> int:
        return {"pa1": 1, "pa2": 2}.get(self.schedule, 0)

    def rule(self, rows: Indices) -> Steps:
        """Return what the steps of all the epochs on these rows share."""
        return Steps(rows, np.empty(0), self.l2, self.l1, self.fit_intercept)


def _penalty_strengths(model: BaseEstimator, alpha: float) -> tuple[float, float]:
    """Return the strengths of the L1 and the L2 penalty."""
    penalty = check_choice("penalty", model.penalty, ("l2", "l1", "elasticnet", None))
    l1_ratio = 0.0
    if penalty == "elasticnet" or model.l1_ratio is not None:
        l1_ratio = check_number("l1_ratio", model.l1_ratio, 0, 1, "[]")
    if penalty is None:
        return 0.0, 0.0
    l1_share = {"l1": 1.0, "l2": 0.0, "elasticnet": l1_ratio}[penalty]
    return alpha * l1_share, alpha * (1 - l1_share)


def settings_of(
    model: BaseEstimator, losses: Sequence[str], passive_loss: str, default: Schedule
) -> Settings:
    """Check every parameter, also one that the others leave unused.

    ``default`` is the class's own schedule.
    """
    alpha = check_number("alpha", model.alpha)
    l1, l2 = _penalty_strengths(model, alpha)
    schedule = check_choice("learning_rate", model.learning_rate, tuple(_DECAYS))
    if schedule == "optimal" and alpha == 0:
        raise ValueError(
            "alpha must be positive with learning_rate='optimal', which divides by it."
        )
    held_out = check_number("validation_fraction", model.validation_fraction, 0, 1, "()")
    average = int(model.average) if isinstance(model.average, bool | np.bool_) else model.average
    settings = Settings(
        loss=check_loss(model.loss, model.epsilon, losses),
        l1=l1,
        l2=l2,
        fit_intercept=check_flag("fit_intercept", model.fit_intercept),
        schedule=schedule,
        rates=Rates(
            _DECAYS[schedule],
            check_positive("eta0", model.eta0),
            check_number("power_t", model.power_t),
            alpha,
        ),
        average=check_integer("average", average, 0),
        shuffle=check_flag("shuffle", model.shuffle),
        max_iter=check_integer("max_iter", model.max_iter),
        tol=None if model.tol is None else check_number("tol", model.tol),
        patience=check_integer("n_iter_no_change", model.n_iter_no_change),
        held_out=held_out if check_flag("early_stopping", model.early_stopping) else 0.0,
        warm_start=check_flag("warm_start", model.warm_start),
        verbose=check_verbose(model.verbose),
        # The perceptron's objective is least at zero, so it cannot judge a model.
        may_rescale=Schedule(schedule, model.eta0, model.power_t).takes_steps_of(default)
        and model.loss != "perceptron",
    )
    if settings.passive and model.loss != passive_loss:
        raise ValueError(f"learning_rate={schedule!r} works only with loss={passive_loss!r}.")
    return settings
