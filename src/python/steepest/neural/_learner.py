"""A network with its optimiser, as one part of a model that has an objective of its own."""

import functools
import math

import numpy as np
from numpy.typing import DTypeLike

from steepest._backends.neural.plan import Goal
from steepest._base.monitor import DivergenceError, divergence
from steepest._base.parameters import refusal
from steepest._base.types import Block, Seed, Vector
from steepest.neural._layers import Dense, Flatten, Layer, Shape
from steepest.neural._settings import optimizer_of, schedule_ends
from steepest.neural._stages import sized_layers, stages_of
from steepest.neural._state import State
from steepest.optimize._rules import Rule

_RATES = 1024  # worked out at a time


def check_rule(rule: object, usual: Rule, name: str = "optimizer") -> Rule:
    if not isinstance(rule, Rule | None):
        raise refusal(name, "SGD(), AdaGrad(), Adam() or None", rule)
    return rule or usual


def drawn_part(
    name: str,
    hidden: object,
    shape: Shape,
    n_outputs: int,
    dtype: DTypeLike,
    source: Seed,
    *after: Layer,
) -> State:
    """Return a user's hidden layers, and then a dense layer with so many outputs."""
    try:
        if not isinstance(hidden, list | tuple):
            raise refusal("it", "a list of hidden layers, or None", hidden)
        listed = list(hidden)
        if listed and listed[-1] == Dense():
            listed.pop()
        layers = sized_layers(listed, None) if listed else []
        _, hidden_shape = stages_of(layers, shape)
        if len(hidden_shape) > 1:
            layers.append(Flatten())
        return State.drawn([*layers, Dense(n_outputs), *after], shape, dtype, source)
    except ValueError as error:
        error.args = (f"{name}: {error}",)
        raise


@functools.lru_cache(8)
def ones(size: int) -> Vector:
    return np.ones(size)


class Learner:
    """Steps a state in place. The schedule counts from the learner's first step, to ``horizon``."""

    def __init__(self, state: State, rule: Rule, horizon: int | None) -> None:
        self.state = state
        self._engine = state.engine
        self._rule = rule
        self._horizon = horizon
        self._optimizer = optimizer_of(rule, 0)
        self._origin = state.progress.n_steps if schedule_ends(rule) else 0
        self._rates: list[float] = []
        state.use_rule(self._optimizer.update.kind)

    def forward(self, X: Block) -> Block:
        progress = self.state.progress
        progress.n_passes += 1
        try:
            return self._engine.forward(X, True, (progress.key - progress.n_passes) % 2**64)
        except ValueError:
            if not isinstance(X, np.ndarray) or np.abs(X).max() <= np.finfo(self.state.dtype).max:
                raise  # from a user's layer
            raise self.divergence() from None

    def descend(
        self,
        aim: Goal | Block,
        unit: float = 1.0,
        *,
        input_wanted: bool = False,
        learn: bool = True,
    ) -> tuple[float, Block]:
        """See `Engine.descend`."""
        if learn:
            rate = self._next_rate()
            progress = self.state.progress
            progress.n_steps += 1
            loss, by_input = self._engine.descend(
                aim, unit, self._optimizer, rate, progress.n_steps, input_wanted
            )
        else:
            loss, by_input = self._engine.descend(aim, unit, None, 0, 1, input_wanted)
        if not math.isfinite(loss):
            raise self.divergence()
        return loss, by_input

    def _next_rate(self) -> float:
        if not self._rates:
            first = self.state.progress.n_steps - self._origin
            count = _RATES if self._horizon is None else min(_RATES, max(self._horizon - first, 1))
            self._rates = self._rule._rates(first, count, self._horizon)[::-1].tolist()
        return self._rates.pop()

    def require_finite(self) -> None:
        if not self.state.is_finite():
            raise self.divergence()

    def divergence(self) -> DivergenceError:
        return divergence(
            "Training",
            "the loss became NaN or infinite",
            f"Lower the learning_rate from {self._rule.learning_rate:g}.",
            place=f"at step {self.state.progress.n_steps:,}",
        )
