"""The equations x = right + discount * P x of a Markov chain. `reference` defines each kernel."""

from typing import NamedTuple, Protocol, TypeVar

from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Indices, Vector


class Chain(NamedTuple):
    """P, with a row for each state. A row may be empty, or name a successor twice."""

    first_entry: Indices  # int64
    successors: Indices  # int32
    probabilities: Vector
    discount: float


class Factoring(NamedTuple):
    factors: object  # None if a limit was passed
    n_entries: int
    work: int  # the rows and entries that were read


class Progress(NamedTuple):
    solution: Vector
    first_residual: float
    residual: float
    n_products: int


# The backend's own form of the LU factors.
Factors = TypeVar("Factors")


class Kernels(Protocol[Factors]):
    def factor_chain(
        self, chain: Chain, threshold: float, relaxation: float, max_work: int, max_entries: int, /
    ) -> tuple[Factors | None, int, int]: ...

    def bicgstab(
        self,
        chain: Chain,
        factors: Factors | None,
        right: Vector,
        start: Vector,
        goal: float,
        max_products: int,
        /,
    ) -> tuple[Vector, float, float, int]: ...


_dispatcher: Dispatcher[Kernels[object]] = Dispatcher("equations")


def factor_chain(
    chain: Chain, threshold: float, relaxation: float, max_work: int, max_entries: int
) -> Factoring:
    kernels = _dispatcher.active()
    return Factoring(*kernels.factor_chain(chain, threshold, relaxation, max_work, max_entries))


def bicgstab(
    chain: Chain, factors: object, right: Vector, start: Vector, goal: float, max_products: int
) -> Progress:
    return Progress(
        *_dispatcher.active().bicgstab(chain, factors, right, start, goal, max_products)
    )
