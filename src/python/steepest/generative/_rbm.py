"""The restricted Boltzmann machine."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit, logsumexp
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from steepest._backends import boltzmann as kernels
from steepest._backends.random import random_permutation
from steepest._base.blocks import row_blocks
from steepest._base.draws import generator_for, random_key, random_source
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters
from steepest._base.fields import FEATURES, Field, Fields
from steepest._base.kinds import COUNT, Count, Numbers, OrNone
from steepest._base.monitor import Monitor, divergence
from steepest._base.parameters import check_choice, check_flag, check_integer, check_positive
from steepest._base.types import (
    Block,
    Floats,
    Indices,
    Matrix,
    MatrixLike,
    Seed,
    Vector,
    contiguous,
)
from steepest._base.warn import warn
from steepest._linalg.moments import column_means
from steepest._validation.data import check_features
from steepest.generative._partition import MOST_SUMMED, Energy, draw, softplus
from steepest.neural._columns import Frame

# Shuffles and Gibbs steps draw from different streams of the key.
_SHUFFLES = 0x2545F4914F6CDD1D
_MAX_WEIGHTS = 2**31
_MAX_BATCH_SIZE = 10**6
_MAX_ANNEALING_STEPS = 10**8
_FIRST_WEIGHT_SCALE = 0.01
_WATCHED_ROWS = 200  # whose error makes the loss curve
_WATCHED_STRIDE = 4  # at least, so that watching costs little beside training
_BLOCK_ENTRIES = 2**21  # of X, in one call of the kernel


def _dense(X: Matrix) -> Block:
    return X if isinstance(X, np.ndarray) else X.toarray()


def _hashed_columns(X: Matrix) -> Indices:
    """Pick a column for each row by the row's values, so that its place in X does not matter."""
    n_columns = X.shape[1]
    multipliers = np.random.default_rng(0).integers(2**20, size=n_columns).astype(float)
    # The golden ratio spreads whole numbers evenly.
    hashes = X @ multipliers * 0.618 % n_columns
    return hashes.astype(int) % n_columns


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A restricted Boltzmann machine with binary units, and scikit-learn's parameters.

    X holds the chance that each visible unit is on. A column that leaves [0, 1] is mapped onto it
    by its range in training, and the weights are those of the mapped column.

    Parameters
    ----------
    n_components : int
        The number of hidden units.
    learning_rate : float
        The size of a step.
    batch_size : int
        The rows in a step, and the number of chains.
    n_iter : int
        Epochs.
    persistent : bool
        Whether the Gibbs chains go on from step to step (Tieleman, 2008), or start from each batch.
    n_gibbs_steps : int
        Of each chain, for each step of the weights.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray
        The weights, with a row for each hidden unit.
    intercept_hidden_, intercept_visible_ : ndarray
        The biases.
    h_samples_ : ndarray
        The hidden units of the chains.
    loss_curve_ : list of float
        After each epoch, the mean squared error of reconstructing up to 200 of the training rows.

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [0, 0, 1, 1]] * 100
    >>> model = BernoulliRBM(4, n_iter=30, random_state=0).fit(X)
    >>> seen, unseen = model.log_likelihood([[1, 1, 0, 0], [1, 0, 1, 0]])
    >>> bool(seen > unseen + 3)
    True
    """

    n_components: int
    learning_rate: float
    batch_size: int
    n_iter: int
    persistent: bool
    n_gibbs_steps: int
    verbose: int
    random_state: Seed

    # The least and the greatest value of each column in training. None takes X as it is.
    _limits: Block | None

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "components_": Numbers("components", "features"),
        "_n_features_out": Count("components"),
        "intercept_visible_": Numbers("features"),
        "intercept_hidden_": Numbers("components"),
        "h_samples_": Numbers(None, "components"),
        "_base": Field(Numbers("features"), name="base_rate_biases"),
        "_limits": OrNone(Numbers(2, "features")),
        "_key": COUNT,
        "_n_steps": COUNT,
        "_n_draws": COUNT,
        "loss_curve_": Numbers(None),
    }

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        persistent: bool = True,
        n_gibbs_steps: int = 1,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Train for ``n_iter`` epochs, from small random weights.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The visible units.
        y : None
            Ignored.
        """
        return self._train(X, check_integer("n_iter", self.n_iter, 0), first=True)

    @atomic
    def partial_fit(self, X: MatrixLike, y: object = None) -> Self:
        """Train for one pass over these rows.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The visible units.
        y : None
            Ignored.
        """
        return self._train(X, 1, first=not hasattr(self, "components_"))

    def _start(self, X: Matrix) -> None:
        source = random_source(self.random_state)
        n_rows, n_columns = X.shape
        k = check_integer("n_components", self.n_components, 1, _MAX_WEIGHTS // n_columns)
        weights = source.normal(0, _FIRST_WEIGHT_SCALE, (k, n_columns))
        self.components_: Block = weights.astype(X.dtype)
        # Annealing starts from independent units at their frequencies. Training does better from 0.
        frequencies = (column_means(X).clip(0, 1) * n_rows + 1) / (n_rows + 2)
        self._base = logit(frequencies).astype(X.dtype)
        self.intercept_visible_: Vector = np.zeros_like(self._base)
        self.intercept_hidden_: Vector = np.zeros(k, X.dtype)
        self.h_samples_: Block = np.zeros((1, k), X.dtype)
        self.loss_curve_: list[float] = []
        self._key = random_key(source)
        self._n_steps = 0
        self._n_draws = 0
        self._n_features_out = k

    def _train(self, X: MatrixLike, n_epochs: int, *, first: bool) -> Self:
        rate = check_positive("learning_rate", self.learning_rate)
        batch_size = check_integer("batch_size", self.batch_size, 1, _MAX_BATCH_SIZE)
        n_gibbs_steps = check_integer("n_gibbs_steps", self.n_gibbs_steps)
        persistent = check_flag("persistent", self.persistent)
        rows = check_features(self, X, reset=first)
        if first or self._limits is not None:
            self._widen_limits(rows, first)
        rows = self._chances(rows)
        if first:
            self._start(rows)
        machine = self._share_with_machine(batch_size)
        n_rows = rows.shape[0]
        watched = _dense(rows[:: max(n_rows // _WATCHED_ROWS + 1, _WATCHED_STRIDE)])
        with Monitor(self.verbose, "training", "rows", total=n_epochs * n_rows) as monitor:
            for epoch in range(1, n_epochs + 1):
                for block in self._shuffled_blocks(rows, batch_size):
                    schedule = kernels.Schedule(
                        rate, n_gibbs_steps, persistent, self._key, self._n_steps
                    )
                    kernels.contrastive_steps(machine, block, schedule)
                    self._n_steps += math.ceil(len(block) / batch_size)
                    monitor.advance(len(block))
                error = self._reconstruction_error(watched)
                if not (np.isfinite(error) and np.isfinite(machine.weights).all()):
                    remedy = f"Lower learning_rate from {rate:g}."
                    raise divergence("Training", "it reached NaN", remedy, f"in epoch {epoch}")
                monitor.record(error)
        self.loss_curve_ = [*self.loss_curve_, *monitor.history]
        self.components_ = self.components_.copy()
        return self

    def _share_with_machine(self, n_chains: int) -> kernels.Machine:
        """Copy the fit into the kernel's layout, and make the attributes views of that."""
        k = len(self.components_)
        machine = kernels.Machine.of(*self._energy(), np.resize(self.h_samples_, (n_chains, k)))
        self.components_ = machine.weights[:, :k].T
        self.h_samples_ = machine.chains[:, :k]
        self.intercept_visible_ = machine.visible_bias
        self.intercept_hidden_ = machine.hidden_bias[:k]
        return machine

    def _shuffled_blocks(self, X: Matrix, batch_size: int) -> Iterator[Block]:
        """Yield one epoch's rows, in dense blocks of whole batches."""
        n_rows, n_columns = X.shape
        # In sorted rows, the machine would learn only the last kind.
        order = random_permutation(self._key ^ _SHUFFLES, self._n_steps << 32, n_rows)
        n_batches = _BLOCK_ENTRIES // (batch_size * n_columns) + 1
        for rows in row_blocks(n_rows, 1, entries=n_batches * batch_size):
            yield contiguous(_dense(X[order[rows]]), self.components_.dtype)

    def _widen_limits(self, X: Matrix, first: bool) -> None:
        if isinstance(X, np.ndarray):
            low, high = X.min(axis=0), X.max(axis=0)
        else:
            low, high = X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
        if not first and self._limits is not None:
            low, high = np.minimum(low, self._limits[0]), np.maximum(high, self._limits[1])
        self._limits = np.array([low, high], dtype=np.float64)
        if first and not self._frame().is_identity:
            warn(
                f"X runs from {low.min():g} to {high.max():g}, but a unit is from 0 to 1. Each "
                "column that leaves that range is mapped onto it."
            )

    def _frame(self) -> Frame:
        if self._limits is None:
            return Frame.identity(len(self.intercept_visible_))
        low, high = self._limits
        outside = (low < 0) | (high > 1)
        return Frame(np.where(outside, low, 0), np.where(outside & (high > low), high - low, 1))

    def _chances(self, X: Matrix) -> Matrix:
        if self._limits is None or (self._limits.min() >= 0 and self._limits.max() <= 1):
            return X
        return self._frame().apply(X, X.dtype).astype(X.dtype, copy=False)

    def _in_own_units(self, chances: Block) -> Block:
        frame = self._frame()
        return chances if frame.is_identity else frame.centre + frame.scale * chances

    def _energy(self) -> Energy:
        require_fit(self, "components_")
        return Energy(self.components_.T, self.intercept_visible_, self.intercept_hidden_)

    def _checked(self, X: MatrixLike) -> Matrix:
        require_fit(self, "components_")
        return self._chances(check_features(self, X, reset=False))

    def _hidden_chances(self, X: Matrix) -> Block:
        return kernels.unit_chances(X @ self.components_.T, self.intercept_hidden_)

    def _reconstruction_error(self, X: Block) -> float:
        with np.errstate(all="ignore"):
            products = self._hidden_chances(X) @ self.components_
            errors = kernels.unit_chances(products, self.intercept_visible_) - X
            return float(np.einsum("ij,ij", errors, errors)) / errors.size

    def transform(self, X: MatrixLike) -> Block:
        """Return the chance that each hidden unit is on.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The visible units.
        """
        return self._hidden_chances(self._checked(X))

    def inverse_transform(self, X: MatrixLike) -> Block:
        """Return the chance that each visible unit is on, given the hidden ones, in X's units.

        Parameters
        ----------
        X : array of shape (n_samples, n_components)
            The hidden units.
        """
        require_fit(self, "components_")
        return self._in_own_units(expit(self._energy().visible_fields(np.asarray(X))))

    def gibbs(self, v: ArrayLike) -> Floats:
        """Return the visible units after one Gibbs step. Each call makes new draws.

        Parameters
        ----------
        v : array of shape (n_features,) or (n_samples, n_features)
            The visible units to start from.
        """
        rows = self._checked(np.atleast_2d(v) if np.ndim(v) == 1 else v)
        self._n_draws += 1
        generator = np.random.default_rng([self._key, self._n_draws])
        drawn = draw(self._energy().gibbs(rows, generator), generator).astype(bool)
        return self._in_own_units(drawn).reshape(np.shape(v))

    def free_energy(self, X: MatrixLike) -> Vector:
        """Return minus each row's log chance, less the log partition function.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The visible units.
        """
        return self._energy().free(self._checked(X))

    def score_samples(self, X: MatrixLike) -> Vector:
        """Estimate each row's log pseudo-likelihood from one of its units, which the row picks.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The visible units.
        """
        rows = self._checked(X)
        energy = self._energy()
        n, d = rows.shape
        units = _hashed_columns(rows)
        flips = 1 - 2 * np.asarray(rows[np.arange(n), units]).ravel()
        fields = energy.hidden_fields(rows)
        flipped_fields = fields + flips[:, None] * energy.weights[units]
        gains = (softplus(flipped_fields) - softplus(fields)).sum(axis=1)
        return -d * softplus(gains + flips * energy.visible_bias[units])

    def _anneal(
        self, n_chains: int, n_steps: int, generator: np.random.Generator
    ) -> tuple[Block, Vector]:
        n_steps = check_integer("n_steps", n_steps, 1, _MAX_ANNEALING_STEPS)
        betas = (np.arange(1, n_steps + 1) / n_steps).tolist()
        with Monitor(self.verbose, "annealing", "steps") as monitor:
            return self._energy().anneal(self._base, n_chains, monitor.over(betas), generator)

    def log_partition(
        self,
        method: str = "auto",
        *,
        n_chains: int = 100,
        n_steps: int = 2000,
        random_state: Seed = None,
    ) -> float:
        """Return the log of the sum that turns energies into chances.

        "exact" sums over a layer of at most 20 units, and is what "auto" does if it can. "ais" is
        annealed importance sampling, which errs on the low side.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}
            How the partition function is found.
        n_chains : int
            The annealed chains.
        n_steps : int
            The Gibbs steps of annealing.
        random_state : int or RandomState, optional
            By default, the model's own.
        """
        energy = self._energy()
        method = check_choice("method", method, ["auto", "exact", "ais"])
        if min(energy.weights.shape) <= MOST_SUMMED and method != "ais":
            return energy.exact_log_partition()
        if method == "exact":
            raise ValueError(f"method='exact' needs a layer of at most {MOST_SUMMED} units.")
        n_chains = check_integer("n_chains", n_chains)
        _, logs = self._anneal(n_chains, n_steps, generator_for(self, random_state))
        return float(logsumexp(logs) - np.log(n_chains))

    def log_likelihood(self, X: MatrixLike, method: str = "auto", **options: Any) -> Vector:
        """Return each binary row's log chance.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The visible units.
        method : {"auto", "exact", "ais"}
            How the partition function is found.
        **options : dict
            Passed to `log_partition`.
        """
        return -self.free_energy(X) - self.log_partition(method, **options)

    def sample(
        self,
        n_samples: int = 1,
        *,
        n_steps: int = 1000,
        mean: bool = False,
        random_state: Seed = None,
    ) -> Block:
        """Return rows from Gibbs chains that are annealed into the machine, or their last means.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        n_steps : int
            The Gibbs steps of annealing.
        mean : bool
            Whether to return means in place of draws.
        random_state : int or RandomState, optional
            By default, the model's own.
        """
        generator = generator_for(self, random_state)
        fields, _ = self._anneal(check_integer("n_samples", n_samples), n_steps, generator)
        chances = expit(fields) if check_flag("mean", mean) else draw(fields, generator)
        return self._in_own_units(chances)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
