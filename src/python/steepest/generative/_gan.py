"""The generative adversarial network."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from steepest._backends.neural.memory import PARAMETERS
from steepest._backends.neural.plan import Goal
from steepest._base.draws import generator_for, generator_of, random_source
from steepest._base.estimator import atomic, require_fit, store_parameters
from steepest._base.fields import Fields, Part, optional
from steepest._base.kinds import Numbers, OrNone, Tuple
from steepest._base.parameters import check_integer, check_number
from steepest._base.types import Block, Floats, Indices, Seed
from steepest.generative._marginals import (
    KNOT_WIDTH,
    are_images,
    calibrated,
    column_limits,
    find_knots,
    unwarped,
    warped,
)
from steepest.neural._layers import BatchNorm, Dense, Layers, LeakyReLU, ReLU, Tanh
from steepest.neural._layers.lists import every_layer
from steepest.neural._learner import Learner, check_rule, drawn_part, ones
from steepest.neural._state import State
from steepest.neural._unsupervised import UnsupervisedNet
from steepest.optimize._rules import Adam, Rule

_GENERATOR = (Dense(256), BatchNorm(), ReLU()) * 2
_DISCRIMINATOR = (Dense(256), LeakyReLU(0.2), Dense(128), LeakyReLU(0.2))
_USUAL_RULE = Adam(0.001, beta_1=0.5, beta_2=0.99, weight_decay=0.03, schedule="linear")
_MOST_SEED_LENGTH = 32  # by default
_AUTO_EPOCHS = 30
_AUTO_STEPS = (12_000, 30_000)  # the fewest and the most
_AVERAGING_PERIOD = 10  # steps
_AVERAGING_SPANS = 50  # the average remembers about the last of so many parts of training
# Random weights in the last layer would linger in the samples, as speckle.
_LAST_LAYER_SCALE = 0.05
_FADING_SPEED = 1.5  # the noise would reach zero two thirds through training
_LEAST_NOISE_SHARE = 0.05
_SPARE_NORMALS = 2**16  # in the pool of noise
# With its commonest value at -1 or 1, a discrete column would saturate the tanh and stay there.
_LEAST_SCORE_SCALE = 2.5


class GAN(UnsupervisedNet):
    """A generator that learns to fool a discriminator (Goodfellow et al., 2014).

    The loss is the non-saturating one. To keep every mode, the discriminator sees its inputs
    through noise that fades, and the generator that is kept is an average of its last steps.
    A table's skewed and discrete columns are learnt as normal scores.

    Parameters
    ----------
    n_components : int, optional
        The length of the generator's normal seed. By default twice the columns, up to 32: a seed
        that is much longer than a row cannot be gathered into tight modes.
    generator, discriminator : list of layers, optional
        Hidden layers, after which a dense layer is added. By default twice 256 normalised,
        rectified units; and 256 and 128 leaky ones.
    noise : float
        Its standard deviation at the start, where each column runs from -1 to 1.
    optimizer : SGD, AdaGrad or Adam, optional
        Of both. By default
        ``Adam(0.001, beta_1=0.5, beta_2=0.99, weight_decay=0.03, schedule="linear")``.
    batch_size : int
        The real rows in a step.
    max_iter : int or "auto"
        Epochs. "auto" is 30, but from 12,000 to 30,000 steps.
    dtype : {"float32", "float64"}
        The precision of the networks.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    loss_curve_, discriminator_loss_curve_ : list of float
        The generator's and the discriminator's loss in each epoch. Both are log 2 at a draw.

    Examples
    --------
    >>> samples = GAN(max_iter=20, random_state=0).fit([[10, 0], [20, 1]]).sample(50)
    >>> bool(10 <= samples[:, 0].min() <= samples[:, 0].max() <= 20)
    True
    """

    n_components: int | None
    generator: Layers | None
    discriminator: Layers | None
    noise: float
    optimizer: Rule | None

    _knots: Block | None

    _saved_fields: ClassVar[Fields] = {
        "_generator": Part(State, features="n_outputs"),
        "_range": Tuple(Numbers("features"), Numbers("features")),
        "_knots": OrNone(Numbers(None, KNOT_WIDTH)),
        "discriminator_loss_curve_": optional(Numbers(None)),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        generator: Layers | None = None,
        discriminator: Layers | None = None,
        noise: float = 0.4,
        optimizer: Rule | None = None,
        batch_size: int = 64,
        max_iter: int | str = "auto",
        dtype: DTypeLike = "float32",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Train the generator against a discriminator, which is not kept.

        Parameters
        ----------
        X : array of shape (n_samples, ...)
            Rows of a table, or images.
        y : None
            Ignored.
        """
        rows = self._rows(X, reset=True)
        source = random_source(self.random_state)
        n_columns = rows.shape[1]
        if self.n_components is None:
            seed_length = min(2 * n_columns, _MOST_SEED_LENGTH)
        else:
            seed_length = check_integer("n_components", self.n_components)
        noise = check_number("noise", self.noise)
        rows = self._fit_scaling(rows)
        layers = _GENERATOR if self.generator is None else self.generator
        self._generator = drawn_part(
            "generator", layers, (seed_length,), n_columns, self._dtype, source, Tanh()
        )
        last_weights = self._generator.views(PARAMETERS)[-2]
        last_weights *= _LAST_LAYER_SCALE
        layers = _DISCRIMINATOR if self.discriminator is None else self.discriminator
        discriminator = drawn_part(
            "discriminator", layers, self._input_shape(layers), 1, self._dtype, source
        )
        random = generator_of(source)
        self._train(rows, discriminator, noise, random)
        if self._knots is not None:
            self._knots = calibrated(self._knots, lambda n: self._draw(n, random), n_columns)
        return self

    def _fit_scaling(self, X: Block) -> Block:
        """Choose the warps and the scales. Return X as the networks see it, from -1 to 1."""
        self._range = low, high = column_limits(X)
        self._knots = None if are_images(X, self._shape) else find_knots(X)
        if self._knots is not None:
            X, _ = warped(X, self._knots)
            low, high = column_limits(X)
        half_widths = (high - low) / 2
        self._centre = low + half_widths
        self._scale = np.where(half_widths > 0, half_widths, 1)
        if self._knots is not None:
            columns = self._knots[:, 0].astype(int)
            self._scale[columns] = np.maximum(half_widths[columns], _LEAST_SCORE_SCALE)
        return self._scaled(X)

    def _train(self, X: Block, critic: State, noise: float, random: np.random.Generator) -> None:
        length = self._length(len(X), _AUTO_EPOCHS, *_AUTO_STEPS, self._generator)
        rule = check_rule(self.optimizer, _USUAL_RULE)
        generator = Learner(self._generator, rule, length.n_steps)
        discriminator = Learner(critic, rule, length.n_steps)
        # Fresh normal draws would cost a third of a step, so each step takes a random run of these.
        pool = random.standard_normal(4 * X[: self.batch_size].size + _SPARE_NORMALS, self._dtype)
        weights = self._generator.model.arrays[PARAMETERS]
        progress = self._generator.progress
        average = weights.copy()
        averaging_rate = min(_AVERAGING_SPANS * _AVERAGING_PERIOD / length.n_steps, 1)

        def step(rows: Indices) -> tuple[float, float]:
            real = X.take(rows, axis=0)
            first = random.integers(len(pool) // 2)
            normals = pool[first : first + 2 * real.size].reshape(2 * len(real), -1)
            share = max(1 - _FADING_SPEED * progress.n_steps / length.n_steps, _LEAST_NOISE_SHARE)
            seeds = random.standard_normal((len(real), *self._generator.input_shape), self._dtype)
            instance_noise = normals * (noise * share)
            losses = adversarial_step(generator, discriminator, real, seeds, instance_noise)
            if progress.n_steps % _AVERAGING_PERIOD == 0 or progress.n_steps == length.n_steps:
                average[:] += averaging_rate * (weights - average)
            return losses

        self.loss_curve_, self.discriminator_loss_curve_ = self._run(step, length, random).tolist()
        weights[:] = average
        generator.require_finite()

    def _draw(self, n_rows: int, random: np.random.Generator) -> Floats:
        seeds = random.standard_normal((n_rows, *self._generator.input_shape))
        return self._unscaled(self._generator.engine.predict(seeds))

    def sample(self, n_samples: int = 1, *, random_state: Seed = None) -> Floats:
        """Return new rows, each column within its range in the training data.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        random_state : int or RandomState, optional
            By default, the model's own.
        """
        require_fit(self, "_generator")
        rows = self._draw(check_integer("n_samples", n_samples), generator_for(self, random_state))
        return unwarped(rows, self._knots, self._range, by_rank=True)


def adversarial_step(
    generator: Learner, discriminator: Learner, real: Block, seeds: Block, noise: Block
) -> tuple[float, float]:
    """Step the discriminator, then the generator. Return the generator's loss, then the other's.

    The losses are sums over rows. The real and the generated rows are added to ``noise``, in place.
    """
    n = len(real)
    inputs = noise
    inputs[:n] += real
    inputs[n:] += generator.forward(seeds)
    is_real = np.zeros((2 * n, 1), inputs.dtype)
    is_real[:n] = 1
    discriminator.forward(inputs)
    goal = Goal("binary_cross_entropy", is_real, ones(2 * n))
    discriminator_loss, _ = discriminator.descend(goal, 0.5 / n)

    # A batch's statistics must come from the same mix in both steps.
    normalizes = any(
        isinstance(layer, BatchNorm) for layer in every_layer(discriminator.state.layers)
    )
    first = 0 if normalizes else n
    discriminator.forward(inputs[first:])
    # The generator wants its rows called real. The real rows have a weight of zero.
    is_generated = 1 - is_real[first:]
    goal = Goal("binary_cross_entropy", is_generated, is_generated[:, 0].astype(np.float64))
    generator_loss, gradient = discriminator.descend(goal, 1 / n, input_wanted=True, learn=False)
    generator.descend(gradient[-n:])
    return generator_loss, discriminator_loss / 2
