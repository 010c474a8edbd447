"""Writes a network as an ONNX graph. Values keep their channels last, as in the network."""

from typing import TYPE_CHECKING

import numpy as np

from steepest._base.estimator import require_fit
from steepest._base.parameters import refusal
from steepest._base.version import version
from steepest.neural._base import NeuralModel
from steepest.neural._graph import Graph
from steepest.neural._layers import Layers, Shape
from steepest.neural._layers.lists import every_layer
from steepest.neural._targets import Task, largest_exponent

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto

_OPSET = 17
_IR_VERSION = 8


def _results(graph: Graph, shape: Shape, x: str, task: Task | None) -> list["ValueInfoProto"]:
    dtype = graph.dtype
    if task is None or task.regresses:
        if task and task.loss == "poisson":
            reach = largest_exponent(dtype)
            x = graph.node("Exp", graph.node("Max", graph.node("Min", x, reach), -reach))
        shape = () if task and shape == (1,) else shape
        graph.node("Reshape", x, np.array([0, *shape], np.int64), name="prediction")
        return [graph.typed("prediction", dtype, shape)]
    x = graph.node("Flatten", x)
    if task.classes is None:
        is_positive = graph.node("Greater", x, 0.0)
        graph.node("Cast", is_positive, to=graph.onnx.TensorProto.INT64, name="label")
        graph.node("Sigmoid", x, name="probabilities")
        return [graph.typed("label", np.int64, shape), graph.typed("probabilities", dtype, shape)]
    if task.n_outputs == 1:
        x = graph.node("Concat", graph.node("Mul", x, 0.0), x, axis=1)
    classes = np.array(task.classes.tolist())
    classes = classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
    graph.node("Gather", classes, graph.node("ArgMax", x, axis=1, keepdims=0), name="label")
    graph.node("Softmax", x, name="probabilities")
    return [
        graph.typed("label", classes.dtype, ()),
        graph.typed("probabilities", dtype, classes.shape),
    ]


def _require_built_in(layers: Layers) -> None:
    """A subclass of a built-in layer may do anything, so it is refused too."""
    for layer in every_layer(layers):
        if not type(layer).__module__.startswith("steepest."):
            raise ValueError(
                f"This network cannot be exported: {type(layer).__name__} is not one of "
                "steepest's own layers, so it has no ONNX form."
            )


def to_onnx(model: NeuralModel) -> "ModelProto":
    """Return a fitted network as an ``onnx.ModelProto``. This needs the extra ``onnx``.

    Its one input, "X", has the model's dtype, the samples' shape in the fit, and any batch size. A
    classifier's outputs are "label" and "probabilities", and any other model's is "prediction".

    Parameters
    ----------
    model : Network, MLPClassifier or MLPRegressor
        The fitted model. Its layers must be built-in ones.

    Examples
    --------
    >>> from steepest.neural import MLPClassifier
    >>> model = MLPClassifier(max_iter=1, tol=None, random_state=0)
    >>> model = model.fit([[0.0], [1.0]], ["no", "yes"])
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    if not isinstance(model, NeuralModel):
        raise refusal("model", "a Network, MLPClassifier or MLPRegressor", model)
    require_fit(model, "_state_")
    state = model._state_
    _require_built_in(state.layers)
    graph = Graph(state.model)
    x = "X"
    shape = model._given_shape_ or state.input_shape
    if shape != state.input_shape:
        x = graph.node("Reshape", x, np.array([0, *state.input_shape], np.int64))
    if model._widened_:
        x = graph.node("Cast", x, to=graph.onnx.TensorProto.DOUBLE)
    x = graph.stages(state.model.stages, x)
    outputs = _results(graph, state.output_shape, x, getattr(model, "_task_", None))
    helper = graph.onnx.helper
    if state.takes_ids:
        inputs = [graph.typed("X", np.int64, ("length",))]
    else:
        inputs = [graph.typed("X", np.float32 if model._widened_ else state.dtype, shape)]
    return helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="steepest",
        producer_version=version(),
    )
