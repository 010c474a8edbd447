"""Builds ONNX nodes from expressions that read like NumPy's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

Operand: TypeAlias = "Value | ArrayLike"

ML_DOMAIN = "ai.onnx.ml"
RUNTIME_DOMAIN = "com.microsoft"


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Nodes in the order in which they run. ``new_name`` makes a name unique in the model."""

    def __init__(self, new_name: Callable[[str], str]) -> None:
        self.new_name = new_name
        self.nodes: list[NodeProto] = []

    def nodes_of(
        self, operator: str, inputs: Iterable[Operand], n_outputs: int, **attributes: object
    ) -> list["Value"]:
        names = [self.value(operand).name for operand in inputs]
        outputs = [self.new_name(f"{operator}_{len(self.nodes)}_out") for _ in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))  # type: ignore[arg-type]
        return [Value(self, name) for name in outputs]

    def node(self, operator: str, *inputs: Operand, **attributes: object) -> "Value":
        return self.nodes_of(operator, inputs, 1, **attributes)[0]

    def value(self, operand: Operand) -> "Value":
        """Anything but a value becomes a constant: int64, float64, or of an array's type."""
        if isinstance(operand, Value):
            return operand
        array = np.array(operand, order="C")
        array = array.astype(object) if array.dtype.kind == "U" else array
        return self.node("Constant", value=numpy_helper.from_array(array))

    def loop(
        self,
        step: Callable[..., Sequence["Value"]],
        state: Sequence["Value"],
        dtypes: Sequence[DTypeLike],
    ) -> list["Value"]:
        """Repeat ``step``, which takes some vectors and returns whether to go on, and new ones."""
        body = Graph(self.new_name)
        inputs = [Value(body, self.new_name("state")) for _ in range(2 + len(state))]
        outputs = step(*inputs[2:])
        vectors = [(dtype, [None]) for dtype in dtypes]

        def typed(values: Sequence[Value], scalars: Sequence[DTypeLike]) -> list[ValueInfoProto]:
            kinds = [*((dtype, []) for dtype in scalars), *vectors]
            return [
                helper.make_tensor_value_info(value.name, _element_type(dtype), shape)
                for value, (dtype, shape) in zip(values, kinds, strict=True)
            ]

        proto = helper.make_graph(
            body.nodes, "step", typed(inputs, [np.int64, bool]), typed(outputs, [bool])
        )
        no_limit = np.iinfo(np.int64).max
        return self.nodes_of("Loop", [no_limit, True, *state], len(state), body=proto)


class Value:
    """A tensor of a graph. Indexing gathers along its first axis."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def apply(self, operator: str, *others: Operand, **attributes: object) -> "Value":
        return self.graph.node(operator, self, *others, **attributes)

    def astype(self, dtype: DTypeLike) -> "Value":
        return self.apply("Cast", to=_element_type(dtype))

    def equals(self, other: Operand) -> "Value":
        return self.apply("Equal", other)

    def choose(self, if_true: Operand, if_false: Operand) -> "Value":
        return self.apply("Where", if_true, if_false)

    def compress(self, mask: "Value") -> "Value":
        return self.apply("Compress", mask, axis=0)

    def row_sums(self) -> "Value":
        """The sums of a matrix's rows, as a column."""
        return self.apply("ReduceSum", [1])

    def look_up(self, table: Mapping[str, int], default: int = 0) -> "Value":
        return self.apply(
            "LabelEncoder",
            domain=ML_DOMAIN,
            keys_strings=list(table),
            values_int64s=list(table.values()),
            default_int64=default,
        )

    def __getitem__(self, indices: Operand) -> "Value":
        return self.apply("Gather", indices)

    def __add__(self, other: Operand) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.apply("Div", other)

    def __mod__(self, other: Operand) -> "Value":
        return self.apply("Mod", other)

    def __matmul__(self, other: Operand) -> "Value":
        return self.apply("MatMul", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def __gt__(self, other: Operand) -> "Value":
        return self.apply("Greater", other)

    def __and__(self, other: Operand) -> "Value":
        return self.apply("And", other)

    def __or__(self, other: Operand) -> "Value":
        return self.apply("Or", other)

    def __invert__(self) -> "Value":
        return self.apply("Not")
