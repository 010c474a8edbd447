"""Neural networks, trained by fused backpropagation."""

from steepest.neural._check import check_gradients
from steepest.neural._encoder import SelfSupervisedEncoder
from steepest.neural._layers import (
    GELU,
    AvgPool2D,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAvgPool,
    GlobalMaxPool,
    Layer,
    LayerNorm,
    LeakyReLU,
    MaxPool2D,
    Parallel,
    ReLU,
    Residual,
    Sigmoid,
    Tanh,
)
from steepest.neural._mlp import MLPClassifier, MLPRegressor
from steepest.neural._network import Network
from steepest.neural._onnx import to_onnx
from steepest.optimize import SGD, AdaGrad, Adam

__all__ = [
    "GELU",
    "SGD",
    "AdaGrad",
    "Adam",
    "AvgPool2D",
    "BatchNorm",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "MLPClassifier",
    "MLPRegressor",
    "MaxPool2D",
    "Network",
    "Parallel",
    "ReLU",
    "Residual",
    "SelfSupervisedEncoder",
    "Sigmoid",
    "Tanh",
    "check_gradients",
    "to_onnx",
]
