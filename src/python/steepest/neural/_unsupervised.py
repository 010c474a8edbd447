"""What the networks that learn from X alone share: scaling, batches, epochs and curves."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from steepest._base.blocks import row_blocks
from steepest._base.estimator import Estimator, require_fit
from steepest._base.fields import FEATURES, Fields, optional, require
from steepest._base.kinds import COUNT, FLOAT_TYPE, SHAPE, Numbers
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Floats, Indices, MatrixLike, Seed, Vector
from steepest._linalg.moments import column_means, require_finite
from steepest._validation.data import check_dense, naming
from steepest.neural._batches import check_dtype, sample_shape
from steepest.neural._layers import AvgPool2D, Conv2D, Flatten, MaxPool2D, Shape
from steepest.neural._state import State

_BLOCK_ENTRIES = 1 << 16
_MOST_SCALED_RANGE = 10


class Length(NamedTuple):
    n_rows: int
    n_batches: int
    n_epochs: int

    @property
    def n_steps(self) -> int:
        return self.n_batches * self.n_epochs


class UnsupervisedNet(Estimator):
    batch_size: int
    max_iter: int | str
    dtype: DTypeLike
    random_state: Seed
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "_shape": SHAPE,
        "_dtype": FLOAT_TYPE,
        "_centre": Numbers("features"),
        "_scale": Numbers("features"),
        "n_iter_": optional(COUNT),
        "loss_curve_": optional(Numbers(None)),
    }

    def _rows(self, X: MatrixLike, *, reset: bool, finite: bool = True) -> Block:
        """Return X with flat rows. A sample is a vector or an image."""
        shape = None
        if not sp.issparse(X) and not hasattr(X, "columns"):
            with naming("X"):
                X = np.asarray(X)
            if X.ndim > 2:
                shape = X.shape[1:]
                X = X.reshape(len(X), math.prod(shape))
        if not reset:
            require_fit(self, "_shape")
        rows = check_dense(self, X, reset=reset, finite=finite)
        if reset:
            self._shape: Shape = shape or rows.shape[1:]
            self._dtype = check_dtype(self.dtype)
        elif shape not in (None, self._shape):
            raise ValueError(f"X has samples of shape {shape}, but the fit had {self._shape}.")
        return rows

    def _input_shape(self, layers: object) -> Shape:
        """Images are flattened, unless some layer is for images."""
        listed = layers if isinstance(layers, list | tuple) else []
        wants_images = any(
            isinstance(layer, Conv2D | MaxPool2D | AvgPool2D | Flatten) for layer in listed
        )
        return sample_shape(self._shape) if wants_images else (math.prod(self._shape),)

    def _standardize(self, X: Block) -> None:
        """A column that is seldom off its usual value is scaled by its range, not its spread."""
        with np.errstate(over="ignore", invalid="ignore"):
            self._centre: Vector = column_means(X)
            blocks = (
                X[rows] - self._centre for rows in row_blocks(*X.shape, entries=_BLOCK_ENTRIES)
            )
            spreads = np.sqrt(sum(np.einsum("ij,ij->j", block, block) for block in blocks) / len(X))
        require_finite(spreads, X)
        widths = np.ptp(X, axis=0)
        of_constant = np.where(X[0] == 0, 1, np.minimum(np.abs(X[0]), 1))
        self._scale: Vector = np.where(
            widths > 0, np.maximum(spreads, widths / _MOST_SCALED_RANGE), of_constant
        )

    def _scaled(self, X: Block) -> Block:
        if not self._centre.any() and (self._scale == 1).all() and X.dtype == self._dtype:
            return X
        centre = self._centre.astype(X.dtype)
        scale = self._scale.astype(X.dtype)
        result = np.empty(X.shape, self._dtype)
        with np.errstate(over="ignore"):
            for rows in row_blocks(*X.shape, entries=_BLOCK_ENTRIES):
                np.divide(X[rows] - centre, scale, out=result[rows], casting="same_kind")
        return result

    def _unscaled(self, rows: Block) -> Floats:
        return (rows * self._scale + self._centre).reshape(-1, *self._shape)

    def _length(self, n_rows: int, epochs: int, least: int, most: int, *parts: State) -> Length:
        """By default, so many epochs, but from ``least`` to ``most`` steps."""
        batch_size = min(check_integer("batch_size", self.batch_size), n_rows)
        n_batches = -(-n_rows // batch_size)
        for part in parts:
            part.require_batch_of(batch_size)
            if part.normalizes_over_rows:
                n_batches = min(n_batches, n_rows // 2)
        if isinstance(self.max_iter, str) and self.max_iter == "auto":
            n_steps = min(max(epochs * n_batches, least), most)
            return Length(n_rows, n_batches, n_epochs=-(-n_steps // n_batches))
        return Length(n_rows, n_batches, check_integer("max_iter", self.max_iter))

    def _run(
        self, step: Callable[[Indices], ArrayLike], length: Length, generator: np.random.Generator
    ) -> Block:
        """Call ``step`` on even batches. Return each epoch's mean of its sums, one curve a row."""
        self.n_iter_ = length.n_epochs
        means = []
        with (
            Monitor(self.verbose, "training", "steps", total=length.n_steps) as monitor,
            np.errstate(over="ignore", invalid="ignore"),
        ):
            for _ in range(length.n_epochs):
                sums = []
                for rows in np.array_split(generator.permutation(length.n_rows), length.n_batches):
                    sums.append(step(rows))
                    monitor.advance()
                epoch_means = np.sum(np.array(sums), axis=0) / length.n_rows
                means.append(epoch_means)
                monitor.record(epoch_means[0])
        return np.transpose(means)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _check_fields(self) -> None:
        require(math.prod(self._shape) == len(self._centre), "a sample's shape and the features")


class UnsupervisedTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UnsupervisedNet):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
