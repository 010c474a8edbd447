"""Inference in hidden Markov models."""

from steepest._types import Indices, Vector
from steepest.kernels._family import backend_of
from steepest.kernels.markov.reference import Chain

__all__ = ["Chain"]

MAX_STATES = 4096


def forward_backward(chain: Chain, scaled: bool, with_counts: bool) -> tuple[Vector, ...]:
    return backend_of("markov").forward_backward(chain, scaled, with_counts)


def viterbi(chain: Chain) -> tuple[Vector, Indices]:
    return backend_of("markov").viterbi(chain)
