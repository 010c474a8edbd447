"""What a solver may ask of a penalty."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from steepest._base.types import Block


class Penalty(ABC):
    """A convex function of the coefficients, for `LinearModel`. Subclass it to add your own.

    `value` and `prox` are enough to fit. With `conjugate`, or for a norm `dual_norm`, the fit also
    proves how close it got. Each array has a row for each feature and a column for each score.
    The value must be zero at zero, and never negative. The intercept is never penalised.

    Examples
    --------
    >>> class LengthOfEachRow(Penalty):
    ...     def value(self, coef):
    ...         return np.linalg.norm(coef, axis=1).sum()
    ...
    ...     def prox(self, coef, step):
    ...         lengths = np.linalg.norm(coef, axis=1, keepdims=True)
    ...         return coef * (1 - step / np.maximum(lengths, step))
    >>> LengthOfEachRow().prox(np.array([[3.0, 4.0], [0.3, 0.4]]), 2.5).tolist()
    [[1.5, 2.0], [0.0, 0.0]]
    """

    @abstractmethod
    def value(self, coef: Block) -> float:
        """Return the penalty of the coefficients.

        Parameters
        ----------
        coef : ndarray of shape (n_features, n_scores)
            The coefficients, without the intercept.
        """

    @abstractmethod
    def prox(self, coef: Block, step: float) -> Block:
        """Return the ``w`` that minimises ``step * value(w) + |w - coef|^2 / 2``.

        Parameters
        ----------
        coef : ndarray of shape (n_features, n_scores)
            The coefficients, without the intercept.
        step : float
            It is positive.
        """

    def dual_norm(self, slopes: Block) -> float | None:
        """If the penalty is a norm, return the largest ``sum(slopes * w)`` with ``value(w) <= 1``.

        Parameters
        ----------
        slopes : ndarray of shape (n_features, n_scores)
            A slope for each coefficient.
        """
        return None

    def conjugate(self, slopes: Block) -> float | None:
        """Return the largest ``sum(slopes * w) - value(w)``, or None if it is not known.

        Parameters
        ----------
        slopes : ndarray of shape (n_features, n_scores)
            A slope for each coefficient.
        """
        norm = self.dual_norm(slopes)
        if norm is None:
            return None
        return 0.0 if norm <= 1 else math.inf

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _scaled(self, factor: float) -> "Penalty":
        """Return this penalty times a positive factor."""
        return Scaled(self, factor)

    def _gaps(self, coef: Block, slopes: Block) -> list[tuple[float, float]]:
        """Return this penalty's shares of some duality gaps, given the slopes of the losses.

        Each is a pair: a factor by which the duals shrink, and the share at the shrunk duals.
        """
        pairing = float(np.einsum("jk,jk->", coef, slopes))
        norm = self.dual_norm(-slopes)
        if norm is not None:
            shrink = 1 / max(norm, 1)
            return [(shrink, self.value(coef) + shrink * pairing)]
        conjugate = self.conjugate(-slopes)
        if conjugate is None:
            return []
        return [(1.0, self.value(coef) + conjugate + pairing)]


@dataclass(frozen=True)
class Scaled(Penalty):
    """A user's penalty, times a positive factor."""

    penalty: Penalty
    factor: float

    def value(self, coef: Block) -> float:
        value = float(self.penalty.value(coef))
        if not value >= 0 or (value and not coef.any()):
            raise ValueError(
                f"penalty: {self._name}.value must be zero at zero and never negative, not {value}."
            )
        return self.factor * value

    def prox(self, coef: Block, step: float) -> Block:
        nearest = np.asarray(self.penalty.prox(coef, step * self.factor), np.float64)
        if nearest.shape != coef.shape or (np.isnan(nearest).any() and np.isfinite(coef).all()):
            raise ValueError(
                f"penalty: {self._name}.prox must return numbers, in the shape {coef.shape}."
            )
        return nearest

    def dual_norm(self, slopes: Block) -> float | None:
        return self.penalty.dual_norm(slopes / self.factor)

    def conjugate(self, slopes: Block) -> float | None:
        conjugate = self.penalty.conjugate(slopes / self.factor)
        return None if conjugate is None else self.factor * conjugate

    @property
    def _name(self) -> str:
        return self.penalty._name
