"""What stochastic gradient descent carries from one call to the next."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends.sgd import Models
from steepest._base.fields import Fields, require
from steepest._base.kinds import COUNT, NUMBER, Either, Integers, Numbers, OrNone
from steepest._base.types import Block, Indices, Vector
from steepest.linear._sgd.settings import Settings


@dataclasses.dataclass
class Descent:
    """The models in float64, with a row for each. `Models` describes the first three fields."""

    weights: Block
    sums: Block
    shrinkage: Block
    n_summed: Indices
    # How far the mean of each model's last intercepts lies above the very last.
    steadying: Vector
    # The models read X - offsets. This is empty if they read X itself.
    offsets: Vector
    key: int
    n_steps: int = 0
    # Over all the rows so far: the weighted losses of predicting zero, and the weights.
    zero_loss: float = 0.0
    total_weight: float = 0.0
    # If the steps are fitted to the data: the size of each column, and the rate for a stream.
    scales: Vector | None = None
    rate: float = 0.0

    _saved_fields: ClassVar[Fields] = {
        "weights": Numbers("models", "weights"),
        "sums": Either(Numbers("models", "weights"), Numbers("models", 0)),
        "shrinkage": Either(Numbers("models", "weights"), Numbers("models", 0)),
        "n_summed": Integers("models"),
        "steadying": Numbers("models"),
        "offsets": Numbers("offsets"),
        "scales": OrNone(Numbers("offsets")),
        "key": COUNT,
        "n_steps": COUNT,
        "zero_loss": NUMBER,
        "total_weight": NUMBER,
        "rate": NUMBER,
    }

    @classmethod
    def starting_at(cls, coef: Block, intercept: Vector, key: int) -> Self:
        weights = np.concatenate([coef, intercept[:, None]], axis=1, dtype=np.float64)
        n_summed = np.zeros(len(weights), np.int64)
        steadying = np.zeros(len(weights))
        return cls(*Models.plain(weights), n_summed, steadying, np.empty(0), key)

    @property
    def models(self) -> Models:
        return Models(self.weights, self.sums, self.shrinkage)

    @property
    def is_plain(self) -> bool:
        """Whether the weights are the coefficients and the intercepts as they stand."""
        return not (len(self.offsets) or self.sums.size or self.steadying.any())

    def copy_for(self, settings: Settings) -> Self:
        """Return a copy to step on, with the arrays that these settings need and no others."""

        def carried(array: Block, needed: bool) -> Block:
            shape = self.weights.shape if needed else (len(self.weights), 0)
            return array.copy() if array.shape == shape else np.zeros(shape)

        averaged = settings.average > 0
        return dataclasses.replace(
            self,
            weights=self.weights.copy(),
            sums=carried(self.sums, averaged),
            shrinkage=carried(self.shrinkage, settings.l1 > 0),
            n_summed=self.n_summed.copy() if averaged else np.zeros(len(self.weights), np.int64),
            steadying=np.zeros(len(self.weights)),
        )

    def has_coefficients(self, coef: object, intercept: ArrayLike | None) -> bool:
        """Say whether these are still the coefficients that `coef_and_intercept` returned."""
        if not (isinstance(coef, np.ndarray) and coef.dtype.kind == "f"):
            return False
        own_coef, own_intercept = self.coef_and_intercept(coef.dtype)
        same_view = own_coef.__array_interface__ == np.atleast_2d(coef).__array_interface__
        same_coef = same_view or np.array_equal(own_coef, np.atleast_2d(coef))
        return same_coef and intercept is not None and np.array_equal(own_intercept, intercept)

    def moved_to(self, coef: Block, intercept: Vector) -> Self:
        """Return a state with other weights, at the same point of the schedule."""
        moved = self.starting_at(coef, intercept, self.key)
        moved.n_steps = self.n_steps
        moved.zero_loss = self.zero_loss
        moved.total_weight = self.total_weight
        moved.scales = self.scales
        moved.rate = self.rate
        if len(self.offsets):
            moved.shift(self.offsets)
        return moved

    def widened(self, columns: Indices, n_columns: int) -> Self:
        """Return the same models on a matrix that has only zeros outside these columns."""
        places = np.append(columns, [n_columns])

        def spread(array: Block) -> Block:
            if not array.size:
                return array
            wide = np.zeros((len(array), n_columns + 1))
            wide[:, places] = array
            return wide

        weights, sums, shrinkage = map(spread, self.models)
        state = dataclasses.replace(self, weights=weights, sums=sums, shrinkage=shrinkage)
        if len(self.offsets):
            state.offsets = np.zeros(n_columns)
            state.offsets[columns] = self.offsets
        if self.scales is not None:
            state.scales = np.ones(n_columns)
            state.scales[columns] = self.scales
        return state

    def unshifted(self) -> Self:
        """Return the same models, as they read X itself, with no sums."""
        plain = dataclasses.replace(self, offsets=np.empty(0))
        return plain.moved_to(*self.coef_and_intercept(np.dtype(np.float64)))

    def shift(self, offsets: Vector) -> None:
        """Make the same predictions from X - offsets. There must be no sums or offsets yet."""
        self.weights[:, -1] += np.einsum("ij,j->i", self.weights[:, :-1], offsets)
        self.offsets = offsets

    def best_weights(self) -> Block:
        """Return each model's averaged weights or, if it has none yet, its latest."""
        if not (self.sums.size and self.n_summed.any()):
            return self.weights
        means = self.sums / np.maximum(self.n_summed, 1)[:, None]
        means[self.n_summed == 0] = self.weights[self.n_summed == 0]
        return means

    def coef_and_intercept(self, dtype: np.dtype) -> tuple[Block, Vector]:
        """Return the models as they apply to X itself. One model's coef may be a view."""
        weights = self.best_weights()
        coef = weights[:, :-1]
        steadying = self.steadying * (self.n_summed == 0) if self.sums.size else self.steadying
        intercept = weights[:, -1] + steadying
        if len(self.offsets):
            intercept -= np.einsum("ij,j->i", coef, self.offsets)
        if dtype == np.float64:
            return np.ascontiguousarray(coef), intercept
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(coef, dtype), intercept.astype(dtype)

    def _check_fields(self) -> None:
        require(len(self.offsets) in (0, self.weights.shape[1] - 1), "the weights and the offsets")
