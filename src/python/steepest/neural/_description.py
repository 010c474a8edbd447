"""Turns wide features into a short description that suits a linear model with few labels."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from steepest._base.blocks import row_blocks
from steepest._base.fields import Fields, OnePart, require
from steepest._base.kinds import Numbers
from steepest._base.types import Block, Floats, Vector
from steepest._linalg.operators import shifted
from steepest._linalg.svd import orthonormalize, randomized_svd
from steepest.neural._features import ImageFeatures, TableFeatures, unit_rows

_SPARE_AXES = 16
_POWER_ITERATIONS = 3
_LEAST_SPREAD = 1e-3  # of features, which have about unit length; less is not scaled up further
_FEWEST_TO_NORMALIZE = 16  # components; with fewer, the length says too much to be dropped
_BLOCK_ENTRIES = 1 << 20


@dataclass
class Description:
    """The features' principal components, turned at random.

    The columns then have similar spreads, so that to standardise them does not blow up the
    faint components.
    """

    features: TableFeatures | ImageFeatures
    mean: Floats
    axes: Block

    _saved_fields: ClassVar[Fields] = {
        "features": OnePart(table=TableFeatures, image=ImageFeatures),
        "mean": Numbers("features"),
        "axes": Numbers("features", "components"),
    }

    @classmethod
    def fitted(
        cls,
        features: TableFeatures | ImageFeatures,
        sample: Block,
        n_components: int,
        source: np.random.RandomState,
    ) -> Self:
        wide = features.of(sample)
        mean: Vector = wide.mean(axis=0, dtype=np.float64)
        rank = min(n_components, *wide.shape)
        values, axes = randomized_svd(
            shifted(wide, mean), rank, _SPARE_AXES, _POWER_ITERATIONS, source
        )
        spreads = np.maximum(values / math.sqrt(len(wide)), _LEAST_SPREAD)
        gains = spreads**-features.whitening
        gains *= features.spread * math.sqrt(n_components) / np.linalg.norm(gains * spreads)
        rotation = orthonormalize(source.standard_normal((n_components, rank)), 2).T
        turned = (axes.T * gains) @ rotation
        return cls(features, mean.astype(wide.dtype), turned.astype(wide.dtype))

    @property
    def n_components(self) -> int:
        return self.axes.shape[1]

    @np.errstate(over="ignore", invalid="ignore")
    def of(self, rows: Block) -> Block:
        result = np.empty((len(rows), self.n_components), self.axes.dtype)
        width = max(rows.shape[1], len(self.mean))
        for block in row_blocks(len(rows), width, entries=_BLOCK_ENTRIES):
            result[block] = (self.features.of(rows[block]) - self.mean) @ self.axes
        if not np.isfinite(result).all():
            raise ValueError("X contains a value too large for the network's dtype.")
        if isinstance(self.features, ImageFeatures) and self.n_components >= _FEWEST_TO_NORMALIZE:
            return unit_rows(result) * (self.features.spread * math.sqrt(self.n_components))
        return result

    def _check_fields(self) -> None:
        require(self.features.n_outputs == len(self.mean), "the features and their axes")
