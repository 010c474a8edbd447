"""How the native engine runs a layer that is written in Python. Arrays come and go flat."""

from collections.abc import Callable

import numpy as np

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import Call, Stage, batch_shape
from steepest._base.types import Block, Indices, Vector, contiguous


class Callback:
    def __init__(self, model: Model, stage: Stage) -> None:
        self._stage = stage
        self._parameters = model.views(stage)
        self._statistics = model.statistics_of(stage)

    def __call__(
        self, x: Block, starts: Indices, training: bool, key: int
    ) -> tuple[Vector, Callable[[Block], list[Vector]]]:
        """Return the output, and a function for the gradients by the input and each parameter."""
        stage = self._stage
        assert stage.function is not None
        call = Call(stage, self._parameters, self._statistics, training, key, starts)
        with np.errstate(all="ignore"):
            result = stage.function(call, x.reshape(batch_shape(stage.input)))

        def flat(array: object) -> Vector:
            return contiguous(np.ravel(np.asarray(array)), x.dtype)

        @np.errstate(all="ignore")
        def backward(gradient: Block) -> list[Vector]:
            by_x, by_parameters = result.backward(gradient.reshape(batch_shape(stage.output)))
            return [flat(by_x), *map(flat, by_parameters)]

        return flat(result.output), backward
