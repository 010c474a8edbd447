"""Topics in a tree."""

from collections.abc import Hashable
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from steepest._backends import topics as kernels
from steepest._base.draws import (
    generator_for,
    generator_of,
    normalized,
    random_key,
    random_source,
)
from steepest._base.estimator import Estimator, atomic, require_fit, store_parameters
from steepest._base.fields import FEATURES, Fields, optional
from steepest._base.kinds import COUNT, NUMBER, Count, Integers, Numbers, Positions
from steepest._base.parameters import check_integer, check_numbers, refusal
from steepest._base.types import Block, Csr, Indices, MatrixLike, Seed, Vector
from steepest._base.types import Integers as IntegerArray
from steepest.latent import _corpus
from steepest.latent._admixture import LEAST_PRIOR, MOST_PRIOR, Admixture, check_prior
from steepest.latent._em import Limits, run_em
from steepest.latent._hierarchy_chain import TreeChain, node_counts, renumbered
from steepest.latent._hierarchy_start import first_levels, first_paths

_MAX_DEPTH = 20


class _Placement(NamedTuple):
    paths: IntegerArray  # each document's likeliest
    mixtures: Block  # of the levels on that path
    bounds: Vector  # on each document's log chance, over all paths


class HierarchicalLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A tree of topics, by the nested Chinese restaurant process (Blei et al., 2003).

    Each document takes one path from the root to a leaf, and mixes the topics on it. The sampler
    starts from a clustering of the documents, and moves both single documents and whole subtrees.

    Parameters
    ----------
    depth : int
        The number of levels, with the root.
    gamma : float
        How readily a document starts a new branch.
    alpha : float
        The Dirichlet prior of a document's mixture of levels.
    eta : float, or one for each level
        The Dirichlet prior of a topic. Smaller values give more and narrower topics.
    max_iter : int
        Sweeps of the sampler.
    n_init : int
        The chain that ends with the highest joint probability is kept.
    random_state : int or RandomState, optional
        Seeds the fit, and the samples.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    components_ : ndarray
        Each node's count of each word, plus eta. A node comes before its children, larger first.
    parents_, levels_, sizes_ : ndarray
        Each node's parent (-1 at the root), level, and number of documents.
    paths_ : ndarray
        Each training document's node at each level.
    history_ : list of float
        The log joint probability after each sweep.

    Examples
    --------
    >>> counts = [[30, 20, 10, 0, 0]] * 6 + [[30, 0, 0, 20, 10]] * 4
    >>> model = HierarchicalLDA(2, random_state=0).fit(counts)
    >>> print(model.format_tree(["the", "cat", "paw", "sea", "wave"], n=1))
    the (10 documents)
        cat (6 documents)
        sea (4 documents)
    """

    depth: int
    gamma: float
    alpha: float
    eta: ArrayLike
    max_iter: int
    n_init: int
    random_state: Seed
    verbose: bool

    _saved_fields: ClassVar[Fields] = {
        **FEATURES,
        "components_": Numbers("components", "features"),
        "_n_features_out": Count("components"),
        "paths_": Positions("documents", "levels", among="components"),
        "parents_": Integers("components"),
        "levels_": Positions("components", among="levels"),
        "sizes_": Integers("components"),
        "_alpha": NUMBER,
        "n_iter_": optional(COUNT),
        "history_": optional(Numbers(None)),
    }

    def __init__(
        self,
        depth: int = 3,
        *,
        gamma: float = 1.0,
        alpha: float = 10.0,
        eta: ArrayLike = 0.5,
        max_iter: int = 100,
        n_init: int = 1,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(self, locals())

    @atomic
    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Run the chains, and keep the tree of the best.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        y : None
            Ignored.
        """
        counts = _corpus.check_counts(self, X, reset=True)
        if counts.nnz == 0:
            raise ValueError("X holds no words.")
        source = random_source(self.random_state)
        depth = check_integer("depth", self.depth, 1, _MAX_DEPTH)
        etas = check_numbers("eta", self.eta)
        if len(etas) not in (1, depth) or not LEAST_PRIOR <= etas.min() <= etas.max() <= MOST_PRIOR:
            raise refusal("eta", f"one number from 1e-10 to 1e10, or {depth}", self.eta)
        alpha = check_prior("alpha", self.alpha)
        gamma = check_prior("gamma", self.gamma)
        starts, words = _corpus.tokens_of(counts)

        def start() -> TreeChain:
            generator = generator_of(source)
            paths = first_paths(counts, depth, etas[-1], generator)
            state = kernels.TreeState(
                starts=starts,
                words=words,
                levels=first_levels(starts, words, paths, generator),
                paths=paths,
                n_words=counts.shape[1],
                alpha=alpha,
                gamma=gamma,
                etas=np.resize(etas, depth),
                key=random_key(source),
            )
            return TreeChain(state)

        best = run_em(start, TreeChain.step, Limits(self.n_init, self.max_iter, None), self.verbose)
        self.history_ = best.history
        self.n_iter_ = len(best.history)
        self._keep(best.parameters.state)
        return self

    def _keep(self, state: kernels.TreeState) -> None:
        self.paths_ = paths = renumbered(state.paths)
        self.sizes_ = np.bincount(paths.flat)
        self._n_features_out = n_nodes = len(self.sizes_)
        self.parents_ = np.full(n_nodes, -1)
        self.parents_[paths[:, 1:]] = paths[:, :-1]
        self.levels_ = np.zeros(n_nodes, np.int64)
        self.levels_[paths] = np.arange(paths.shape[1])
        self._alpha = state.alpha
        self.components_ = node_counts(state, paths).toarray() + state.etas[self.levels_, None]

    def _infer(self, X: MatrixLike) -> _Placement:
        require_fit(self, "paths_")
        counts = _corpus.check_counts(self, X, reset=False)
        admixture = Admixture(self._alpha, eta=1, groups=np.array([0]))
        logs = np.log(normalized(self.components_))
        n_documents = counts.shape[0]
        depth = self.paths_.shape[1]
        paths = np.zeros((n_documents, depth), np.int64)
        mixtures = np.zeros((n_documents, depth))
        best = np.full(n_documents, -np.inf)
        total = np.full(n_documents, -np.inf)
        for branch in np.unique(self.paths_, axis=0):
            inferred = admixture.infer(counts, logs[branch])
            leaf = branch[-1]
            bounds = inferred.bounds + np.log(self.sizes_[leaf] / self.sizes_[0])
            better = bounds > best
            paths[better] = branch
            mixtures[better] = inferred.mixtures[better]
            best[better] = bounds[better]
            total = np.logaddexp(total, bounds)
        return _Placement(paths, normalized(mixtures), total)

    def predict(self, X: MatrixLike) -> Indices:
        """Return each document's likeliest leaf.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        """
        return self._infer(X).paths[:, -1]

    def transform(self, X: MatrixLike) -> Block:
        """Return each document's share in each node, along its likeliest path.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        """
        placement = self._infer(X)
        return self._node_shares(placement.paths, placement.mixtures)

    def _node_shares(self, paths: IntegerArray, mixtures: Block) -> Block:
        shares = np.zeros((len(paths), len(self.sizes_)))
        np.put_along_axis(shares, paths, mixtures, axis=1)
        return shares

    def score(self, X: MatrixLike, y: object = None) -> float:
        """Return a lower bound on the log chance of the documents, given the tree as it stands.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_documents, n_words)
            Counts of words.
        y : None
            Ignored.
        """
        return float(self._infer(X).bounds.sum())

    def sample(
        self, n_samples: int = 1, length: int = 100, *, random_state: Seed = None
    ) -> tuple[Csr, IntegerArray]:
        """Return the word counts of random documents from the fitted tree, and their paths.

        Parameters
        ----------
        n_samples : int
            How many to draw.
        length : int
            The words in each document.
        random_state : int or RandomState, optional
            By default, the model's own.

        Returns
        -------
        counts : sparse array of shape (n_samples, n_words)
            How often each word occurs in each document.
        paths : ndarray of shape (n_samples, depth)
            Each document's node at each level, from the root down.
        """
        require_fit(self, "paths_")
        generator = generator_for(self, random_state)
        paths = generator.choice(self.paths_, check_integer("n_samples", n_samples))
        mixtures = generator.dirichlet(np.full(paths.shape[1], self._alpha), len(paths))
        shares = self._node_shares(paths, mixtures)
        return _corpus.draw_documents(self.components_, shares, length, generator), paths

    def top_words(
        self, vocabulary: _corpus.Vocabulary | None = None, n: int = 10
    ) -> list[list[Hashable]]:
        """Return each node's likeliest words.

        Parameters
        ----------
        vocabulary : vectoriser, dict or list, optional
            A fitted vectoriser, each word's column, or each column's word.
        n : int
            The top words of each topic.
        """
        require_fit(self, "components_")
        return _corpus.top_words(self, vocabulary, n)

    def format_tree(
        self, vocabulary: _corpus.Vocabulary | None = None, n: int = 6, min_documents: int = 1
    ) -> str:
        """Return the tree as text to print, with a line of top words for each node.

        Parameters
        ----------
        vocabulary : vectoriser, dict or list, optional
            A fitted vectoriser, each word's column, or each column's word.
        n : int
            The top words of each topic.
        min_documents : int
            Nodes with fewer documents are left out.
        """
        min_documents = check_integer("min_documents", min_documents)
        top_words = self.top_words(vocabulary, n)
        lines = []
        for words, level, size in zip(top_words, self.levels_, self.sizes_, strict=True):
            if size < min_documents:
                continue
            shown = (word if word.isprintable() else ascii(word) for word in map(str, words))
            indent = "    " * level
            noun = "document" if size == 1 else "documents"
            lines.append(f"{indent}{', '.join(shown)} ({size:,} {noun})")
        return "\n".join(lines)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
