"""Gibbs sampling under the Indian buffet process."""

from steepest._types import Block
from steepest.kernels._family import backend_of
from steepest.kernels.buffet.reference import Prior

__all__ = ["Prior"]


def buffet_sweep(X: Block, owned: Block, prior: Prior, key: int, position: int) -> None:
    backend_of("buffet").buffet_sweep(X, owned, *prior, key, position)
