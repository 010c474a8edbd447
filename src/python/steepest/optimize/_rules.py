"""Update rules: hyperparameters, apart from the state of any one run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends.update import Update, apply_update
from steepest._base.estimator import Estimator, store_parameters
from steepest._base.fields import Fields
from steepest._base.parameters import (
    check_flag,
    check_integer,
    check_number,
    check_positive,
    refusal,
)
from steepest._base.types import Floats, Vector
from steepest._linalg.vectors import norm
from steepest._validation.arrays import finite_array
from steepest.optimize._schedules import Schedule, check_schedule, factors


@dataclass(eq=False)
class State:
    """What a rule remembers about one array: two moments, and the number of steps taken."""

    first: Floats
    second: Floats
    n_steps: int | None
    count: int = 0


class Rule(Estimator, ABC):
    """What the update rules share."""

    learning_rate: float
    weight_decay: float
    schedule: Schedule
    clip_norm: float | None

    _saved_fields: ClassVar[Fields] = {}

    def start(self, x: Floats, n_steps: int | None = None) -> State:
        """Begin a run.

        Parameters
        ----------
        x : ndarray of float32 or float64
            The array that `step` will change.
        n_steps : int, optional
            The length of the run, which the linear and cosine schedules need.

        Returns
        -------
        state : object
            To be passed to every `step` on this array.
        """
        self._update()
        _check_variable(x)
        if n_steps is not None:
            n_steps = check_integer("n_steps", n_steps)
        self._rates(0, 0, n_steps)
        return State(np.zeros(x.shape, x.dtype), np.zeros(x.shape, x.dtype), n_steps)

    def step(self, x: Floats, gradient: ArrayLike, state: State) -> None:
        """Take one step, changing ``x`` and ``state`` in place.

        Parameters
        ----------
        x : ndarray of float32 or float64
            The current point.
        gradient : array-like
            The gradient there, in the shape of ``x``. It is not changed.
        state : object
            What `start` returned.
        """
        update = self._update()
        _check_variable(x)
        if not isinstance(state, State) or state.first.shape != x.shape:
            raise ValueError("state does not belong to x. Pass what start(x) returned.")
        slope = finite_array("gradient", gradient, x.dtype)
        if slope.shape != x.shape:
            raise refusal("The shape of gradient", f"that of x, {x.shape}", slope.shape)
        rate = float(self._rates(state.count, 1, state.n_steps)[0])
        state.count += 1
        apply_update(update, rate, state.count, x, self._clip(slope), state.first, state.second)

    def _update(self) -> Update:
        """Check every parameter, and return those that the kernels take."""
        check_positive("learning_rate", self.learning_rate)
        check_schedule(self.schedule)
        if self.clip_norm is not None:
            check_positive("clip_norm", self.clip_norm)
        decay = check_number("weight_decay", self.weight_decay)
        return self._own_update()._replace(weight_decay=decay)

    def _rates(self, first_step: int, count: int, n_steps: int | None) -> Vector:
        """Return the rates of ``count`` steps from ``first_step``, which counts from 0."""
        rate = check_positive("learning_rate", self.learning_rate)
        return rate * factors(self.schedule, first_step, count, n_steps)

    def _clip(self, gradient: Floats) -> Floats:
        if self.clip_norm is None:
            return gradient
        length = norm(gradient)
        if length <= self.clip_norm:
            return gradient
        return gradient * (float(self.clip_norm) / length)

    @abstractmethod
    def _own_update(self) -> Update:
        """Check and return the parameters that only this rule has."""


def _check_variable(x: object) -> None:
    if not (isinstance(x, np.ndarray) and x.dtype in (np.float32, np.float64)):
        raise refusal("x", "a NumPy array of float32 or float64, as steps are taken in place", x)
    if not x.flags.writeable:
        raise ValueError("x is read-only, but steps are taken in place. Pass a copy.")


class SGD(Rule):
    """Gradient steps, with optional momentum: ``v = momentum * v + g``, then ``x -= rate * v``.

    Parameters
    ----------
    learning_rate : float, default=0.01
        The rate, before the schedule scales it.
    momentum : float, default=0.0
        From 0 to less than 1.
    nesterov : bool, default=False
        Step along ``g + momentum * v`` instead. It needs momentum.
    weight_decay : float, default=0.0
        Before each step, x is multiplied by ``1 - rate * weight_decay``, as in AdamW.
    schedule : {"constant", "linear", "cosine", "inverse_sqrt"} or callable, optional
        Scales the rate. A function takes the step's number, from 0, and returns the factor.
    clip_norm : float, optional
        A gradient with a larger Euclidean norm is scaled down to this one.

    Examples
    --------
    >>> rule, x = SGD(0.25), np.array([1.0, -2.0])
    >>> state = rule.start(x)
    >>> rule.step(x, 2 * x, state)
    >>> x
    array([ 0.5, -1. ])
    """

    momentum: float
    nesterov: bool

    def __init__(
        self,
        learning_rate: float = 0.01,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        schedule: Schedule = None,
        clip_norm: float | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _own_update(self) -> Update:
        momentum = check_number("momentum", self.momentum, 0, 1)
        nesterov = check_flag("nesterov", self.nesterov)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs momentum. Set momentum too, for example to 0.9.")
        return Update("sgd", beta_1=momentum, nesterov=nesterov)


class AdaGrad(Rule):
    """Gradient steps, each coordinate divided by the root of the sum of its squared gradients.

    Parameters
    ----------
    learning_rate : float, default=0.01
        The rate, before the schedule scales it.
    epsilon : float, default=1e-10
        A positive number added to the root.
    weight_decay : float, default=0.0
        Before each step, x is multiplied by ``1 - rate * weight_decay``, as in AdamW.
    schedule : {"constant", "linear", "cosine", "inverse_sqrt"} or callable, optional
        Scales the rate. A function takes the step's number, from 0, and returns the factor.
    clip_norm : float, optional
        A gradient with a larger Euclidean norm is scaled down to this one.

    Examples
    --------
    >>> rule, x = AdaGrad(0.5), np.array([1.0, -200.0])
    >>> state = rule.start(x)
    >>> rule.step(x, 2 * x, state)
    >>> x
    array([   0.5, -199.5])
    """

    epsilon: float

    def __init__(
        self,
        learning_rate: float = 0.01,
        *,
        epsilon: float = 1e-10,
        weight_decay: float = 0.0,
        schedule: Schedule = None,
        clip_norm: float | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _own_update(self) -> Update:
        return Update("adagrad", epsilon=check_positive("epsilon", self.epsilon))


class Adam(Rule):
    """Steps along a moving mean of the gradient, divided by its moving root mean square.

    Both means are corrected for their start at zero.

    Parameters
    ----------
    learning_rate : float, default=1e-3
        The rate, before the schedule scales it.
    beta_1, beta_2 : float, default=0.9 and 0.999
        The share of each mean that a step keeps, from 0 to less than 1.
    epsilon : float, default=1e-8
        A positive number added to the root.
    weight_decay : float, default=0.0
        Before each step, x is multiplied by ``1 - rate * weight_decay``, as in AdamW.
    schedule : {"constant", "linear", "cosine", "inverse_sqrt"} or callable, optional
        Scales the rate. A function takes the step's number, from 0, and returns the factor.
    clip_norm : float, optional
        A gradient with a larger Euclidean norm is scaled down to this one.

    Examples
    --------
    >>> rule, x = Adam(0.1, schedule="cosine"), np.zeros(2)
    >>> state = rule.start(x, n_steps=300)
    >>> for _ in range(300):
    ...     rule.step(x, x - [1, 2], state)
    >>> x.round(3)
    array([1., 2.])
    """

    beta_1: float
    beta_2: float
    epsilon: float

    def __init__(
        self,
        learning_rate: float = 1e-3,
        *,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        schedule: Schedule = None,
        clip_norm: float | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _own_update(self) -> Update:
        return Update(
            "adam",
            beta_1=check_number("beta_1", self.beta_1, 0, 1),
            beta_2=check_number("beta_2", self.beta_2, 0, 1),
            epsilon=check_positive("epsilon", self.epsilon),
        )
