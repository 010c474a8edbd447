"""Learns a description of a point by predicting part of it from the rest."""

import functools
import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from steepest._backends.neural.memory import PARAMETERS
from steepest._backends.neural.plan import Goal
from steepest._base.draws import generator_of, random_source
from steepest._base.estimator import atomic, require_fit, store_parameters
from steepest._base.fields import Field, Fields, Part
from steepest._base.kinds import COUNT, FLAG, NUMBER, Count, OrNone
from steepest._base.parameters import check_choice, check_integer, check_number
from steepest._base.types import Block, Floats, Indices, Mask, MatrixLike, Seed
from steepest.neural._description import Description
from steepest.neural._features import ImageFeatures, TableFeatures, Units, image_shape
from steepest.neural._layers import Dense, Layer, ReLU
from steepest.neural._learner import Learner, check_rule, drawn_part, ones
from steepest.neural._state import State
from steepest.neural._unsupervised import UnsupervisedTransformer
from steepest.optimize._rules import Adam, Rule

_HIDDEN = (Dense(256), ReLU())
_AUTO_EPOCHS = 10
_MIN_AUTO_STEPS = 1000
_MAX_AUTO_STEPS = 20_000
_MASK_LEVELS = 2**16  # a random mask compares integers below this with the visible share
_SAMPLE_ROWS = 5000  # that the patches and the description's axes come from
_UNITS_RULE = Adam(0.003, schedule="cosine")


class SelfSupervisedEncoder(UnsupervisedTransformer):
    """Learns to describe and to complete samples, by predicting a hidden part from the rest.

    `complete` and `score` use an encoder and a decoder of whole, standardised rows. `transform`
    uses one wide layer that learns to fill in random entries: of a table's rows, or of small
    patches of images. If you pass an ``encoder``, it gives that one's output.

    Parameters
    ----------
    visible : float
        The share of the columns that the encoder sees.
    mask : {"auto", "last", "random"}
        Hide the last columns, or new random ones for each row and step. "auto" is "last", except
        that without an ``encoder`` of your own, `transform` reads every column.
    n_components : int
        The length of the description.
    encoder, decoder : list of layers, optional
        Hidden layers, after which a dense layer is added. By default 256 rectified units.
    optimizer : SGD, AdaGrad or Adam, optional
        By default ``Adam(0.001, schedule="cosine")``, with a rate of 0.003 for the wide layer.
    batch_size : int
        The rows in each step of training.
    max_iter : int or "auto"
        Epochs. "auto" is 10, but from 1,000 to 20,000 steps.
    dtype : float32 or float64
        The type of the weights, and of the arithmetic.
    random_state : int, RandomState or None
        Seeds the first weights, the masks and the order of the rows.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_curve_ : list of float
        In each epoch, half of a row's squared error in its hidden part.

    Examples
    --------
    >>> X = np.linspace(0, 1, 50)[:, None] * [1, 2, 3, 4]
    >>> model = SelfSupervisedEncoder(random_state=0).fit(X)
    >>> model.complete([[0.5, 1, 1.5, np.nan]]).round(1)
    array([[0.5, 1. , 1.5, 2. ]])
    """

    visible: float
    mask: str
    n_components: int
    encoder: Sequence[Layer] | None
    decoder: Sequence[Layer] | None
    optimizer: Rule | None

    _saved_fields: ClassVar[Fields] = {
        "_n_features_out": Count("components"),
        "_encoder": Part(State, components="n_outputs"),
        "_decoder": Part(State, components="n_inputs"),
        "_visible": Field(NUMBER, name="visible_share"),
        "_cut": Field(COUNT, name="n_visible"),
        "_description": Field(
            OrNone(Part(Description, features="features.n_inputs", components="n_components")),
            default=None,
        ),
        "_describes_hidden": Field(FLAG, default=False),
    }

    def __init__(
        self,
        visible: float = 0.75,
        *,
        mask: str = "auto",
        n_components: int = 64,
        encoder: Sequence[Layer] | None = None,
        decoder: Sequence[Layer] | None = None,
        optimizer: Rule | None = None,
        batch_size: int = 128,
        max_iter: int | str = "auto",
        dtype: DTypeLike = "float32",
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Train the encoder and the decoder together, and then learn the description.

        Parameters
        ----------
        X : array-like, with a vector or an image for each sample
            The rows to learn from.
        y : None
            Ignored.
        """
        rows = self._rows(X, reset=True)
        source = random_source(self.random_state)
        self._draw_parts(rows.shape[1], source)
        self._standardize(rows)
        self._train_parts(rows, source)
        self._describes_hidden = self.mask != "last"
        self._description = self._learn_description(rows, source) if self.encoder is None else None
        return self

    def _train_parts(self, rows: Block, source: np.random.RandomState) -> None:
        scaled = self._scaled(rows)
        length = self._length(
            len(rows), _AUTO_EPOCHS, _MIN_AUTO_STEPS, _MAX_AUTO_STEPS, self._encoder, self._decoder
        )
        generator = generator_of(source)
        rule = check_rule(self.optimizer, Adam(schedule="cosine"))
        encoder = Learner(self._encoder, rule, length.n_steps)
        decoder = Learner(self._decoder, rule, length.n_steps)

        def step(batch: Indices) -> list[float]:
            seen = self._masks(len(batch), generator)
            return [self._step(encoder, decoder, scaled[batch], seen)]

        self.loss_curve_ = self._run(step, length, generator)[0].tolist()
        encoder.require_finite()
        decoder.require_finite()

    def _learn_description(self, rows: Block, source: np.random.RandomState) -> Description:
        generator = generator_of(source)
        sample = rows[generator.permutation(len(rows))[:_SAMPLE_ROWS]]
        train = functools.partial(self._train_units, source=source)
        features: TableFeatures | ImageFeatures
        if shape := image_shape(sample, self._shape):
            features = ImageFeatures.learnt(sample, shape, train, self._dtype, generator)
        else:
            features = TableFeatures.learnt(rows, sample, train)
        return Description.fitted(features, self._described(sample), self._n_features_out, source)

    def _train_units(self, rows: Block, n_units: int, source: np.random.RandomState) -> Units:
        """Return the hidden layer of a net with just one, which fills in random entries."""
        net = SelfSupervisedEncoder(
            self.visible,
            mask="random",
            n_components=n_units,
            encoder=[],
            decoder=[ReLU()],
            optimizer=self.optimizer or _UNITS_RULE,
            batch_size=self.batch_size,
            max_iter=self.max_iter,
            dtype=self.dtype,
            random_state=source,
            verbose=self.verbose,
        ).fit(rows)
        weights, biases = net._encoder.views(PARAMETERS)
        return Units(net._centre, net._scale, weights.copy(), biases.copy())

    def _described(self, rows: Block) -> Block:
        """Put the means in place of the columns that the description may not read."""
        if self._describes_hidden:
            return rows
        return np.where(np.arange(rows.shape[1]) < self._cut, rows, self._centre.astype(rows.dtype))

    def _draw_parts(self, n_features: int, source: np.random.RandomState) -> None:
        self._visible = check_number("visible", self.visible, 0, 1, "()")
        if n_features < 2:
            raise ValueError("X has n_features=1, which leaves no part to predict.")
        # The columns from the cut on are predicted. With random masks, that is all of them.
        self._cut = 0
        if check_choice("mask", self.mask, ["auto", "last", "random"]) != "random":
            self._cut = min(max(round(self._visible * n_features), 1), n_features - 1)
        width = self._n_features_out = check_integer("n_components", self.n_components)
        encoder = _HIDDEN if self.encoder is None else self.encoder
        decoder = _HIDDEN if self.decoder is None else self.decoder
        shape = self._input_shape(encoder)
        n_predicted = n_features - self._cut
        self._encoder = drawn_part("encoder", encoder, shape, width, self._dtype, source)
        self._decoder = drawn_part("decoder", decoder, (width,), n_predicted, self._dtype, source)

    def _masks(self, n_rows: int, generator: np.random.Generator) -> Mask:
        """Return which entries are seen."""
        n_features = math.prod(self._shape)
        if self._cut:
            return np.arange(n_features) < self._cut
        draws = generator.integers(_MASK_LEVELS, size=(n_rows, n_features), dtype=np.uint16)
        return draws < self._visible * _MASK_LEVELS

    def _inputs(self, X: Block, seen: Mask) -> Block:
        """With random masks, what is seen is scaled up to stand for the whole row."""
        if self._cut:
            return X * seen
        shares = np.maximum(np.count_nonzero(seen, axis=1), 1) / X.shape[1]
        return X * seen / shares.astype(X.dtype)[:, None]

    def _step(self, encoder: Learner, decoder: Learner, X: Block, seen: Mask) -> float:
        guesses = decoder.forward(encoder.forward(self._inputs(X, seen)))
        if self._cut:
            targets = X[:, self._cut :].copy()
        else:
            # A visible entry's target is its own guess, so that it has no error.
            errors = X - guesses
            errors *= ~seen
            targets = guesses + errors
        goal = Goal("squared_error", targets, ones(len(X)))
        loss, by_code = decoder.descend(goal, 1 / len(X), input_wanted=True)
        encoder.descend(by_code)
        return loss

    def transform(self, X: MatrixLike) -> Block:
        """Return the descriptions. With ``mask="last"``, only the visible columns count.

        Parameters
        ----------
        X : array-like, with samples like those of the fit
            The samples to describe.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The description of each sample.
        """
        rows = self._rows(X, reset=False)
        if self._description is not None:
            return self._description.of(self._described(rows))
        rows = self._scaled(rows)
        if self._cut:
            rows = self._inputs(rows, np.arange(rows.shape[1]) < self._cut)
        return self._encoder.engine.predict(rows)

    def _guesses(self, scaled: Block, seen: Mask) -> Block:
        codes = self._encoder.engine.predict(self._inputs(scaled, seen))
        return self._decoder.engine.predict(codes)

    def complete(self, X: ArrayLike) -> Floats:
        """Return X with its hidden part predicted.

        Parameters
        ----------
        X : array-like, with samples like those of the fit
            With ``mask="random"`` the entries that are NaN are hidden. Otherwise the last columns
            are, and X may leave them out.
        """
        require_fit(self, "_shape")
        if self._cut and np.shape(X)[1:] == (self._cut,):
            X = np.pad(X, ((0, 0), (0, self.n_features_in_ - self._cut)))
        rows = self._rows(X, reset=False, finite=False)
        if self._cut:
            seen = np.broadcast_to(np.arange(rows.shape[1]) < self._cut, rows.shape)
        else:
            seen = ~np.isnan(rows)
        if not np.isfinite(rows[seen]).all():
            raise ValueError("X contains NaN or infinity in its visible part.")
        guesses = self._guesses(np.where(seen, self._scaled(rows), 0), seen)
        whole = self._unscaled(np.pad(guesses, ((0, 0), (self._cut, 0)))).astype(rows.dtype)
        return np.where(seen.reshape(whole.shape), rows.reshape(whole.shape), whole)

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Return minus the loss, with the same random masks on every call.

        Parameters
        ----------
        X : array-like, with samples like those of the fit
            Samples like those of the fit.
        y : None
            Ignored.
        """
        rows = self._scaled(self._rows(X, reset=False))
        seen = self._masks(len(rows), np.random.default_rng(0))
        errors = self._guesses(rows, seen) - rows[:, self._cut :]
        errors = np.where(seen[..., self._cut :], 0, errors)
        return -float(np.einsum("ij,ij", errors, errors, dtype=np.float64)) / (2 * len(rows))
