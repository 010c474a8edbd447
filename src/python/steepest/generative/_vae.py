"""The variational autoencoder."""

import functools
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.special import expit, logsumexp

from steepest._backends.neural.losses import losses
from steepest._backends.neural.plan import Goal
from steepest._base.blocks import row_blocks
from steepest._base.draws import generator_for, generator_of, random_source
from steepest._base.estimator import atomic, require_fit, store_parameters
from steepest._base.fields import Fields, Part
from steepest._base.kinds import NUMBER, Choice, Count, Numbers, OrNone, Tuple
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Block, Floats, Indices, Seed, Vector, contiguous
from steepest._validation.data import check_matrix
from steepest.generative._marginals import (
    KNOT_WIDTH,
    are_images,
    calibrated,
    column_limits,
    find_knots,
    unwarped,
    warped,
)
from steepest.neural._layers import Dense, Layers, ReLU
from steepest.neural._learner import Learner, check_rule, drawn_part, ones
from steepest.neural._state import State
from steepest.neural._unsupervised import UnsupervisedTransformer
from steepest.optimize._rules import Adam, Rule

_ENCODER = (Dense(256), ReLU(), Dense(128), ReLU())
_DECODER = (Dense(128), ReLU(), Dense(256), ReLU())
_LOSSES = {"bernoulli": "binary_cross_entropy", "gaussian": "squared_error"}
_USUAL_RULE = Adam(0.002, schedule="cosine")
_AUTO_EPOCHS = 30
_AUTO_STEPS = (3000, 30_000)  # the fewest and the most
_BLOCK_DRAWS = 256
_BLOCK_ENTRIES = 1 << 18
_VARIANCE_RATE = 0.02  # of its running average
_LEAST_VARIANCE = 1e-4
# A code as long as a table's row can carry all its variation at no cost to the bound. Left to
# itself, training leaves independent columns to the noise, and all the decoder's means are alike.
_MOST_VARIANCE_OF_SHORT_ROWS = 0.1
_DIMMEST_IMAGE = 0.25  # if no pixel is brighter, they are small numbers and not chances


class VAE(UnsupervisedTransformer):
    """A variational autoencoder with a standard normal prior (Kingma and Welling, 2014).

    Parameters
    ----------
    n_components : int
        The length of a code.
    likelihood : {"auto", "bernoulli", "gaussian"}
        "auto" is Bernoulli's for zeros and ones, and for images in [0, 1]. The Gaussian decoder
        works on standardised columns, with one variance, which is learnt. It sees a table's skewed
        and discrete columns as normal scores.
    encoder, decoder : list of layers, optional
        Hidden layers, after which a dense layer is added. By default 256 and 128 rectified units,
        and the reverse.
    beta : float
        The weight of the divergence from the prior. With 1, training raises the evidence bound.
    optimizer : SGD, AdaGrad or Adam, optional
        By default ``Adam(0.002, schedule="cosine")``.
    batch_size : int
        The rows in a step.
    max_iter : int or "auto"
        Epochs. "auto" is 30, but from 3,000 to 30,000 steps.
    dtype : {"float32", "float64"}
        The precision of the networks.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    likelihood_ : str
        "bernoulli" or "gaussian".
    loss_curve_ : list of float
        Minus the objective for a row, in each epoch.

    Examples
    --------
    >>> model = VAE(2, max_iter=20, random_state=0).fit(np.eye(6))
    >>> model.transform(np.eye(6)).shape, model.sample(3).shape
    ((6, 2), (3, 6))
    """

    n_components: int
    likelihood: str
    encoder: Layers | None
    decoder: Layers | None
    beta: float
    optimizer: Rule | None

    _knots: Block | None
    _range: tuple[Vector, Vector] | None

    _saved_fields: ClassVar[Fields] = {
        "_n_features_out": Count("components"),
        "_encoder": Part(State, features="n_inputs"),
        "_decoder": Part(State, components="n_inputs", features="n_outputs"),
        "likelihood_": Choice("bernoulli", "gaussian"),
        "_variance": NUMBER,
        "_most_variance": NUMBER,
        "_log_volume": NUMBER,
        "_range": OrNone(Tuple(Numbers("features"), Numbers("features"))),
        "_knots": OrNone(Numbers(None, KNOT_WIDTH)),
    }

    def __init__(
        self,
        n_components: int = 16,
        *,
        likelihood: str = "auto",
        encoder: Layers | None = None,
        decoder: Layers | None = None,
        beta: float = 1.0,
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
        """Train the encoder and the decoder together.

        Parameters
        ----------
        X : array of shape (n_samples, ...)
            Rows of a table, or images.
        y : None
            Ignored.
        """
        rows = self._rows(X, reset=True)
        source = random_source(self.random_state)
        self._n_features_out = k = check_integer("n_components", self.n_components)
        check_number("beta", self.beta)
        rows, log_jacobian = self._prepare(rows)
        n_columns = rows.shape[1]
        layers = _ENCODER if self.encoder is None else self.encoder
        self._encoder = drawn_part(
            "encoder", layers, self._input_shape(layers), 2 * k, self._dtype, source
        )
        layers = _DECODER if self.decoder is None else self.decoder
        self._decoder = drawn_part("decoder", layers, (k,), n_columns, self._dtype, source)
        generator = generator_of(source)
        self.loss_curve_ = (self._train(rows, generator) - log_jacobian).tolist()
        if self._knots is not None:
            draw = functools.partial(self._draw, generator=generator, mean=False)
            self._knots = calibrated(self._knots, draw, n_columns)
        return self

    def _train(self, X: Block, generator: np.random.Generator) -> Vector:
        """Return each epoch's mean loss."""
        length = self._length(len(X), _AUTO_EPOCHS, *_AUTO_STEPS, self._encoder, self._decoder)
        rule = check_rule(self.optimizer, _USUAL_RULE)
        encoder = Learner(self._encoder, rule, length.n_steps)
        decoder = Learner(self._decoder, rule, length.n_steps)

        def step(rows: Indices) -> list[float]:
            noise = generator.standard_normal((len(rows), self._n_features_out), self._dtype)
            return [self._step(encoder, decoder, X.take(rows, axis=0), noise)]

        (curve,) = self._run(step, length, generator)
        encoder.require_finite()
        decoder.require_finite()
        return curve

    def _prepare(self, X: Block) -> tuple[Block, float]:
        """Choose the likelihood. Return X as the networks see it, and the warp's log Jacobian."""
        kind = check_choice("likelihood", self.likelihood, ["auto", *_LOSSES])
        low, high = column_limits(X)
        within = low.min() >= 0 and high.max() <= 1
        images = are_images(X, self._shape)
        if kind == "auto":
            pixels = images and high.max() > _DIMMEST_IMAGE
            binary = within and (pixels or ((X == 0) | (X == 1)).all())
            kind = "bernoulli" if binary else "gaussian"
        self.likelihood_ = kind
        self._variance = 1.0
        self._log_volume = 0.0
        self._knots = self._range = None
        short = not images and X.shape[1] <= self._n_features_out
        self._most_variance = _MOST_VARIANCE_OF_SHORT_ROWS if short else 1.0
        log_jacobians: Vector | float = 0.0
        if kind == "gaussian":
            self._knots = None if images else find_knots(X)
            self._range = low, high
            X, log_jacobians = warped(X, self._knots)
            self._standardize(X)
            self._log_volume = float(np.log(self._scale).sum())
        elif within:
            self._centre, self._scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
        else:
            raise ValueError("likelihood='bernoulli' needs X from 0 to 1. Use 'gaussian'.")
        return self._scaled(X), float(np.mean(log_jacobians))

    def _log_normalizer(self) -> float:
        if self.likelihood_ == "bernoulli":
            return 0.0
        return len(self._scale) / 2 * float(np.log(2 * np.pi * self._variance)) + self._log_volume

    def _step(self, encoder: Learner, decoder: Learner, X: Block, noise: Block) -> float:
        """Descend the mean loss of a batch, whose codes are ``means + spreads * noise``."""
        n, k = noise.shape
        variance = self._variance
        posterior = encoder.forward(X)
        means, log_variances = posterior[:, :k], posterior[:, k:]
        spreads = np.exp(log_variances / 2)
        decoder.forward(means + spreads * noise)
        goal = Goal(_LOSSES[self.likelihood_], X, ones(n))
        error, code_gradient = decoder.descend(goal, 1 / (n * variance), input_wanted=True)

        excess = spreads * spreads - 1
        weight = float(self.beta) / n
        mean_gradient = code_gradient + weight * means
        log_variance_gradient = (code_gradient * noise * spreads + weight * excess) / 2
        encoder.descend(np.concatenate([mean_gradient, log_variance_gradient], axis=1))

        divergence = float((means * means + excess - log_variances).sum()) / 2
        loss = error / variance + self.beta * divergence + n * self._log_normalizer()
        if self.likelihood_ == "gaussian":
            # The best variance is the mean squared error (Rybkin, Daniilidis and Levine, 2021).
            target = min(2 * error / X.size, self._most_variance)
            self._variance = max(variance + _VARIANCE_RATE * (target - variance), _LEAST_VARIANCE)
        return loss

    def transform(self, X: ArrayLike) -> Block:
        """Return the mean of each row's code.

        Parameters
        ----------
        X : array of shape (n_samples, ...)
            Rows of a table, or images.
        """
        rows, _ = warped(self._rows(X, reset=False), self._knots)
        posteriors = self._encoder.engine.predict(self._scaled(rows))
        return posteriors[:, : self._n_features_out].copy()

    def _decode(self, codes: Block) -> Block:
        outputs = self._decoder.engine.predict(contiguous(codes, self._dtype))
        return expit(outputs) if self.likelihood_ == "bernoulli" else outputs

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """Return the decoder's mean for each code, or for a warped column its median.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            Codes.
        """
        require_fit(self, "_decoder")
        codes = check_matrix("X", X)
        if not isinstance(codes, np.ndarray):
            codes = codes.toarray()
        if codes.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but a code has {self._n_features_out}."
            )
        rows = self._unscaled(self._decode(codes))
        return unwarped(rows, self._knots, self._range, by_rank=False)

    def sample(self, n_samples: int = 1, *, mean: bool = True, random_state: Seed = None) -> Floats:
        """Decode codes from the prior: to the decoder's means, or else to draws around them.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        mean : bool
            Whether to return means in place of draws.
        random_state : int or RandomState, optional
            By default, the model's own.
        """
        require_fit(self, "_decoder")
        n_samples = check_integer("n_samples", n_samples)
        mean = check_flag("mean", mean)
        rows = self._draw(n_samples, generator_for(self, random_state), mean)
        return unwarped(rows, self._knots, self._range, by_rank=True)

    def _draw(self, n_rows: int, generator: np.random.Generator, mean: bool) -> Floats:
        rows = self._decode(generator.standard_normal((n_rows, self._n_features_out)))
        if mean:
            return self._unscaled(rows)
        if self.likelihood_ == "bernoulli":
            return self._unscaled((generator.random(rows.shape) < rows).astype(np.float64))
        return self._unscaled(generator.normal(rows, self._variance**0.5))

    def evidence_bound(self, X: ArrayLike, n_draws: int = 1, *, random_state: Seed = 0) -> Vector:
        """Return an estimate of a lower bound on each row's log density.

        One draw gives the plain bound. More give the importance-weighted one (Burda, Grosse and
        Salakhutdinov, 2016), which rises to the log density.

        Parameters
        ----------
        X : array of shape (n_samples, ...)
            Rows of a table, or images.
        n_draws : int
            The codes drawn for each row.
        random_state : int or RandomState, optional
            Seeds the draws. None takes the model's own.
        """
        rows, log_jacobians = warped(self._rows(X, reset=False), self._knots)
        rows = self._scaled(rows)
        if self.likelihood_ == "bernoulli" and not 0 <= rows.min() <= rows.max() <= 1:
            raise ValueError("X must lie from 0 to 1, for Bernoulli's likelihood.")
        n_draws = check_integer("n_draws", n_draws)
        generator = generator_for(self, random_state)
        width = rows.shape[1] * min(n_draws, _BLOCK_DRAWS)
        log_sums = np.empty(len(rows))
        for block in row_blocks(len(rows), width, entries=_BLOCK_ENTRIES):
            log_sums[block] = self._log_weight_sums(rows[block], n_draws, generator)
        return log_sums - np.log(n_draws) - self._log_normalizer() + log_jacobians

    def _log_weight_sums(self, X: Block, n_draws: int, generator: np.random.Generator) -> Vector:
        """Return the log of each row's sum of importance weights, but for the normaliser."""
        k = self._n_features_out
        means, log_variances = np.split(self._encoder.engine.predict(X)[:, None], 2, axis=2)
        log_sums = np.full(len(X), -np.inf)
        for draws in row_blocks(n_draws, 1, entries=_BLOCK_DRAWS):
            size = draws.stop - draws.start
            noise = generator.standard_normal((len(X), size, k), self._dtype)
            codes = means + np.exp(log_variances / 2) * noise
            outputs = self._decoder.engine.predict(codes.reshape(-1, k))
            errors = losses(_LOSSES[self.likelihood_], outputs, np.repeat(X, size, axis=0))[0]
            # The log of the prior over the posterior.
            log_ratios = (noise**2 + log_variances - codes**2).sum(axis=2) / 2
            log_weights = log_ratios - errors.reshape(len(X), size) / self._variance
            log_sums = np.logaddexp(log_sums, logsumexp(log_weights, axis=1))
        return log_sums

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean of the plain bound.

        Parameters
        ----------
        X : array of shape (n_samples, ...)
            Rows of a table, or images.
        y : None
            Ignored.
        """
        return float(self.evidence_bound(X).mean())
