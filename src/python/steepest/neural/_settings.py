"""The checked parameters of a supervised fit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from steepest._backends.neural.plan import Optimizer
from steepest.optimize._rules import Rule

# It takes the model, of whichever class it was given to.
Callback: TypeAlias = Callable[[Any], object]
Callbacks: TypeAlias = Callback | Sequence[Callback] | None


class Settings(NamedTuple):
    rule: Rule
    alpha: float
    batch_size: int
    max_iter: int
    shuffle: bool
    tol: float | None
    patience: int
    held_out: float  # the share of the rows, which is zero without early stopping
    callbacks: list[Callback]
    verbose: bool
    rate_name: str = "the optimizer's learning_rate"
    # The rest serve scikit-learn's perceptrons.
    adaptive: bool = False
    power: float = 0.0
    mean_of_outputs: bool = False
    lbfgs: bool = False  # in place of the rule
    max_evaluations: int = 0


def optimizer_of(rule: Rule, alpha: float) -> Optimizer:
    return Optimizer(rule._update(), float(rule.clip_norm or 0), alpha)


def schedule_ends(rule: Rule) -> bool:
    """A schedule with an end spans one fit. Any other counts every step so far."""
    return rule.schedule in ("linear", "cosine")
