"""The k-means estimator."""

import math
from collections.abc import Callable
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags

from steepest._backends import kmeans as kernels
from steepest._base.draws import normalized, random_source
from steepest._base.estimator import (
    Estimator,
    atomic,
    require_fit,
    store_parameters,
    warn_unconverged,
)
from steepest._base.fields import FEATURES, Fields
from steepest._base.kinds import COUNT, NUMBER, Choice, Numbers, Positions
from steepest._base.monitor import Monitor
from steepest._base.parameters import check_choice, check_flag, check_integer, check_number
from steepest._base.types import Block, Indices, Matrix, MatrixLike, Seed, Vector
from steepest._base.warn import warn
from steepest._linalg.moments import require_finite
from steepest._validation.arrays import shaped
from steepest._validation.data import check_features, check_sample_weight
from steepest._validation.sparse import check_sparse, is_sparse

Init: TypeAlias = "str | ArrayLike | Callable[..., MatrixLike]"

_RANDOM_RUNS = 10  # n_init="auto", for starts that are poorer than k-means++
_HEADROOM = 1e4  # over the least number whose square a float can hold


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """k-means clustering of dense or sparse rows, with scikit-learn's parameters.

    Parameters
    ----------
    n_clusters : int
        The number of centres.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The first centres. A callable gets X, ``n_clusters`` and ``random_state``.
    n_init : int or "auto"
        The run with the least inertia is kept. "auto" is 10 runs for "random" or a callable, and
        otherwise one.
    max_iter : int
        The most iterations of a run.
    tol : float
        A run stops when its centres' squared shifts add up to this share of the mean variance of
        a column, or no row changes cluster.
    verbose : bool
        Whether to show a progress bar over the runs.
    random_state : int or RandomState, optional
        Seeds the first centres.
    copy_x : bool
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan"}
        Has no effect: both give Lloyd's result, and the shape of X chooses the bounds.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centre of each cluster.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. After ``partial_fit``, the rows are those of the last batch.
    inertia_ : float
        The weighted sum of those rows' squared distances from their centres.
    n_iter_ : int
        The iterations of the run that was kept, or 1 after a later batch of ``partial_fit``.
    n_steps_ : int
        The number of batches so far.
    algorithm_ : {"elkan", "hamerly", "lloyd"}
        The bounds that saved distances. "lloyd" is none.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0], [2], [100], [102]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([1.0, 101.0], 4.0)
    """

    n_clusters: int
    init: Init
    n_init: int | str
    max_iter: int
    tol: float
    verbose: int
    random_state: Seed
    copy_x: bool
    algorithm: str

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "cluster_centers_": Numbers("clusters", "features"),
        "labels_": Positions(None, among="clusters"),
        "inertia_": NUMBER,
        "n_iter_": COUNT,
        "n_steps_": COUNT,
        "algorithm_": Choice("elkan", "hamerly", "lloyd"),
        "_totals": Numbers("clusters"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Init = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        sample_weight : array of shape (n_samples,), optional
            A weight of two counts as a repeated row.
        """
        rows = check_features(self, X, reset=True, finite=False)
        weights = check_sample_weight(sample_weight, rows.shape[0])
        k = check_integer("n_clusters", self.n_clusters)
        if rows.shape[0] < k:
            raise ValueError(f"X has n_samples={rows.shape[0]}, and n_clusters={k} needs {k}.")
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        best = self._best_run(rows, weights)
        _check_underflow(rows, best.inertia / weights.sum())
        self.cluster_centers_: Block = best.centres.astype(rows.dtype.type, copy=False)
        self.labels_ = best.labels
        self.inertia_ = best.inertia
        self.n_iter_ = best.n_iter
        self.algorithm_ = best.algorithm
        self.n_steps_ = 1
        self._totals: Vector = np.bincount(best.labels, weights, k).astype(float)
        if (n_found := np.count_nonzero(self._totals)) < k:
            warn_unconverged(
                f"Only {n_found} of n_clusters={k} clusters have rows. "
                "X may have too few distinct rows."
            )
        return self

    def _count_runs(self) -> int:
        is_fixed = not (isinstance(self.init, str) or callable(self.init))
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means++", "random"))
        if isinstance(self.n_init, str):
            check_choice("n_init", self.n_init, ("auto",))
            return 1 if is_fixed or self.init == "k-means++" else _RANDOM_RUNS
        n_runs = check_integer("n_init", self.n_init)
        if is_fixed and n_runs > 1:
            warn(f"init gives the centres, so n_init={n_runs} makes one run.", RuntimeWarning)
        return 1 if is_fixed else n_runs

    def _best_run(self, X: Matrix, weights: Vector) -> kernels.Clustering:
        n_runs = self._count_runs()
        max_iter = check_integer("max_iter", self.max_iter)
        tol = check_number("tol", self.tol)
        source = random_source(self.random_state)
        points = kernels.points_of(X)
        best = None
        with Monitor(self.verbose, "fitting", "runs", total=n_runs, measure="inertia") as monitor:
            for _ in range(n_runs):
                start = self._start(X, points, weights, source)
                run = kernels.run_lloyd(points, weights, start, max_iter, tol)
                require_finite(run.inertia, X)
                if best is None or _improves(run, best):
                    best = run
                monitor.record(best.inertia)
                monitor.advance()
        assert best is not None
        return best

    def _start(
        self, X: Matrix, points: kernels.Points, weights: Vector, source: np.random.RandomState
    ) -> Block:
        k = self.n_clusters
        if not isinstance(self.init, str):
            given = self.init(X, k, random_state=source) if callable(self.init) else self.init
            centres = check_sparse("init", given).toarray() if is_sparse(given) else given
            return shaped("init", centres, (k, X.shape[1]), X.dtype)
        if self.init == "k-means++":
            rows = kernels.choose_seeds(points, weights, k, source)
        else:
            too_few = int(np.count_nonzero(weights)) < k
            rows = source.choice(len(weights), k, replace=too_few, p=normalized(weights))
        return X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()

    @atomic
    def partial_fit(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from one batch. The first is fitted in full, and needs ``n_clusters`` rows.

        Later rows join their nearest centres, each of which is the mean of all that have joined it.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            One batch of rows to learn from.
        y : None
            Ignored.
        sample_weight : array of shape (n_samples,), optional
            A weight of two counts as a repeated row.
        """
        if not hasattr(self, "_totals"):
            return self.fit(X, sample_weight=sample_weight)
        rows, points = self._points(X)
        weights = check_sample_weight(sample_weight, rows.shape[0])
        centres = self.cluster_centers_
        if self.n_clusters != len(centres):
            raise ValueError(f"partial_fit needs the earlier n_clusters={len(centres)}.")
        labels, _ = self._nearest(rows, points)
        means = kernels.cluster_means(points, weights, labels, centres)
        joined = np.bincount(labels, weights, len(centres))
        self._totals = self._totals + joined
        shares = np.divide(joined, self._totals, out=np.zeros(len(joined)), where=joined > 0)
        self.cluster_centers_ = (centres + shares[:, None] * (means - centres)).astype(
            centres.dtype
        )
        self.labels_, distances = self._nearest(rows, points)
        self.inertia_ = float(weights @ distances)
        self.n_iter_ = 1
        self.n_steps_ += 1
        return self

    def _points(self, X: MatrixLike) -> tuple[Matrix, kernels.Points]:
        """Return X in the finer of its own precision and the centres'."""
        require_fit(self, "cluster_centers_")
        rows = check_features(self, X, reset=False, finite=False)
        if rows.dtype != self.cluster_centers_.dtype:
            rows = rows.astype(np.float64, copy=False)
        return rows, kernels.points_of(rows)

    def _nearest(self, X: Matrix, points: kernels.Points) -> tuple[Indices, Vector]:
        labels, distances = kernels.nearest_centres(points, self.cluster_centers_)
        _check_distances(distances, X)
        return labels, distances

    def predict(self, X: MatrixLike) -> Indices:
        """Return each row's nearest centre.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The rows to make predictions for, with the columns of the fit.
        """
        return self._nearest(*self._points(X))[0]

    def fit_predict(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Indices:
        """Find the centres, and return each row's nearest.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The rows to learn from.
        y : None
            Ignored.
        sample_weight : array of shape (n_samples,), optional
            A weight of two counts as a repeated row.
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: MatrixLike) -> Block:
        """Return each row's distance from each centre.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The rows to transform, with the columns of the fit.
        """
        rows, points = self._points(X)
        squares = kernels.centre_distances(points, self.cluster_centers_)
        _check_distances(squares, rows)
        distances: Block = np.sqrt(squares, out=squares)
        return distances.astype(rows.dtype.type, copy=False)

    def score(
        self, X: MatrixLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return minus the weighted sum of squared distances from the nearest centres.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features)
            The rows to score, with the columns of the fit.
        y : None
            Ignored.
        sample_weight : array of shape (n_samples,), optional
            A weight of two counts as a repeated row.
        """
        _, distances = self._nearest(*self._points(X))
        return -float(check_sample_weight(sample_weight, len(distances)) @ distances)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _improves(run: kernels.Clustering, best: kernels.Clustering) -> bool:
    """The same clusters under other numbers do not, whatever rounding does to their inertia."""
    if run.inertia >= best.inertia:
        return False
    renumbered = np.zeros(len(run.centres), best.labels.dtype)
    renumbered[run.labels] = best.labels
    return not np.array_equal(renumbered[run.labels], best.labels)


def _check_distances(squares: Vector | Block, X: Matrix) -> None:
    """NaN or infinity in X shows in its distances, so X needs no pass of its own."""
    if not math.isfinite(largest := squares.max()):
        require_finite(largest, X)


def _check_underflow(X: Matrix, mean_inertia: float) -> None:
    least = _HEADROOM * math.sqrt(np.finfo(X.dtype).tiny)
    if mean_inertia < least**2 and 0 < max(X.max(), -X.min()) < least:
        raise ValueError(f"X has values whose squares underflow {X.dtype}. Rescale it.")
