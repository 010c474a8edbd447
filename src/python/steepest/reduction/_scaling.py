"""Classical scaling: coordinates whose distances match given ones."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from steepest._base.fields import Fields
from steepest._base.kinds import Numbers
from steepest._base.types import Block, Vector
from steepest._base.warn import warn
from steepest._linalg.operators import operator
from steepest._linalg.svd import dense_eigenpairs, eigen_solver_for, top_eigenpairs
from steepest.reduction._base import flip_signs

_MAX_DISTANCE = 1e150  # whose square is still in range
_NEGLIGIBLE = 1e-6  # of the largest eigenvalue


def inner_products(distances: Block, mean_squares: Vector) -> Block:
    """Return B = -JDJ / 2, given the means of the columns of D."""
    inner = np.square(distances)
    inner -= mean_squares
    inner -= mean_squares[:, None] - mean_squares.mean()
    inner /= -2
    return inner


@dataclass(eq=False)
class Scaling:
    """The top eigenvectors of B = -JDJ / 2, where D holds squared distances and J centres."""

    mean_squares: Vector
    eigenvalues: Vector
    coordinates: Block

    _saved_fields: ClassVar[Fields] = {
        "mean_squares": Numbers("points"),
        "eigenvalues": Numbers("components"),
        "coordinates": Numbers("points", "components"),
    }

    @classmethod
    def of(
        cls,
        distances: Block,
        n_components: int,
        *,
        dense: bool = False,
        tol: float = 0,
        max_iter: int | None = None,
    ) -> Self:
        if distances.max() > _MAX_DISTANCE:
            raise ValueError("X has distances whose squares overflow. Rescale it.")
        squares = np.square(distances)
        size = len(distances)
        mean_squares = squares.mean(axis=0)

        def multiply(vectors: Block) -> Block:
            image = squares @ (vectors - vectors.mean(axis=0))
            return (image.mean(axis=0) - image) / 2

        if dense or eigen_solver_for(size, n_components) == "dense":
            values, vectors = dense_eigenpairs(
                inner_products(distances, mean_squares), n_components
            )
        else:
            inner = operator((size, size), multiply, multiply)
            values, vectors = top_eigenpairs(
                inner, n_components, tol, max_iter, np.random.RandomState(0)
            )
        noise = 4 * size * np.finfo(float).eps * mean_squares.max()
        if values[-1] < -max(noise, _NEGLIGIBLE * values[0]):
            warn(
                f"These distances fill only {(values > noise).sum()} of the {n_components} "
                "dimensions, since they are not Euclidean. The other coordinates are zero."
            )
        lengths = np.sqrt(np.where(values > noise, values, 0))
        coordinates = flip_signs(vectors.T.copy()).T * lengths
        return cls(mean_squares, values, coordinates)

    @property
    def n_points(self) -> int:
        return len(self.coordinates)

    @property
    def n_components(self) -> int:
        return len(self.eigenvalues)

    def place(self, distances: Block) -> Block:
        """Return coordinates for points, from their distances to the first ones (Gower, 1968)."""
        gaps = np.square(distances)
        gaps -= self.mean_squares
        gaps -= gaps.mean(axis=1, keepdims=True)
        axes = self.coordinates / np.where(self.eigenvalues > 0, self.eigenvalues, 1)
        return gaps @ axes / -2
