"""An epoch of the default VAE and GAN in JAX, each as one compiled `lax.scan`."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax, random

BATCH_SIZE = 64
_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "identity": lambda x: x}


def _like(stages):
    """Return the first parameters of a net with these stages, and the function that applies it."""
    rng, first = np.random.default_rng(0), []
    for stage in stages:
        n_in, n_out = stage.input[-1], stage.output[-1]
        is_dense = stage.kind == "dense"
        weights = rng.uniform(-1, 1, (n_in, n_out)) / n_in**0.5 if is_dense else np.ones(n_out)
        first.append((jnp.asarray(weights, "float32"), jnp.zeros(n_out)))

    def apply(parameters, x):
        for stage, (w, b) in zip(stages, parameters, strict=True):
            x = (x @ w if stage.kind == "dense" else jax.nn.standardize(x, 0) * w) + b
            slope = stage.slope
            x = jax.nn.leaky_relu(x, slope) if slope else _ACTIVATIONS[stage.activation](x)
        return x

    return first, apply


def _descend(optimizer, parameters, moments, gradient):
    changes, moments = optimizer.update(gradient, moments, parameters)
    return optax.apply_updates(parameters, changes), moments


def _compiled_epoch(step, state, X):
    """Return the call that runs ``step(state, batch, number)`` over X, and gives the mean loss."""
    n_steps = len(X) // BATCH_SIZE
    order = np.random.default_rng(0).permutation(len(X))[: n_steps * BATCH_SIZE]

    def epoch(state, X, batches):
        numbered = batches, jnp.arange(n_steps)
        state, losses = lax.scan(lambda own, each: step(own, X[each[0]], each[1]), state, numbered)
        return losses.mean(), state

    arguments = state, jnp.asarray(X), jnp.asarray(order.reshape(n_steps, -1))
    compiled = jax.jit(epoch).lower(*arguments).compile()
    return lambda: float(compiled(*arguments)[0])


def _normal(number, shape):
    return random.normal(random.key(number), shape)


def vae_epoch(encoder_stages, decoder_stages, X):
    first, (encode, decode) = zip(_like(encoder_stages), _like(decoder_stages), strict=True)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.002, len(X) // BATCH_SIZE))

    def loss(parameters, x, number):
        means, logs = jnp.split(encode(parameters[0], x), 2, axis=1)
        outputs = decode(parameters[1], means + jnp.exp(logs / 2) * _normal(number, means.shape))
        divergence = (means**2 + jnp.exp(logs) - 1 - logs).sum() / 2
        return (optax.sigmoid_binary_cross_entropy(outputs, x).sum() + divergence) / len(x)

    def step(state, x, number):
        value, gradient = jax.value_and_grad(loss)(state[0], x, number)
        return _descend(optimizer, *state, gradient), value

    return _compiled_epoch(step, (first, optimizer.init(first)), X)


def gan_epoch(generator_stages, discriminator_stages, X):
    first, (make, judge) = zip(_like(generator_stages), _like(discriminator_stages), strict=True)
    n_steps, n = len(X) // BATCH_SIZE, BATCH_SIZE
    optimizer = optax.adamw(optax.linear_schedule(0.001, 0, n_steps), 0.5, 0.99, weight_decay=0.03)
    pool, labels = _normal(n_steps, (1024, X.shape[1])), (jnp.arange(2 * n) < n)[:, None] * 1.0

    def loss(parameters, rows):
        scores = judge(parameters, rows)
        return optax.sigmoid_binary_cross_entropy(scores, labels[: len(rows)]).mean()

    def step(state, x, number):
        generator, discriminator = state
        noise = 0.4 * jnp.maximum(1 - 1.5 * number / n_steps, 0.05)
        blur = noise * lax.dynamic_slice_in_dim(pool, number % 512, 2 * n)
        codes = _normal(number, (n, generator_stages[0].input[-1]))
        made, backward = jax.vjp(lambda own: make(own, codes) + blur[n:], generator[0])
        both = jnp.concatenate([2 * x - 1 + blur[:n], made])
        value, gradient = jax.value_and_grad(loss)(discriminator[0], both)
        discriminator = _descend(optimizer, *discriminator, gradient)
        (gradient,) = backward(jax.grad(loss, 1)(discriminator[0], made))
        return (_descend(optimizer, *generator, gradient), discriminator), value

    return _compiled_epoch(step, tuple((own, optimizer.init(own)) for own in first), X)
