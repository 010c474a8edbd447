"""A dense layer's two passes, for users."""

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends.neural import engine_of
from steepest._backends.neural.memory import GRADIENT, Model
from steepest._backends.neural.plan import Parameter, Stage
from steepest._base.parameters import check_choice
from steepest._base.types import Block, Vector, contiguous
from steepest._validation.arrays import shaped
from steepest._validation.data import check_matrix, require_dense

_ACTIVATIONS = ("identity", "relu", "tanh", "sigmoid")


def _layer(given_X: object, given_weights: object, activation: object) -> tuple[Block, Model]:
    """Return X as the kernels take it, and a model of one layer that holds the weights."""
    X = require_dense(check_matrix("X", given_X))
    weights = require_dense(check_matrix("weights", given_weights), "weights")
    if X.shape[1] != len(weights):
        raise ValueError(f"X has shape {X.shape}, but weights has shape {weights.shape}.")
    kind = check_choice("activation", activation, _ACTIVATIONS)
    inputs, outputs = weights.shape
    parameters = Parameter("weights", weights.shape), Parameter("bias", (outputs,))
    stage = Stage("dense", (inputs,), (outputs,), parameters=parameters, activation=kind)
    model = Model([stage], np.result_type(X, weights))
    own_weights, _ = model.views(stage)
    own_weights[:] = weights
    return contiguous(X, model.arrays.dtype), model


def dense_forward(
    X: ArrayLike, weights: ArrayLike, bias: ArrayLike, activation: str = "identity"
) -> Block:
    """Return ``activation(X @ weights + bias)``, in float32 if X and the weights both are.

    Each call copies the weights. A `steepest.neural.Network` keeps them in place.

    Parameters
    ----------
    X : array of shape (rows, inputs)
        The layer's input, with a sample in each row.
    weights : array of shape (inputs, outputs)
        The weight from each input to each output.
    bias : array of shape (outputs,)
        The number added to each output, before the activation.
    activation : {"identity", "relu", "tanh", "sigmoid"}
        The function that the layer applies to each output.

    Returns
    -------
    ndarray of shape (rows, outputs)
        The layer's output for each row.

    Examples
    --------
    >>> dense_forward([[1, 2]], [[1, -1], [1, -1]], [0.5, 0.5], "relu")
    array([[3.5, 0. ]])
    """
    X, model = _layer(X, weights, activation)
    _, own_bias = model.views(model.stages[0])
    own_bias[:] = shaped("bias", bias, own_bias.shape, X.dtype)
    return engine_of(model).predict(X)


def dense_backward(
    X: ArrayLike,
    weights: ArrayLike,
    output: ArrayLike,
    gradient: ArrayLike,
    activation: str = "identity",
) -> tuple[Block, Block, Vector]:
    """Return the gradients by X, by the weights and by the bias.

    Parameters
    ----------
    X : array of shape (rows, inputs)
        The layer's input, with a sample in each row.
    weights : array of shape (inputs, outputs)
        The weight from each input to each output.
    output : array of shape (rows, outputs)
        What `dense_forward` returned.
    gradient : array of shape (rows, outputs)
        The gradient by that output.
    activation : {"identity", "relu", "tanh", "sigmoid"}
        The function that the layer applies to each output.

    Returns
    -------
    by_input : ndarray of shape (rows, inputs)
        The gradient by X.
    by_weights : ndarray of shape (inputs, outputs)
        The gradient by the weights, summed over the rows.
    by_bias : ndarray of shape (outputs,)
        The gradient by the bias, summed over the rows.

    Examples
    --------
    >>> dense_backward([[1, 2]], [[1, -1], [1, -1]], [[3.5, 0]], [[1, 1]], "relu")
    (array([[1., 1.]]), array([[1., 0.],
           [2., 0.]]), array([1., 0.]))
    """
    X, model = _layer(X, weights, activation)
    (stage,) = model.stages
    engine = engine_of(model)
    shape = len(X), stage.output[0]
    engine.recall(X, shaped("output", output, shape, X.dtype))
    by_input = engine.backward(shaped("gradient", gradient, shape, X.dtype), True, True)
    assert by_input is not None
    by_weights, by_bias = model.views(stage, GRADIENT)
    return by_input, by_weights.copy(), by_bias.copy()
