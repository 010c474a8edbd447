"""A `Network` in PyTorch."""

import numpy as np
import torch
from torch.nn import functional

from benchmarks.report import THREADS
from benchmarks.twin import LEARNING_RATE, Twin


class TorchTwin(Twin):
    """Fused Adam and channels last. A sequence is an image of one row, cut to its longest text."""

    def __init__(self, layers, weights, batch_size):
        torch.set_num_threads(THREADS)
        super().__init__(layers, weights, batch_size)
        self.optimizer = torch.optim.Adam(self.parameters, LEARNING_RATE, fused=True)

    def parameter(self, array):
        layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        return torch.tensor(array).contiguous(memory_format=layout).requires_grad_()

    def Dense(self, layer):
        w, b = self.take(np.transpose), self.take()
        return lambda p, x: functional.linear(x, p[w], p[b])

    def Conv2D(self, layer):
        w, b = self.take(lambda array: array.transpose(3, 2, 0, 1)), self.take()
        padding = layer.kernel_size // 2 if layer.padding == "same" else 0
        return lambda p, x: functional.conv2d(x, p[w], p[b], layer.stride, padding)

    def Conv1D(self, layer):
        w, b = self.take(lambda array: array.T[:, :, None]), self.take()
        return lambda p, x: functional.conv2d(x, p[w], p[b])

    def Embedding(self, layer):
        table = self.take()

        def embed(p, ids):
            longest = int(ids.count_nonzero(1).max())
            vectors = functional.embedding(ids[:, :longest], p[table], 0)
            return vectors[:, None].permute(0, 3, 1, 2)

        return embed

    def BatchNorm(self, layer):
        scale, shift = self.take(), self.take()
        return lambda p, x: functional.batch_norm(x, None, None, p[scale], p[shift], training=True)

    def ReLU(self, layer):
        return lambda p, x: x.relu_()

    def Tanh(self, layer):
        return lambda p, x: x.tanh_()

    def MaxPool2D(self, layer):
        return lambda p, x: functional.max_pool2d(x, layer.pool_size)

    def GlobalMaxPool(self, layer):
        return lambda p, x: functional.max_pool2d(x, x.shape[2:]).flatten(1)

    def GlobalAvgPool(self, layer):
        return lambda p, x: x.mean((2, 3))

    def Flatten(self, layer):
        return lambda p, x: x.permute(0, 2, 3, 1).flatten(1)

    def __call__(self, X):
        return self.apply(self.parameters, X.permute(0, 3, 1, 2) if X.ndim == 4 else X)

    def prepare(self, X, y, order):
        """Return a function that trains for an epoch."""
        X, y = torch.from_numpy(X), torch.from_numpy(y)

        def epoch():
            for rows in torch.from_numpy(order).split(self.batch_size):
                scores = self(X.index_select(0, rows))
                functional.cross_entropy(scores, y.index_select(0, rows)).backward()
                self.optimizer.step()
                self.optimizer.zero_grad()
            return self

        return epoch

    @torch.inference_mode()
    def scores(self, X):
        return self(torch.from_numpy(X)).numpy()
