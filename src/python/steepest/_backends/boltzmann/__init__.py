"""Training restricted Boltzmann machines."""

from typing import NamedTuple, Protocol, TypeAlias, Unpack

from numpy.typing import DTypeLike

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sizes import round_up
from steepest._base.types import Block, Vector, aligned_zeros, contiguous

PAD = 16


class Machine(NamedTuple):
    """Rows of hidden units are padded with zeros to a multiple of PAD."""

    weights: Block  # a row for each visible unit
    visible_bias: Vector
    hidden_bias: Vector
    chains: Block  # hidden states, a row for each
    n_hidden: int

    @classmethod
    def of(
        cls, weights: Block, visible_bias: Vector, hidden_bias: Vector, chains: Block
    ) -> "Machine":
        """Return a padded copy, in the type of the weights."""
        dtype = weights.dtype
        return cls(
            weights=_padded(weights, dtype),
            visible_bias=visible_bias.astype(dtype),
            hidden_bias=_padded(hidden_bias[None], dtype)[0],
            chains=_padded(chains, dtype),
            n_hidden=len(hidden_bias),
        )


class Schedule(NamedTuple):
    rate: float
    n_gibbs_steps: int
    persistent: bool
    key: int
    n_steps: int  # taken before


def _padded(rows: Block, dtype: DTypeLike) -> Block:
    n_rows, width = rows.shape
    padded = aligned_zeros((n_rows, round_up(width, PAD)), dtype)
    padded[:, :width] = rows
    return padded


# A machine, X and a schedule.
StepArguments: TypeAlias = tuple[Unpack[Machine], Block, Unpack[Schedule]]  # noqa: UP044


class Kernels(Protocol):
    def contrastive_steps(self, *arguments: *StepArguments) -> None: ...

    def unit_chances(self, fields: Block, bias: Vector, /) -> None: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("boltzmann")


def unit_chances(products: Block, bias: Vector) -> Block:
    """Return the sigmoid of ``products + bias``. It may overwrite the products."""
    fields = contiguous(products, None)
    _dispatcher.active().unit_chances(fields, contiguous(bias, fields.dtype))
    return fields


def contrastive_steps(machine: Machine, X: Block, schedule: Schedule) -> None:
    _dispatcher.active().contrastive_steps(*machine, X, *schedule)
