"""One Markov chain over the paths and levels of the nested Chinese restaurant process."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import gammaln

from steepest._backends import topics as kernels
from steepest._base.entries import row_of_entries
from steepest._base.types import Csr, Integers
from steepest.latent._gibbs import log_polya


class TreeChain(NamedTuple):
    state: kernels.TreeState
    position: int = 0  # in the stream of random numbers

    def step(self) -> tuple["TreeChain", float]:
        """Sweep the state in place. Return the chain, and its log joint."""
        kernels.tree_sweep(self.state, self.position)
        n_draws = 2 * len(self.state.words) + 3 * len(self.state.paths) + 1
        return TreeChain(self.state, self.position + n_draws), log_joint(self.state)


def node_counts(state: kernels.TreeState, paths: Integers) -> Csr:
    """Return each node's count of each word, with the nodes numbered as in ``paths``."""
    nodes = paths[row_of_entries(state.starts), state.levels]
    shape = (int(paths.max()) + 1, state.n_words)
    return sp.csr_array((np.ones(len(nodes)), (nodes, state.words)), shape=shape)


def renumbered(paths: Integers) -> Integers:
    """Number the nodes depth first, and larger siblings first."""
    _, nodes, sizes = np.unique(paths, return_inverse=True, return_counts=True)
    nodes = nodes.reshape(paths.shape)
    # Paths in order of their nodes' sizes meet the nodes depth first.
    keys = [key for column in nodes.T[::-1] for key in (column, -sizes[column])]
    _, firsts = np.unique(nodes[np.lexsort(keys)], return_index=True)
    numbers = np.argsort(np.argsort(firsts))
    return numbers[nodes]


def log_joint(state: kernels.TreeState) -> float:
    """Return the log chance of the paths, the levels and the words."""
    n_documents, depth = state.paths.shape
    _, firsts, nodes, sizes = np.unique(
        state.paths, return_index=True, return_inverse=True, return_counts=True
    )
    node_levels = firsts % depth

    # The paths.
    inner_sizes = sizes[node_levels < depth - 1]
    total = (np.log(state.gamma) + gammaln(sizes[1:])).sum()
    total -= (gammaln(inner_sizes + state.gamma) - gammaln(state.gamma)).sum()

    # The words.
    counts = node_counts(state, nodes.reshape(n_documents, depth))
    etas = state.etas[node_levels]
    entry_etas = etas[row_of_entries(counts.indptr)]
    total += (gammaln(counts.data + entry_etas) - gammaln(entry_etas)).sum()
    masses = state.n_words * etas
    total -= (gammaln(counts.sum(axis=1) + masses) - gammaln(masses)).sum()

    # The levels.
    cells = row_of_entries(state.starts) * depth + state.levels
    level_counts = np.bincount(cells, minlength=n_documents * depth).reshape(n_documents, depth)
    return float(total + log_polya(level_counts, state.alpha, depth))
