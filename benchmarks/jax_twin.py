"""A `Network` in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from benchmarks.twin import LEARNING_RATE, Twin


class JaxTwin(Twin):
    """An epoch is one compiled `lax.scan`, or with ``scan=False`` a loop of compiled steps."""

    def __init__(self, layers, weights, batch_size, scan=True):
        self.scan = scan
        super().__init__(layers, weights, batch_size)

    def parameter(self, array):
        return jnp.array(array)

    def Dense(self, layer):
        w, b = self.take(), self.take()
        return lambda p, x: x @ p[w] + p[b]

    def Conv2D(self, layer):
        w, b = self.take(), self.take()
        options = (layer.stride,) * 2, layer.padding.upper()
        axes = "NHWC", "HWIO", "NHWC"
        return lambda p, x: (
            lax.conv_general_dilated(x, p[w], *options, dimension_numbers=axes) + p[b]
        )

    def Conv1D(self, layer):
        w, b = self.take(lambda array: array.reshape(-1, layer.filters)), self.take()

        def convolve(p, x):
            length = x.shape[1] - layer.kernel_size + 1
            shifted = [x[:, shift : shift + length] for shift in range(layer.kernel_size)]
            return jnp.concatenate(shifted, axis=2) @ p[w] + p[b]

        return convolve

    def Embedding(self, layer):
        table = self.take()
        return lambda p, ids: p[table][ids]

    def BatchNorm(self, layer):
        scale, shift = self.take(), self.take()
        return lambda p, x: jax.nn.standardize(x, (0, 1, 2)) * p[scale] + p[shift]

    def ReLU(self, layer):
        return lambda p, x: jax.nn.relu(x)

    def Tanh(self, layer):
        return lambda p, x: jnp.tanh(x)

    def MaxPool2D(self, layer):
        side = layer.pool_size

        def pool(p, x):
            height, width = x.shape[1] // side, x.shape[2] // side
            whole = x[:, : height * side, : width * side]
            return whole.reshape(len(x), height, side, width, side, -1).max((2, 4))

        return pool

    def GlobalMaxPool(self, layer):
        return lambda p, x: x.max(1)

    def GlobalAvgPool(self, layer):
        return lambda p, x: x.mean((1, 2))

    def Flatten(self, layer):
        return lambda p, x: x.reshape(len(x), -1)

    def prepare(self, X, y, order):
        """Return a function that trains for an epoch, with all compiled and on the device."""
        optimizer, first = optax.adam(LEARNING_RATE), self.parameters

        def loss(parameters, X, y):
            scores = self.apply(parameters, X)
            return optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()

        def steps(state, X, y, batches):
            def step(state, rows):
                parameters, moments = state
                changes, moments = optimizer.update(
                    jax.grad(loss)(parameters, X[rows], y[rows]), moments
                )
                return (optax.apply_updates(parameters, changes), moments), None

            return (lax.scan(step, state, batches) if self.scan else step(state, batches))[0]

        def start():
            return jax.tree.map(jnp.copy, (first, optimizer.init(first)))

        data = jnp.asarray(X), jnp.asarray(y)
        batches = jnp.asarray(order.reshape(-1, self.batch_size))
        calls = [batches] if self.scan else list(batches)
        compiled = jax.jit(steps, donate_argnums=0).lower(start(), *data, calls[0]).compile()

        def epoch():
            state = start()
            for rows in calls:
                state = compiled(state, *data, rows)
            self.parameters, _ = jax.block_until_ready(state)
            return self

        return epoch

    def scores(self, X):
        return np.asarray(jax.jit(self.apply)(self.parameters, X))
