"""Dual coordinate descent on a packed sparse matrix, for one score or many."""

from typing import NamedTuple, Protocol, TypeVar

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sparse import Products
from steepest._base.types import Block, Floats, Indices, Vector

SQUARED, LOGISTIC, HINGE, SQUARED_HINGE = range(4)
# The scores that visit the rows together.
PANEL_WIDTH = 8


class DualProblem(NamedTuple):
    """Independent problems on the same rows, one for each score. `reference` has the objective."""

    loss: int
    targets: Vector  # of each row, in every score of which it is not a positive
    # The rows whose target is 1 in score c are positive_rows[positive_starts[c] : ...[c + 1]].
    positive_starts: Indices
    positive_rows: Indices
    factors: Vector  # of each score: multiplies the cost of a row whose target is above zero
    costs: Vector
    curvatures: Vector  # how far a row's own score moves with its dual
    intercept_step: float  # how far an intercept moves with a dual; zero holds it still
    intercept_penalty: float = 0.0
    # The sums whose weight is zero. `upper` is the L1 penalty. `lower` is minus that, or minus
    # infinity for a bound at zero.
    lower: float = 0.0
    upper: float = 0.0


class Schedule(NamedTuple):
    key: int
    max_epochs: int
    n_parts: int = 1  # that share the rows of a sweep
    share_rows: int = 0  # that a replica visits between two merges; zero for one replica
    goal: float = 0.0  # for the ratio of each score's gap to its objective
    single: bool = False  # a backend may step in float32 for as long as that helps
    exact: bool = True  # if not, it may measure the gap in float32 as well
    batch_rows: int = 0  # that step from the same weights, at most; zero for no batches
    n_hot: int = 0  # how many of the most frequent columns the batches' metric may shrink


class DualState(NamedTuple):
    """The caller's arrays, which change in place."""

    sums: Floats  # (scores, columns), in C or Fortran order; an empty column's are left alone
    intercepts: Vector
    duals: Block | None = None  # (rows, scores); None starts from zeros, and does not keep them


# The backend's own packed matrix.
Own_contra = TypeVar("Own_contra", contravariant=True)


class Kernels(Protocol[Own_contra]):
    def dual_solve(
        self, A: Own_contra, problem: DualProblem, schedule: Schedule, state: DualState, /
    ) -> tuple[Vector, Vector, Indices]: ...


_dispatcher: Dispatcher[Kernels[Products]] = Dispatcher("dual")


def dual_solve(
    A: Products, problem: DualProblem, schedule: Schedule, state: DualState
) -> tuple[Vector, Vector, Indices]:
    return _dispatcher.active().dual_solve(A, problem, schedule, state)
