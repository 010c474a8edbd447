"""The estimators of numbers as graphs. Each takes and gives matrices of float64."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from onnx import numpy_helper
from sklearn.base import BaseEstimator

from steepest._onnx.graph import Value
from steepest.latent import KMeans
from steepest.linear import LinearModel, SGDClassifier
from steepest.linear._base import LinearPredictor
from steepest.linear._losses.regression import Poisson
from steepest.linear._model import _kind_of
from steepest.neural import _graph as neural
from steepest.neural._mlp import Perceptron
from steepest.neural._targets import largest_exponent
from steepest.reduction import PCA, TruncatedSVD


class Decision(NamedTuple):
    """A classifier's results, with a column for each class."""

    scores: Value
    probabilities: Value | None


def _matrix(array: object) -> np.ndarray:
    dense = array.toarray() if isinstance(array, sp.csr_array | sp.csr_matrix) else array
    return np.atleast_2d(np.asarray(dense, np.float64))


def n_scores(model: LinearPredictor | Perceptron) -> int:
    if isinstance(model, Perceptron):
        return model._task_.n_outputs
    return 1 if model.coef_.ndim == 1 else model.coef_.shape[0]


def is_multilabel(model: BaseEstimator) -> bool:
    if isinstance(model, Perceptron):
        return model._task_.classes is None
    return getattr(model, "_multilabel", False)


def _network_outputs(model: Perceptron, x: Value) -> Value:
    """Add the nodes that the network's layers write, under names of this graph."""
    graph = x.graph
    plan = model._state_.model
    layers = neural.Graph(plan)
    last = layers.stages(plan.stages, "X")
    names = {"X": x.astype(layers.dtype).name}
    for constant in layers.constants:
        names[constant.name] = graph.value(numpy_helper.to_array(constant)).name
    for node in layers.nodes:
        names[node.output[0]] = graph.new_name(node.op_type)
        for listed in (node.input, node.output):
            listed[:] = [names[name] for name in listed]
        graph.nodes.append(node)
    return Value(graph, names[last]).astype(np.float64)


def _scores(model: LinearPredictor | Perceptron, x: Value) -> Value:
    if isinstance(model, Perceptron):
        return _network_outputs(model, x)
    return x @ _matrix(model.coef_).T + _matrix(model.intercept_)


def regress(model: LinearPredictor | Perceptron, x: Value) -> Value:
    scores = _scores(model, x)
    if isinstance(model, Perceptron) and model._task_.loss == "poisson":
        reach = float(largest_exponent(model._state_.dtype))
        return scores.apply("Min", reach).apply("Max", -reach).apply("Exp")
    if isinstance(model, LinearModel) and _kind_of(model.loss) is Poisson:
        return scores.apply("Exp")
    return scores


def _log_sigmoid(scores: Value) -> Value:
    return scores.apply("Min", 0.0) - ((-abs(scores)).apply("Exp") + 1.0).apply("Log")


def _shares_of_one_against_rest(model: SGDClassifier, scores: Value) -> Value:
    if model.loss == "log_loss":
        return _log_sigmoid(scores).apply("Softmax", axis=1)
    shares = scores.apply("Max", -1.0).apply("Min", 1.0) + 1.0
    shares = (shares.row_sums() > 0.0).choose(shares, 1.0)
    return shares / shares.row_sums()


def classify(model: LinearPredictor | Perceptron, x: Value) -> Decision:
    scores = _scores(model, x)
    is_binary = n_scores(model) == 1 and not is_multilabel(model)
    if is_binary and len(model.classes_) == 1:
        raise ValueError(f"This {type(model).__name__} knows one class, so it has no ONNX form.")
    if is_binary:
        scores = scores * [-1.0, 1.0]
    if not hasattr(model, "predict_proba"):
        return Decision(scores, None)
    if isinstance(model, SGDClassifier):
        return Decision(scores, _shares_of_one_against_rest(model, scores))
    if is_binary or is_multilabel(model):
        return Decision(scores, _log_sigmoid(scores).apply("Exp"))
    return Decision(scores, scores.apply("Softmax", axis=1))


def project(model: PCA | TruncatedSVD, x: Value) -> Value:
    axes = _matrix(model.components_).T
    if isinstance(model, TruncatedSVD):
        return x @ axes
    return (x - _matrix(model.mean_)) @ (axes / model._scales())


def distances(model: KMeans, x: Value) -> Value:
    """The distance to each centre, measured from their mean so that few digits cancel."""
    centres = _matrix(model.cluster_centers_)
    origin = centres.mean(axis=0)
    centres = centres - origin
    x = x - origin
    squares = (x * x).row_sums() - x @ (2 * centres.T) + (centres**2).sum(axis=1)
    return squares.apply("Max", 0.0).apply("Sqrt")
