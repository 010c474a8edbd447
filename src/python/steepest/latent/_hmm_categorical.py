"""Hidden Markov models that emit symbols."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.draws import draw_from_rows, normalized
from steepest._base.estimator import store_parameters
from steepest._base.fields import Fields, optional
from steepest._base.kinds import Numbers
from steepest._base.parameters import check_integer
from steepest._base.types import Block, Indices, Integers, Seed, contiguous
from steepest._validation.arrays import check_chances, real_view
from steepest._validation.data import require_dense
from steepest.latent._hmm import BaseHMM, reestimate
from steepest.latent._threads import take_rows

MAX_EMISSIONS = 10**8  # states times symbols
_PSEUDOCOUNT = 0.5  # lets a symbol that X lacks start above zero


class CategoricalHMM(BaseHMM[Indices, Block]):
    """A hidden Markov model over the symbols 0, 1, ..., with hmmlearn's parameters and ``n_init``.

    Parameters
    ----------
    n_components : int
        The number of states.
    startprob_prior, transmat_prior, emissionprob_prior : float or array
        The parameters of Dirichlet priors. 1 adds no counts.
    n_features : int, optional
        The number of symbols. By default, one more than the largest in X, which the attribute
        then gives.
    algorithm : {"viterbi", "map"}
        Whether `predict` gives the likeliest path, or each step's likeliest state.
    n_iter : int
        The most iterations of Baum-Welch.
    tol : float, optional
        A run stops when an iteration adds less to the log-likelihood.
    params, init_params : str
        What a fit updates, and what it starts afresh: start (s), transitions (t), emissions (e).
    implementation : {"scaling", "log"}
        Whether the forward and backward passes work on scaled chances or on their logs.
    n_init : int
        The run that ends with the highest likelihood is kept.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    startprob_, transmat_, emissionprob_ : ndarray
        With these set by hand, the model needs no fit.
    history_ : list of float
        The log-likelihood before each iteration.

    Examples
    --------
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]]
    >>> model.emissionprob_ = [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]
    >>> log_chance, states = model.decode([0, 1, 2])
    >>> round(float(np.exp(log_chance)), 5), states.tolist()
    (0.01512, [0, 0, 1])
    """

    _NAMES: ClassVar = {"s": "startprob_", "t": "transmat_", "e": "emissionprob_"}
    emissionprob_: Block

    _saved_fields: ClassVar[Fields] = {
        "emissionprob_": optional(Numbers("states", "symbols")),
    }
    _EMISSION_FIELDS = ("emissionprob_",)

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
        tol: float | None = 0.01,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "scaling",
        n_init: int = 1,
    ) -> None:
        store_parameters(self, locals())

    @property
    def n_features(self) -> int | None:
        """The number of symbols: as given, or else as ``emissionprob_`` has them."""
        if self._given_features is None and hasattr(self, "emissionprob_"):
            return np.atleast_1d(self.emissionprob_).shape[-1]
        return self._given_features

    @n_features.setter
    def n_features(self, value: int | None) -> None:
        self.__dict__["n_features"] = value

    @property
    def _given_features(self) -> int | None:
        return vars(self)["n_features"]

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters as they were given, so that a clone counts its own symbols.

        Parameters
        ----------
        deep : bool
            As in scikit-learn.
        """
        return super().get_params(deep) | {"n_features": self._given_features}

    def _check_steps(self, X: ArrayLike, *, reset: bool) -> Indices:
        symbols = real_view("X", require_dense(X))
        if symbols.size == 0 or symbols.ndim == 0 or symbols.shape[1:] not in ((), (1,)):
            raise ValueError(f"X must be one column of symbols, not of shape {symbols.shape}.")
        max_symbols = MAX_EMISSIONS // self.n_components
        if self._given_features is not None:
            check_integer("n_features", self._given_features, 1, max_symbols)
        valid = (symbols >= 0) & (symbols < max_symbols)
        if symbols.dtype.kind == "f":
            valid &= symbols == np.floor(symbols)
        if not valid.all():
            raise ValueError(f"X holds {symbols[~valid][0]}. Number the symbols 0, 1, 2 and so on.")
        return contiguous(symbols.ravel(), np.int64)

    def _emitter(self) -> Block:
        width = self.n_features or 0
        return check_chances("emissionprob_", self.emissionprob_, (self.n_components, width))

    def _emissions(self, table: Block, X: Indices) -> tuple[Block, Indices]:
        # Symbols past the table are clipped to the last entry.
        is_emitted = np.append(table.any(axis=0), False)
        seen = take_rows(is_emitted, X)
        if not seen.all():
            raise ValueError(
                f"X holds the symbol {X[seen.argmin()]}, which no state emits. To allow symbols "
                "that training does not show, set n_features, and emissionprob_prior above 1."
            )
        with np.errstate(divide="ignore"):
            return np.log(table.T, order="C"), X

    def _start_emissions(
        self, X: Indices, letters: set[str], source: np.random.RandomState
    ) -> None:
        if "e" in letters:
            counts = np.bincount(X, minlength=self._given_features or 0)
            frequencies = counts[: self._given_features] + _PSEUDOCOUNT
            noise = source.exponential(size=(self.n_components, len(frequencies)))
            self.emissionprob_ = normalized(frequencies * noise)

    def _update_emissions(self, table: Block, X: Indices, occupancy: Block) -> Block:
        if "e" in self.params:
            table = reestimate("emissionprob_prior", self, occupancy.T, table)
            self.emissionprob_ = table
        return table

    def _draw_steps(self, states: Indices, generator: np.random.Generator) -> Integers:
        return draw_from_rows(self._emitter(), states, generator)[:, None]

    def _count_emission_parameters(self) -> int:
        return self._emitter().size - self.n_components
