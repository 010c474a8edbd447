"""An ONNX graph, to which each layer adds its nodes. Values keep their channels last."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import Stage
from steepest._base.extras import import_extra
from steepest._base.types import Floats

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto, ValueInfoProto

_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid"}


class _Exported(Protocol):
    def _onnx(self, graph: "Graph", stage: Stage, x: str) -> str: ...


class Graph:
    def __init__(self, model: Model) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self._model = model
        self.dtype = model.arrays.dtype
        self.mask: str | None = None  # says which positions of the latest sequences are real
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, operator: str, *inputs: ArrayLike, name: str = "", **attributes: object) -> str:
        """An input is the name of a value, or else a constant. Return the name of the output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = name or f"value_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: ArrayLike) -> str:
        array = np.array(value, self.dtype if isinstance(value, float) else None, order="C")
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def typed(self, name: str, dtype: DTypeLike, shape: tuple[int | str, ...]) -> "ValueInfoProto":
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape])

    def parameters(self, stage: Stage) -> list[Floats]:
        return self._model.views(stage)

    def statistics(self, stage: Stage) -> list[Floats]:
        return self._model.statistics_of(stage)

    def stages(self, stages: Iterable[Stage], x: str) -> str:
        """Add the nodes of some stages in turn, and return the name of the last one's output."""
        for stage in stages:
            x = cast(_Exported, stage.layer)._onnx(self, stage, x)
            x = self._activation(stage, x)
        return x

    def _activation(self, stage: Stage, x: str) -> str:
        if stage.activation == "leaky_relu":
            positive = self.node("Relu", x)
            negative = self.node("Min", x, 0.0)
            return self.node("Add", positive, self.node("Mul", negative, float(stage.slope)))
        if stage.activation in _ACTIVATIONS:
            return self.node(_ACTIVATIONS[stage.activation], x)
        return x
