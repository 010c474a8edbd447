"""t-distributed stochastic neighbour embedding."""

from typing import ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from steepest._base.draws import random_source
from steepest._base.estimator import atomic, require_fit, store_parameters, thread_limit
from steepest._base.fields import Fields, Part, optional
from steepest._base.kinds import COUNT, NUMBER
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_integer, check_number, check_positive
from steepest._base.types import Block, Csr, Indices, Matrix, MatrixLike, Seed, contiguous
from steepest._validation.arrays import finite_array
from steepest._validation.data import check_features
from steepest.reduction._base import Embedder, is_auto
from steepest.reduction._metrics import Metric, MetricParams, check_metric, check_pairwise
from steepest.reduction._neighbors import Found, Neighbors, dense_if_full
from steepest.reduction._pca import PCA
from steepest.reduction._tsne_descent import (
    EXAGGERATED,
    KLDivergence,
    Schedule,
    conditional,
    descend,
    joint,
    place,
)

_NEW_PERPLEXITY = 5  # a new point has no neighbours that pull back, so it follows only a few
_SMALL_MAP = 1000  # points, up to which exact sums are as quick
_NEIGHBORS_PER_PERPLEXITY = 3
_COPY_DISTANCE = 1e-6  # as a share of the distance to the farthest neighbour
_LEAST_RATE = 50.0
_MAX_COMPONENTS = 1000
_MAX_TREE_COMPONENTS = 3
_MAX_INIT = 1e12
_START_SPREAD = 1e-4


class TSNE(Embedder):
    """A map in which neighbours stay neighbours (van der Maaten and Hinton, 2008).

    The parameters are scikit-learn's. An iteration takes time n log n. Past 32,768 points, the
    neighbours are approximate.

    Parameters
    ----------
    n_components : int
        The dimensions of the map. More than 3 need ``method="exact"``.
    perplexity : float
        About how many neighbours each point attends to.
    early_exaggeration : float
        The factor on the attraction in the first 250 iterations.
    learning_rate : float or "auto"
        "auto" is ``n_samples / early_exaggeration / 4``, and at least 50.
    max_iter : int
        At least 250.
    n_iter_without_progress : int
        Stop when the loss has not fallen for longer than this. It is checked every 50 iterations.
    min_grad_norm : float
        Stop when the norm of the gradient is at most this.
    metric : str or callable
        Any of scikit-learn's. With "precomputed", X holds distances.
    metric_params : dict, optional
        Keywords for the metric.
    init : {"pca", "random"} or array-like of shape (n_samples, n_components)
        The first map: the principal components, normal draws, or your own coordinates. "pca" cannot
        be used with precomputed distances.
    verbose : int
        Whether to show a progress bar.
    random_state : int, RandomState or None
        Seeds the first map.
    method : {"barnes_hut", "exact"}
        "barnes_hut" attracts only near neighbours, and lets a far group of points repel as one.
        "exact" takes every pair, so an iteration takes time n².
    angle : float
        A group of points that looks smaller than this angle repels as one.
    n_jobs : int, optional
        The number of threads.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The coordinates of the training rows.
    kl_divergence_ : float
        The final loss.
    learning_rate_ : float
        The rate that was used.
    n_iter_ : int
        The last iteration, counted from 0.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(40, 5)) + np.repeat([0, 9], 20)[:, None]
    >>> model = TSNE(perplexity=10, random_state=0).fit(X)
    >>> new = model.transform([[9, 9, 9, 9, 9]])
    >>> int(np.linalg.norm(model.embedding_ - new, axis=1).argmin()) >= 20
    True
    """

    n_components: int
    perplexity: float
    early_exaggeration: float
    learning_rate: float | str
    max_iter: int
    n_iter_without_progress: int
    min_grad_norm: float
    metric: Metric
    metric_params: MetricParams | None
    init: str | ArrayLike
    verbose: int
    random_state: Seed
    method: str
    angle: float
    n_jobs: int | None

    _saved_fields: ClassVar[Fields] = {
        "_neighbors": Part(Neighbors, points="size"),
        "_angle": NUMBER,
        "learning_rate_": optional(NUMBER),
        "kl_divergence_": optional(NUMBER),
        "n_iter_": optional(COUNT),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        perplexity: float = 30.0,
        early_exaggeration: float = 12.0,
        learning_rate: float | str = "auto",
        max_iter: int = 1000,
        n_iter_without_progress: int = 300,
        min_grad_norm: float = 1e-7,
        metric: Metric = "euclidean",
        metric_params: MetricParams | None = None,
        init: str | ArrayLike = "pca",
        verbose: int = 0,
        random_state: Seed = None,
        method: str = "barnes_hut",
        angle: float = 0.5,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(self, locals())

    def _check_fields(self) -> None:
        self._neighbors.check_width(self.n_features_in_)

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Make a map of the rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to place.
        y : None
            Ignored.
        """
        metric, params = check_metric(self.metric, self.metric_params)
        X = check_features(self, X, reset=True)
        n_points = X.shape[0]
        schedule = self._schedule(n_points)
        n_neighbors = self._count_neighbors(n_points)
        angle = check_number("angle", self.angle, 0, 1, "[]")
        self._angle = 0.0 if self.method == "exact" else angle
        self.learning_rate_ = schedule.rate
        with thread_limit(self.n_jobs), self._monitor(schedule) as monitor:
            start = self._start(X)
            self._neighbors = Neighbors(X, metric, params)
            # Points that are close in the data then lie close in memory.
            order = np.arange(n_points) if self._neighbors.order is None else self._neighbors.order
            objective = KLDivergence(self._joint(X, n_neighbors, order), self._angle)
            Y = contiguous(start[order], np.float32)
            descend(objective, Y, schedule, monitor)
            _, self.kl_divergence_ = objective(Y, exaggeration=1.0, with_loss=True)
        self.n_iter_ = monitor.count - 1
        self.embedding_ = Y[np.argsort(order)]
        return self

    def transform(self, X: MatrixLike) -> Block:
        """Add rows to the map, which stays still. A copy of a training row takes its place.

        With "precomputed", each row holds its distances to the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The new rows to place, with the columns of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            The coordinates of each row.
        """
        require_fit(self, "embedding_")
        X = check_features(self, X, reset=False)
        fixed = self.embedding_
        n_neighbors = min(_NEIGHBORS_PER_PERPLEXITY * _NEW_PERPLEXITY, len(fixed))
        angle = self._angle if len(fixed) > _SMALL_MAP else 0.0
        with thread_limit(self.n_jobs):
            found = self._neighbors.of(X, n_neighbors, exact=False)
            P = conditional(found, _NEW_PERPLEXITY, len(fixed))
            nearest = found.indices[:, :_NEW_PERPLEXITY]
            start = np.median(fixed[nearest], axis=1)
            placed = place(P, start, fixed, angle)
        is_copy = found.lengths[:, :1] <= _COPY_DISTANCE * found.lengths[:, -1:]
        return np.where(is_copy, fixed[nearest[:, 0]], placed)

    def _schedule(self, n_points: int) -> Schedule:
        exaggeration = check_number("early_exaggeration", self.early_exaggeration, 1)
        if is_auto(self.learning_rate):
            rate = max(n_points / exaggeration / 4, _LEAST_RATE)
        else:
            rate = check_positive("learning_rate", self.learning_rate)
        return Schedule(
            rate,
            exaggeration,
            check_integer("max_iter", self.max_iter, EXAGGERATED),
            check_integer("n_iter_without_progress", self.n_iter_without_progress, -1),
            check_number("min_grad_norm", self.min_grad_norm),
        )

    def _count_neighbors(self, n_points: int) -> int:
        exact = check_choice("method", self.method, ["barnes_hut", "exact"]) == "exact"
        n_components = check_integer("n_components", self.n_components, 1, _MAX_COMPONENTS)
        if n_components > _MAX_TREE_COMPONENTS and not exact:
            raise ValueError(f"n_components above {_MAX_TREE_COMPONENTS} needs method='exact'.")
        if max(check_positive("perplexity", self.perplexity), 1) >= n_points:
            raise ValueError(
                f"perplexity={self.perplexity:g} must be below n_samples={n_points}, "
                "and that must be 2 or more."
            )
        if exact:
            check_pairwise(n_points, "Use method='barnes_hut'.")
            return n_points - 1
        return min(n_points - 1, int(_NEIGHBORS_PER_PERPLEXITY * self.perplexity + 1))

    def _monitor(self, schedule: Schedule) -> Monitor:
        return Monitor(
            self.verbose,
            "t-SNE",
            "iterations",
            total=schedule.max_iter,
            measure="KL",
            patience=schedule.patience,
        )

    def _start(self, X: Matrix) -> Block:
        shape = (X.shape[0], self.n_components)
        source = random_source(self.random_state)
        if not isinstance(self.init, str):
            given = finite_array("init", self.init, np.float32)
            if given.shape != shape or np.abs(given).max() > _MAX_INIT:
                raise ValueError(f"init must have shape {shape}, and values below 1e12.")
            return given
        start = source.standard_normal(shape)
        if check_choice("init", self.init, ["pca", "random"]) == "pca":
            scores = self._principal_scores(X, source)
            spread = scores[:, 0].std() or 1
            start[:, : scores.shape[1]] = scores / spread
        return (_START_SPREAD * start).astype(np.float32)

    def _principal_scores(self, X: Matrix, source: np.random.RandomState) -> Block:
        if self._is_pairwise():
            raise ValueError("init='pca' needs coordinates. Set init='random'.")
        X = dense_if_full(X)
        solver = "randomized" if sp.issparse(X) else "auto"
        model = PCA(min(self.n_components, *X.shape), svd_solver=solver, random_state=source)
        model.set_output(transform="default")
        with np.errstate(over="ignore"):
            return model.fit_transform(X).astype(np.float64)

    def _joint(self, X: Matrix, k: int, order: Indices) -> Csr:
        """Return the symmetric probabilities of pairs, with the points in this order."""
        indices, lengths = self._neighbors.of_points(X, k, exact=self.method == "exact")
        ranks = np.argsort(order).astype(np.int32)
        indices = indices[order]
        indices = ranks[indices]
        lengths = lengths[order]
        P = conditional(Found(indices, lengths), self.perplexity, len(order))
        del lengths
        return joint(P)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
