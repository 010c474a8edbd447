"""Training word vectors."""

from steepest._types import Indices
from steepest.kernels._family import backend_of
from steepest.kernels.embedding.reference import Training

__all__ = ["Training"]

# A row of vectors is padded with zeros to a multiple of this many numbers.
PAD = 16


def train_sentences(
    training: Training, position: int, starts: Indices, words: Indices
) -> tuple[float, int]:
    return backend_of("embedding").train_sentences(*training, position, starts, words)
