"""The layers. The kind of each one's stage names its definition and its kernel."""

from steepest._backends.neural.plan import Shape
from steepest.neural._layers.activations import LeakyReLU, ReLU, Sigmoid, Tanh
from steepest.neural._layers.base import Layer
from steepest.neural._layers.batch_norm import BatchNorm
from steepest.neural._layers.dense import Dense
from steepest.neural._layers.dropout import Dropout
from steepest.neural._layers.embedding import Embedding
from steepest.neural._layers.flatten import Flatten
from steepest.neural._layers.gelu import GELU
from steepest.neural._layers.images import AvgPool2D, Conv2D, MaxPool2D
from steepest.neural._layers.layer_norm import LayerNorm
from steepest.neural._layers.lists import Layers, Parallel, Residual
from steepest.neural._layers.sequences import Conv1D, GlobalAvgPool, GlobalMaxPool

__all__ = [
    "GELU",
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
    "Layers",
    "LeakyReLU",
    "MaxPool2D",
    "Parallel",
    "ReLU",
    "Residual",
    "Shape",
    "Sigmoid",
    "Tanh",
]
