"""Stochastic gradient descent on linear models, over dense or sparse rows."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sparse import Packed, offsets_of, pack
from steepest._base.types import Block, Indices, Matrix, Vector, contiguous

# Below these, the scale by which weights have decayed is folded into them. Their sums lose as many
# digits as it has fallen.
SMALLEST_SCALE = 1e-60
SMALLEST_SUMMED_SCALE = 1e-4


class Kind(IntEnum):
    """The losses, numbered as in kernels/sgd/steps.hpp. From HINGE on, a target is -1 or 1."""

    CUSTOM = 0
    SQUARED_ERROR = 1
    HUBER = 2
    EPSILON_INSENSITIVE = 3
    SQUARED_EPSILON_INSENSITIVE = 4
    HINGE = 5
    SQUARED_HINGE = 6
    PERCEPTRON = 7
    LOG_LOSS = 8
    MODIFIED_HUBER = 9
    MISTAKE = 10


class CompiledFunction(Protocol):
    """A function of (score, target) that `numba.cfunc` has compiled."""

    @property
    def ctypes(self) -> Callable[[float, float], float]: ...


class Loss(NamedTuple):
    kind: Kind
    epsilon: float = 0.0
    # For CUSTOM alone.
    value: CompiledFunction | None = None
    derivative: CompiledFunction | None = None


class Task(NamedTuple):
    """What the models learn. The first two have an element for each row."""

    targets: Vector
    row_weights: Vector
    # If not empty, model m's target is 1 in the rows whose target is classes[m], and -1 in the
    # others. The former rows weigh class_weights[m] times as much.
    classes: Vector = np.empty(0)
    class_weights: Vector = np.empty(0)


class Steps(NamedTuple):
    """Step k is on row order[k], at the learning rate rates[k]."""

    order: Indices
    rates: Vector
    l2: float = 0.0
    l1: float = 0.0
    fit_intercept: bool = False
    # The weights after this step, and after each later one, are added to the sums.
    first_summed: int = 0
    # The intercepts after this many steps, the last ones, are summed for the result.
    n_tail: int = 0
    # 1 or 2 for that passive-aggressive rule, which needs the squared length of each row.
    passive: int = 0
    row_squares: Vector = np.empty(0)

    def penalties(self, coef: Block) -> Vector:
        """Return the penalty on each model's coefficients."""
        totals = np.zeros(len(coef))
        # A passive-aggressive step is defined by the loss alone.
        if self.l2 and not self.passive:
            totals += self.l2 / 2 * np.einsum("ij,ij->i", coef, coef)
        if self.l1 and not self.passive:
            totals += self.l1 * np.abs(coef).sum(axis=1)
        return totals


class Models(NamedTuple):
    """A row for each model, changed in place. The last two have no columns if they are not used."""

    weights: Block  # ends with the intercept
    sums: Block
    shrinkage: Block  # what the L1 penalty has added to each weight, and then the most that it may

    @classmethod
    def plain(cls, weights: Block) -> "Models":
        return cls(weights, np.empty((len(weights), 0)), np.empty((len(weights), 0)))


class CsrRows(NamedTuple):
    """A sparse matrix in the caller's own arrays."""

    indptr: Indices
    indices: Indices
    data: Vector
    n_columns: int


class Padded(Protocol):
    """A backend's own result of `pad_rows`."""

    @property
    def n_columns(self) -> int: ...


Rows: TypeAlias = Block | CsrRows | Packed | Padded


class HeldOut(NamedTuple):
    """Each model's error is its weighted loss on these rows, over its divisor."""

    loss: Loss
    row_weights: Vector
    rows: Indices
    divisors: Vector


class Course(NamedTuple):
    """How a run of epochs orders its rows, and when it stops."""

    key: int
    n_taken: int  # steps before this run
    # An epoch shuffles runs of this many training rows. With 0 it takes them in turn.
    run_length: int
    # The first step whose weights are summed, counted from 1. With 0, none is.
    average: int
    n_summed: Indices  # for each model, changed in place
    max_iter: int
    tol: float | None
    patience: int
    total_weights: Vector  # of the training rows, as each model weighs them
    held_out: HeldOut | None = None
    report: Callable[[float], None] | None = None  # is given each epoch's mean loss


class Decay(IntEnum):
    """The schedules, numbered as in kernels/sgd/descent.hpp."""

    CONSTANT = 0
    OPTIMAL = 1
    INVSCALING = 2
    ADAPTIVE = 3


class Rates(NamedTuple):
    decay: Decay
    eta0: float
    power_t: float
    alpha: float

    def after(self, n_taken: int, n_steps: int) -> Vector:
        """Return the learning rates of the steps that follow the first ``n_taken``."""
        before = np.arange(n_taken, n_taken + n_steps, dtype=np.float64)
        if self.decay == Decay.OPTIMAL:
            # Bottou's rule: 1 / (alpha t), shifted so that the first rate is alpha^(-1/4).
            return 1 / (self.alpha * before + self.alpha**0.25)
        if self.decay == Decay.INVSCALING:
            return self.eta0 * (before + 1) ** -self.power_t
        return np.full(n_steps, self.eta0)


class Rescaling(NamedTuple):
    """The plan of a descent on columns that have been divided by their ``scales``."""

    scales: Vector
    # For each training row: the running sum of the chances of a draw, and a factor of its rate.
    bounds: Vector
    corrections: Vector
    n_stretches: int  # the times in an epoch that the penalty is charged
    first_rate: float
    last_rate: float
    # For each model, a part of the objective too small to judge progress by. If this is empty, the
    # rate stays as it is, and the latest weights are kept in place of the best.
    negligible: Vector = np.empty(0)
    # For each model with a negligible part, an objective below which it may stop at any rate.
    near_zero: Vector = np.empty(0)


class Record(NamedTuple):
    """How a run of epochs went."""

    loss_curve: list[float]
    intercept_sums: list[float]  # over the tail of each model's last epoch
    converged: bool
    failure: tuple[float, float] | None  # the score and the target where a loss was not finite


RecordFields: TypeAlias = tuple[list[float], list[float], bool, tuple[float, float] | None]

# The backend's own packed and padded matrices.
Own = TypeVar("Own")


class Kernels(Protocol[Own]):
    def pad_rows(self, A: CsrRows, order: Indices, /) -> CsrRows | Own: ...

    def sgd_epoch(
        self,
        A: Block | CsrRows | Own,
        loss: Loss,
        task: Task,
        steps: Steps,
        models: Models,
        rate_factors: Vector,
        /,
    ) -> Block: ...

    def sgd_descend(
        self,
        A: Block | CsrRows | Own,
        loss: Loss,
        task: Task,
        rule: Steps,
        models: Models,
        course: Course,
        rates: Rates,
        /,
    ) -> RecordFields: ...

    def sgd_descend_rescaled(
        self,
        A: Block | CsrRows | Own,
        loss: Loss,
        task: Task,
        rule: Steps,
        models: Models,
        course: Course,
        plan: Rescaling,
        /,
    ) -> RecordFields: ...


_dispatcher: Dispatcher[Kernels[Packed | Padded]] = Dispatcher("sgd")


def _csr_rows(X: Matrix) -> CsrRows:
    assert not isinstance(X, np.ndarray)
    indices, data = contiguous(X.indices, np.int32), contiguous(X.data, None)
    return CsrRows(offsets_of(X), indices, data, X.shape[1])


def rows_of(X: Matrix, *, once: bool = False) -> Rows:
    """Return X as `sgd_epoch` reads it. Packing does not repay a matrix that is read ``once``."""
    if isinstance(X, np.ndarray):
        return contiguous(X, None)
    return _csr_rows(X) if once else pack(X)


def pad_rows(X: Matrix, order: Indices) -> Rows:
    """Return a sparse X in float32, for steps with no sums, no L1 penalty and no passive rule.

    ``order`` lists each row once, and neighbours in it are read fastest together. An epoch on the
    result may round the weights to float32.
    """
    return _dispatcher.active().pad_rows(_csr_rows(X), order)


def sgd_epoch(
    A: Rows, loss: Loss, task: Task, steps: Steps, models: Models, rate_factors: Vector
) -> Block:
    return _dispatcher.active().sgd_epoch(A, loss, task, steps, models, rate_factors)


def sgd_descend(
    A: Rows,
    loss: Loss,
    task: Task,
    rule: Steps,
    models: Models,
    course: Course,
    plan: Rates | Rescaling,
) -> Record:
    """Run epochs in place until each model has stopped. ``rule.order`` lists the training rows."""
    kernels = _dispatcher.active()
    if isinstance(plan, Rates):
        return Record(*kernels.sgd_descend(A, loss, task, rule, models, course, plan))
    return Record(*kernels.sgd_descend_rescaled(A, loss, task, rule, models, course, plan))
