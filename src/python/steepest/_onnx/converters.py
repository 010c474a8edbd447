"""What skl2onnx asks about an estimator: its outputs' names, their types, and its nodes."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from onnx import helper
from skl2onnx import get_model_alias, update_registered_converter
from skl2onnx._parse import _apply_zipmap
from skl2onnx.common._container import ModelComponentContainer
from skl2onnx.common._topology import Operator, Scope, Variable
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from skl2onnx.common.utils_classifier import get_label_classes
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from steepest import latent, linear, neural, reduction, text
from steepest._base.types import Labels
from steepest._onnx import models
from steepest._onnx.graph import ML_DOMAIN, RUNTIME_DOMAIN, Graph, Value
from steepest._onnx.text import count_hashed, count_known, weigh_counts
from steepest.linear._base import LinearPredictor
from steepest.text._vectorizer import Vectorizer

# Takes an estimator of its own kind, and that estimator's input.
Formula: TypeAlias = Callable[[Any, Value], Value]

_NUMERIC_OPSET = 13
_TEXT_OPSET = 20
_OTHER_OPSETS = {ML_DOMAIN: 2, RUNTIME_DOMAIN: 1}
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "raw_scores": [True, False],
    "nocl": [True, False],
    "output_class_labels": [True, False],
}
# What skl2onnx adds for final_types.
_RENAMING_OPERATORS = ("SklearnIdentity", "SklearnCast")
_LINEAR = [getattr(linear, name) for name in linear.__all__]
_PREDICTORS = [
    *(cls for cls in _LINEAR if issubclass(cls, LinearPredictor)),
    neural.MLPClassifier,
    neural.MLPRegressor,
]
_TRANSFORMERS: dict[type, Formula] = {
    text.CountVectorizer: count_known,
    text.TfidfVectorizer: count_known,
    text.BM25Vectorizer: count_known,
    text.HashingVectorizer: count_hashed,
    text.TfidfTransformer: weigh_counts,
    reduction.PCA: models.project,
    reduction.TruncatedSVD: models.project,
}


def _has_labels(model: BaseEstimator) -> bool:
    return is_classifier(model) or isinstance(model, latent.KMeans)


def _n_columns(model: BaseEstimator) -> int:
    """The width of the output that holds numbers."""
    if isinstance(model, text.HashingVectorizer):
        return int(model.n_features)
    if type(model) not in _PREDICTORS:
        return len(model.get_feature_names_out())
    if is_classifier(model) and not models.is_multilabel(model):
        return len(model.classes_)
    return models.n_scores(model)


def _label_values(classes: Labels) -> Labels:
    """ONNX has labels of int64 and of strings."""
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels, object)
    if all(isinstance(label, int | float) and label == int(label) for label in labels):
        return np.array(labels, np.int64)
    raise ValueError(f"ONNX needs classes_ to be integers or strings, not {classes}.")


def _zipmap(scope: Scope, model: BaseEstimator) -> bool | str:
    """As in skl2onnx, the scores of LinearSVC and of several labels are always a matrix."""
    if isinstance(model, linear.LinearSVC) or models.is_multilabel(model):
        return False
    return scope.get_options(model, {"zipmap": True})["zipmap"]


def _parse(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: object = None
) -> list[Variable]:
    if not isinstance(model, Vectorizer):
        check_is_fitted(model)
    operator = scope.declare_local_operator(get_model_alias(type(model)), model)
    operator.inputs = inputs
    zipmap = is_classifier(model) and _zipmap(scope, model)
    # ZipMap takes float32 alone.
    is_double = isinstance(inputs[0].type, DoubleTensorType) and zipmap is not True
    numbers = DoubleTensorType() if is_double else FloatTensorType()
    name = "variable"
    if _has_labels(model):
        operator.outputs.append(scope.declare_local_variable("label", Int64TensorType()))
        name = "probabilities" if is_classifier(model) else "scores"
    operator.outputs.append(scope.declare_local_variable(name, numbers))
    if is_classifier(model) and scope.get_options(model).get("output_class_labels"):
        if zipmap:
            raise ValueError("The option output_class_labels needs zipmap=False.")
        operator.outputs.append(scope.declare_local_variable("class_labels", Int64TensorType()))
    if zipmap:
        return _apply_zipmap(zipmap, scope, model, numbers, operator.outputs)
    return operator.outputs


def _check_inputs(model: BaseEstimator, inputs: list[Variable]) -> None:
    takes_texts = isinstance(model, Vectorizer)
    name = type(model).__name__
    if any(isinstance(each.type, StringTensorType) != takes_texts for each in inputs):
        raise ValueError(f"The input of {name} must hold {'texts' if takes_texts else 'numbers'}.")
    shapes = [each.type.shape or [None, None] for each in inputs]
    widths = [shape[1] if len(shape) > 1 else 1 for shape in shapes]
    expected = 1 if takes_texts else model.n_features_in_
    if None not in widths and sum(widths) != expected:
        raise ValueError(f"The input of {name} has {sum(widths)} columns, not {expected}.")


def _require_last_step(operator: Operator) -> None:
    """skl2onnx hands a later step the labels, where a pipeline hands it the distances."""
    labels = operator.outputs[0]
    for other in operator.scope_inst.operators.values():
        if other.type not in _RENAMING_OPERATORS and any(each is labels for each in other.inputs):
            raise ValueError("KMeans converts to ONNX only as the last step of a pipeline.")


def _set_types(operator: Operator) -> None:
    model = operator.raw_operator
    _check_inputs(model, operator.inputs)
    n_rows = operator.inputs[0].get_first_dimension()
    numbers = operator.outputs[1 if _has_labels(model) else 0]
    is_double = isinstance(numbers.type, DoubleTensorType)
    numbers.type = (DoubleTensorType if is_double else FloatTensorType)([n_rows, _n_columns(model)])
    if is_classifier(model) and models.is_multilabel(model):
        operator.outputs[0].type = Int64TensorType(numbers.type.shape)
    elif is_classifier(model):
        classes = _label_values(get_label_classes(operator.scope_inst, model))
        label_type = StringTensorType if classes.dtype == object else Int64TensorType
        operator.outputs[0].type = label_type([n_rows])
        for class_labels in operator.outputs[2:]:
            class_labels.type = label_type([len(classes)])
    elif _has_labels(model):
        _require_last_step(operator)
        operator.outputs[0].type = Int64TensorType([n_rows])


def _input(graph: Graph, operator: Operator) -> Value:
    """A vector of texts, or a matrix of float64. A data frame comes as an input for each column."""
    inputs = [Value(graph, each.full_name) for each in operator.inputs]
    if isinstance(operator.raw_operator, Vectorizer):
        return inputs[0].apply("Reshape", [-1])
    return graph.node("Concat", *(each.astype(np.float64) for each in inputs), axis=1)


def _classifier_outputs(scope: Scope, model: BaseEstimator, x: Value) -> list[Value]:
    scores, probabilities = models.classify(model, x)
    classes = x.graph.value(_label_values(get_label_classes(scope, model)))
    if models.is_multilabel(model):
        labels = (scores > 0.0).astype(np.int64)
    else:
        labels = classes[scores.apply("ArgMax", axis=1, keepdims=0)]
    if probabilities is None or scope.get_options(model, {"raw_scores": False})["raw_scores"]:
        return [labels, scores, classes]
    return [labels, probabilities, classes]


def _outputs(scope: Scope, model: BaseEstimator, x: Value) -> list[Value]:
    if is_classifier(model):
        return _classifier_outputs(scope, model, x)
    if isinstance(model, latent.KMeans):
        distances = models.distances(model, x)
        return [distances.apply("ArgMin", axis=1, keepdims=0), distances]
    return [_TRANSFORMERS.get(type(model), models.regress)(model, x)]


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    model = operator.raw_operator
    opset = _TEXT_OPSET if isinstance(model, Vectorizer) else _NUMERIC_OPSET
    if container.target_opset < opset:
        raise ValueError(f"{type(model).__name__} needs a target_opset of at least {opset}.")
    graph = Graph(scope.get_unique_variable_name)
    results = _outputs(scope, model, _input(graph, operator))
    for result, output in zip(results, operator.outputs, strict=False):
        if isinstance(output.type, FloatTensorType):
            result = result.astype(np.float32)
        graph.nodes.append(helper.make_node("Identity", [result.name], [output.full_name]))
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            list(node.input),
            list(node.output),
            op_domain=node.domain,
            op_version=_OTHER_OPSETS.get(node.domain, opset),
            name=scope.get_unique_operator_name(node.output[0]),
            **{each.name: helper.get_attribute_value(each) for each in node.attribute},
        )


def register() -> None:
    for cls in [*_PREDICTORS, *_TRANSFORMERS, latent.KMeans]:
        # LinearModel is a classifier or not by its loss.
        options = _CLASSIFIER_OPTIONS if cls in _PREDICTORS else None
        update_registered_converter(
            cls, f"Steepest{cls.__name__}", _set_types, _convert, parser=_parse, options=options
        )
