"""A `Network`'s twins in PyTorch and JAX: the same layers, first weights and order of rows.

Each turns a layer into a function by the name of its class. Batch normalisation always uses the
statistics of its batch, so a twin is spared the running ones. Nor does a twin mask padding.
"""

import numpy as np

LEARNING_RATE = 1e-3


class Twin:
    def __init__(self, layers, weights, batch_size):
        self.batch_size = batch_size
        self.parameters = []
        self._weights = iter(weights)
        self.apply = self.chain(layers)

    def chain(self, layers):
        steps = [getattr(self, type(layer).__name__)(layer) for layer in layers]

        def apply(parameters, x):
            for step in steps:
                x = step(parameters, x)
            return x

        return apply

    def take(self, arrange=np.asarray):
        """Return the place of the next parameter."""
        self.parameters.append(self.parameter(arrange(next(self._weights))))
        return len(self.parameters) - 1

    def Residual(self, layer):
        inner = self.chain(layer.layers)
        return lambda p, x: x + inner(p, x)

    def accuracy(self, X, y):
        parts = np.array_split(X, max(len(X) // 500, 1))
        return np.mean(np.concatenate([self.scores(part) for part in parts]).argmax(1) == y)
