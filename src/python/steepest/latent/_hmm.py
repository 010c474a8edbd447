"""What hidden Markov models share, whatever they emit."""

import bisect
import copy
import logging
import math
from types import SimpleNamespace
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from steepest._backends import markov as kernels
from steepest._base.draws import generator_for, normalized, random_source
from steepest._base.estimator import Estimator, atomic, require_fit
from steepest._base.fields import FEATURES, Fields, optional, require_set
from steepest._base.kinds import COUNT, FLAG, Numbers
from steepest._base.parameters import check_choice, check_integer, check_number, refusal
from steepest._base.types import Block, Floats, Indices, Integers, Seed, Vector
from steepest._validation.arrays import check_chances, finite_array, real_view
from steepest.latent._em import Limits, run_em
from steepest.latent._threads import take_rows

_ALGORITHMS = ("viterbi", "map")
_LEAST_CHANCE = 1e-60  # at which scaled arithmetic is still safe

# Checked observations: points, or symbols.
Steps = TypeVar("Steps", bound=Block | Indices)
# What a model emits them by: Gaussians, or a table of chances.
Emitter = TypeVar("Emitter")


class _Parameters(NamedTuple, Generic[Emitter]):
    """A model's attributes, once checked. A fit's own updates need no new check."""

    start: Vector
    transitions: Block
    emitter: Emitter


class _Run(NamedTuple, Generic[Steps, Emitter]):
    model: "BaseHMM[Steps, Emitter]"  # a copy, whose attributes the run replaces
    parameters: _Parameters[Emitter]


class _Smoothed(NamedTuple):
    log_likelihoods: Vector  # of the sequences
    start_counts: Vector
    transition_counts: Block
    occupancy: Block  # each state's posterior at each step, or its sum for each symbol


class BaseHMM(Estimator, Generic[Steps, Emitter]):
    """A subclass supplies the emissions: their letters in ``params``, and the methods below."""

    n_components: int
    startprob_prior: ArrayLike
    transmat_prior: ArrayLike
    algorithm: str
    random_state: Seed
    n_iter: int
    tol: float | None
    verbose: bool
    params: str
    init_params: str
    implementation: str
    n_init: int
    startprob_: Vector
    transmat_: Block
    history_: list[float]
    _NAMES: ClassVar[dict[str, str]]

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        # A user may set any of the parameters before a fit.
        "startprob_": optional(Numbers("states")),
        "transmat_": optional(Numbers("states", "states")),
        "history_": optional(Numbers(None)),
        "converged_": optional(FLAG),
        "n_iter_": optional(COUNT),
    }
    _EMISSION_FIELDS: tuple[str, ...]

    def _check_steps(self, X: ArrayLike, *, reset: bool) -> Steps:
        raise NotImplementedError

    def _emitter(self) -> Emitter:
        """Check the attributes that define the emissions."""
        raise NotImplementedError

    def _emissions(self, emitter: Emitter, X: Steps) -> tuple[Block, Indices | None]:
        """Return a chain's table and symbols."""
        raise NotImplementedError

    def _start_emissions(self, X: Steps, letters: set[str], source: np.random.RandomState) -> None:
        raise NotImplementedError

    def _update_emissions(self, emitter: Emitter, X: Steps, occupancy: Block) -> Emitter:
        raise NotImplementedError

    def _draw_steps(self, states: Indices, generator: np.random.Generator) -> Block | Integers:
        raise NotImplementedError

    def _count_emission_parameters(self) -> int:
        raise NotImplementedError

    @atomic
    def fit(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Self:
        """Run Baum-Welch on sequences that lie end to end in X.

        A parameter that was set by hand is the start, unless ``init_params`` has its letter.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        """
        self._check_parameters()
        steps = self._check_steps(X, reset=True)
        source = random_source(self.random_state)
        starts = _starts_of(lengths, len(steps))
        missing = {letter for letter, name in self._NAMES.items() if not hasattr(self, name)}
        to_initialize = missing | set(self.init_params)

        if not hasattr(self, "history_"):
            self._log_overwritten(to_initialize - missing)

        def start() -> _Run[Steps, Emitter]:
            model = copy.copy(self)
            model._initialize(steps, to_initialize, source)
            return _Run(model, model._parameters())

        def step(run: _Run[Steps, Emitter]) -> tuple[_Run[Steps, Emitter], float]:
            model, parameters = run
            smoothed = model._smooth(model._chain(parameters, steps, starts))
            updated = model._update(parameters, steps, smoothed)
            return _Run(model, updated), smoothed.log_likelihoods.sum()

        resumed = not to_initialize and getattr(self, "history_", None)
        earlier = self.history_[-1] if resumed else -np.inf
        limits = Limits(self.n_init, self.n_iter, self._tolerance(), "n_iter")
        best = run_em(start, step, limits, self.verbose, earlier=earlier)
        self.__dict__.update(vars(best.parameters.model))
        self.history_ = best.history
        self.converged_ = best.converged
        self.n_iter_ = len(best.history)
        return self

    def _tolerance(self) -> float | None:
        """Hmmlearn's users give a negative one to run every iteration."""
        if self.tol is None or check_number("tol", self.tol, -np.inf) < 0:
            return None
        return self.tol

    def _log_overwritten(self, letters: set[str]) -> None:
        for letter in sorted(letters):
            logging.getLogger(__name__).warning(
                "%s was set by hand, but will be overwritten. To keep it as the start, take %r "
                "out of init_params.",
                self._NAMES[letter].lstrip("_"),
                letter,
            )

    def _initialize(self, X: Steps, letters: set[str], source: np.random.RandomState) -> None:
        k = self.n_components
        if "s" in letters:
            self.startprob_ = np.full(k, 1 / k)
        if "t" in letters:
            self.transmat_ = normalized(source.exponential(size=(k, k)))
        self._start_emissions(X, letters, source)

    def _update(
        self, parameters: _Parameters[Emitter], X: Steps, smoothed: _Smoothed
    ) -> _Parameters[Emitter]:
        """Take Baum-Welch's maximising step, and set the attributes that it changes."""
        start, transitions, emitter = parameters
        if "s" in self.params:
            start = reestimate("startprob_prior", self, smoothed.start_counts, start)
            self.startprob_ = start
        if "t" in self.params:
            counts = smoothed.transition_counts
            transitions = reestimate("transmat_prior", self, counts, transitions)
            self.transmat_ = transitions
        emitter = self._update_emissions(emitter, X, smoothed.occupancy)
        return _Parameters(start, transitions, emitter)

    @property
    def monitor_(self) -> SimpleNamespace:
        """The history as hmmlearn shows it."""
        require_fit(self, "history_")
        return SimpleNamespace(
            history=self.history_,
            iter=self.n_iter_,
            converged=self.converged_,
            tol=self.tol,
            n_iter=self.n_iter,
            verbose=self.verbose,
        )

    def _check_parameters(self) -> None:
        check_integer("n_components", self.n_components, 1, kernels.MAX_STATES)
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        check_choice("implementation", self.implementation, ["scaling", "log"])
        for name in ("params", "init_params"):
            value = getattr(self, name)
            if not (isinstance(value, str) and set(value) <= set(self._NAMES)):
                raise refusal(name, f"some of the letters {''.join(self._NAMES)!r}", value)

    def _start_and_transitions(self) -> tuple[Vector, Block]:
        for name in self._NAMES.values():
            require_fit(self, name)
        k = check_integer("n_components", self.n_components, 1, kernels.MAX_STATES)
        start = check_chances("startprob_", self.startprob_, (k,))
        return start, check_chances("transmat_", self.transmat_, (k, k))

    def _parameters(self) -> _Parameters[Emitter]:
        return _Parameters(*self._start_and_transitions(), self._emitter())

    def _chain(self, parameters: _Parameters[Emitter], X: Steps, starts: Indices) -> kernels.Chain:
        start, transitions, emitter = parameters
        return kernels.Chain(start, transitions, *self._emissions(emitter, X), starts)

    def _checked_chain(self, X: ArrayLike, lengths: ArrayLike | None) -> kernels.Chain:
        parameters = self._parameters()
        steps = self._check_steps(X, reset=False)
        return self._chain(parameters, steps, _starts_of(lengths, len(steps)))

    def _forward_backward(self, chain: kernels.Chain, *, with_counts: bool) -> tuple[Floats, ...]:
        return kernels.forward_backward(chain, self.implementation != "log", with_counts)

    def _smooth(self, chain: kernels.Chain) -> _Smoothed:
        smoothed = _Smoothed(*self._forward_backward(chain, with_counts=True))
        _require_possible(smoothed.log_likelihoods)
        return smoothed

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the log-likelihood of all the sequences, which is -inf if one cannot occur.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        """
        chain = self._checked_chain(X, lengths)
        log_likelihoods = self._forward_backward(chain, with_counts=False)[0]
        return float(log_likelihoods.sum())

    def score_samples(self, X: ArrayLike, lengths: ArrayLike | None = None) -> tuple[float, Block]:
        """Return the log-likelihood, and each step's posterior over the states.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.

        Returns
        -------
        log_likelihood : float
            The sum over all the sequences.
        posteriors : ndarray of shape (n_steps, n_components)
            The probability of each state at each step, given the whole of its sequence.
        """
        chain = self._checked_chain(X, lengths)
        if chain.symbols is not None:
            chain = chain._replace(
                log_table=take_rows(chain.log_table, chain.symbols), symbols=None
            )
        smoothed = self._smooth(chain)
        return float(smoothed.log_likelihoods.sum()), smoothed.occupancy

    def predict_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Block:
        """Return each step's posterior over the states.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        """
        return self.score_samples(X, lengths)[1]

    def decode(
        self, X: ArrayLike, lengths: ArrayLike | None = None, algorithm: str | None = None
    ) -> tuple[float, Indices]:
        """Return the likeliest path's log chance and its states.

        With "map", each step gets its own likeliest state, and the number is how many of those are
        expected to be right.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        algorithm : {"viterbi", "map"}, optional
            By default, the model's own.

        Returns
        -------
        score : float
            The log probability of the path and X together or, with "map", the expected number of
            right states.
        states : ndarray of shape (n_steps,)
            The hidden state at each step.
        """
        if check_choice("algorithm", algorithm or self.algorithm, _ALGORITHMS) == "map":
            posteriors = self.predict_proba(X, lengths)
            return float(posteriors.max(axis=1).sum()), posteriors.argmax(axis=1)
        logs, states = kernels.viterbi(self._checked_chain(X, lengths))
        _require_possible(logs)
        return float(logs.sum()), states

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Indices:
        """Return each step's state, by ``algorithm``.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        """
        return self.decode(X, lengths)[1]

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Block | Integers, Indices]:
        """Return a random sequence and its states, the first of which may be given.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        random_state : int or RandomState, optional
            By default, the model's own.
        currstate : int, optional
            The first state.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The observation at each step.
        states : ndarray of shape (n_samples,)
            The hidden state at each step.
        """
        start, transitions = self._start_and_transitions()
        generator = generator_for(self, random_state)
        # The start is treated as one more state, which comes before the first step.
        sums = np.cumsum(np.vstack([transitions, start]), axis=1)
        cumulative = (sums / sums[:, -1:]).tolist()
        state = len(start)
        if currstate is not None:
            state = check_integer("currstate", currstate, 0, len(start) - 1)
        states = [state]
        for uniform in generator.random(check_integer("n_samples", n_samples)).tolist():
            state = bisect.bisect(cumulative[state], uniform)
            states.append(state)
        path = np.array(states[1:] if currstate is None else states[:-1])
        return self._draw_steps(path, generator), path

    def get_stationary_distribution(self) -> Vector:
        """Return a distribution over the states that a step leaves as it is."""
        _, transitions = self._start_and_transitions()
        k = len(transitions)
        # The last equation makes the chances sum to 1.
        equations = np.vstack([transitions.T - np.eye(k), np.ones(k)])
        solution = np.linalg.lstsq(equations, np.r_[np.zeros(k), 1])[0]
        return normalized(np.maximum(solution, 0))

    def _n_free(self) -> int:
        k = self.n_components
        return (k + 1) * (k - 1) + self._count_emission_parameters()

    def aic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return Akaike's information criterion. Lower is better.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        """
        return -2 * self.score(X, lengths) + 2 * self._n_free()

    def bic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Return the Bayesian information criterion. Lower is better.

        Parameters
        ----------
        X : array of shape (n_steps, n_features)
            A point for each step, or one column of symbols.
        lengths : array of int, optional
            Of the sequences that lie end to end in X. By default X is one sequence.
        """
        return -2 * self.score(X, lengths) + float(np.log(np.shape(X)[0])) * self._n_free()

    def _check_fields(self) -> None:
        if hasattr(self, "history_"):
            require_set(self, "startprob_", "transmat_", *self._EMISSION_FIELDS)


def prior_of(name: str, model: BaseEstimator, shape: tuple[int, ...]) -> Floats:
    given = getattr(model, name)
    if type(given) in (int, float) and math.isfinite(given):
        return np.full(shape, float(given))
    prior = finite_array(name, given)
    try:
        return np.broadcast_to(prior, shape)
    except ValueError:
        raise ValueError(f"{name} has shape {prior.shape}, which does not fit {shape}.") from None


def reestimate(prior_name: str, model: BaseEstimator, counts: Floats, previous: Floats) -> Floats:
    """Return the mode of a Dirichlet posterior in each row. A row with no counts stays as it was.

    A zero stays zero, and no other chance underflows to zero.
    """
    prior = prior_of(prior_name, model, counts.shape)
    weights = np.where(previous > 0, np.maximum(counts + (prior - 1), 0), 0)
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, previous)
    return np.where(weights > 0, np.maximum(normalized(weights), _LEAST_CHANCE), 0)


def _starts_of(lengths: ArrayLike | None, n_steps: int) -> Indices:
    if lengths is None:
        return np.array([0, n_steps], np.int64)
    sizes = real_view("lengths", lengths)
    valid = (sizes >= 0) & (sizes <= n_steps) & (sizes == np.floor(sizes))
    if sizes.ndim != 1 or not valid.all():
        raise refusal("lengths", f"whole numbers from 0 to X's {n_steps} rows", lengths)
    if sizes.sum() != n_steps:
        raise ValueError(f"lengths sum to {sizes.sum():g}, but X has {n_steps} rows.")
    return np.append(0, np.cumsum(sizes[sizes > 0], dtype=np.int64))


def _require_possible(logs: Vector) -> None:
    if logs.min() == -np.inf:
        raise ValueError(f"X: the model gives sequence {logs.argmin()} a probability of zero.")
