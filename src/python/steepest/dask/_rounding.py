"""Vectors that travel as small multiples of a step: about a byte for each number.

Sums of multiples of one step are exact. So they do not depend on which worker adds which blocks.
"""

from typing import NamedTuple

import numpy as np

from steepest._base.types import AnyArray, Block, Indices, Vector

# An outlier travels with its place.
_OUTLIER_BYTES = 12
# Rounding to a step of 1 leaves an error of this mean square.
_ROUNDING_VARIANCE = 1 / 12


class Multiples(NamedTuple):
    """Whole numbers. Those that do not fit the narrow type are listed apart."""

    narrow: AnyArray
    places: Indices
    outliers: Vector

    @classmethod
    def of(cls, numbers: Block) -> "Multiples":
        """Round the numbers."""
        flat = numbers.ravel()
        for dtype in map(np.dtype, ("i1", "i2", "i4")):
            limit = np.iinfo(dtype).max
            places = np.flatnonzero(~((-limit <= flat) & (flat <= limit)))
            # The next type takes twice the room.
            if _OUTLIER_BYTES * len(places) <= dtype.itemsize * len(flat):
                break
        narrow = np.empty(numbers.shape, dtype)
        with np.errstate(invalid="ignore"):
            np.rint(numbers, out=narrow, casting="unsafe")
        narrow.flat[places] = 0
        return cls(narrow, places.astype(np.min_scalar_type(len(flat))), np.rint(flat[places]))

    def numbers(self) -> Block:
        numbers = self.narrow.astype(np.float64)
        numbers.flat[self.places] = self.outliers
        return numbers

    def take_from(self, numbers: Block) -> None:
        numbers -= self.narrow
        numbers.flat[self.places] -= self.outliers


def sum_of(parts: list[Multiples]) -> Block:
    total = parts[0].numbers()
    for part in parts[1:]:
        total += part.narrow
        total.flat[part.places] += part.outliers
    return total


def steps_for(squared_errors: Vector, weights: Vector) -> Block:
    """Return a column of steps, whose rounding leaves these weighted sums of squared errors.

    ``weights`` has the sum of the weights of each row's numbers.
    """
    steps = np.sqrt(squared_errors / (_ROUNDING_VARIANCE * weights))
    return np.where(steps > 0, steps, 1)[:, None]
