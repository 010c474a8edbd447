"""Batch normalisation."""

from dataclasses import dataclass

import numpy as np

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import Parameter, Shape, Stage
from steepest._base.parameters import (
    check_number,
    check_positive,
)
from steepest._base.types import Vector
from steepest.neural._graph import Graph
from steepest.neural._layers.base import (
    Affine,
)


@dataclass(frozen=True)
class BatchNorm(Affine):
    """Standardises each feature or channel over the batch, then scales and shifts it.

    Parameters
    ----------
    momentum : float
        Prediction uses running means and variances, which move this share of the way to each
        batch's.
    epsilon : float
        Added to a variance.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5

    def _check(self) -> tuple[float, float]:
        rate = check_number("momentum", self.momentum, 0, 1, "[]")
        return rate, check_positive("epsilon", self.epsilon)

    def _stage(self, shape: Shape) -> Stage:
        momentum, epsilon = self._check()
        channels = shape[-1:]
        return Stage(
            "batch_norm",
            shape,
            shape,
            {"momentum": momentum, "epsilon": epsilon},
            parameters=(Parameter("scale", channels, 1.0), Parameter("shift", channels)),
            statistics=(Parameter("mean", channels), Parameter("variance", channels, 1.0)),
        )

    def _absorb_input(self, model: Model, stage: Stage, centre: Vector, scale: Vector) -> None:
        running_mean, running_variance = model.statistics_of(stage)
        variance = running_variance.astype(np.float64)
        running_mean[:] = centre + scale * running_mean
        running_variance[:] = scale**2 * variance
        epsilon = stage.real("epsilon")
        factors, _ = model.views(stage)
        factors *= np.sqrt((variance + epsilon / scale**2) / (variance + epsilon))

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        mean, variance = graph.statistics(stage)
        scale, shift = graph.parameters(stage)
        centred = graph.node("Sub", x, mean)
        scaled = graph.node("Mul", centred, scale / np.sqrt(variance + stage.real("epsilon")))
        return graph.node("Add", scaled, shift)
