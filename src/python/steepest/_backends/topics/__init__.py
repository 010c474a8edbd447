"""Topic models' passes over a corpus."""

from typing import NamedTuple, Protocol, TypeAlias, TypeVar, Unpack

import numpy as np

from steepest._backends.dispatch import Dispatcher
from steepest._backends.sizes import round_up
from steepest._backends.sparse import offsets_of
from steepest._base.types import Block, Csr, Indices, Integers, Vector, aligned_zeros, contiguous

Entry = TypeVar("Entry", bound=np.generic)


# A row of topics is padded with zeros to a multiple of this many numbers.
PAD = 16


class GibbsState(NamedTuple):
    """A corpus as tokens, with a topic for each and the counts of those. Rows are padded."""

    block_starts: Indices  # see `arrange_tokens`
    documents: Indices  # int32
    words: Indices  # int32
    topics: Indices  # int32
    document_counts: Integers  # int32
    word_counts: Integers  # int32
    totals: Indices
    alpha: float
    beta: float
    key: int


class TreeState(NamedTuple):
    """A corpus as tokens, with a level for each, and each document's path through a tree."""

    starts: Indices
    words: Indices
    levels: Indices  # int32
    paths: Integers  # a child's number is above its parent's
    n_words: int
    alpha: float
    gamma: float
    etas: Vector  # one for each level
    key: int


# A state, and the position of the first draw.
TreeArguments: TypeAlias = tuple[Unpack[TreeState], int]  # noqa: UP044


class Kernels(Protocol):
    def arrange_tokens(
        self,
        indptr: Indices,
        indices: Indices,
        data: Vector,
        document_parts: Indices,
        word_parts: Indices,
        n_parts: int,
        /,
    ) -> tuple[Indices, Indices, Indices]: ...

    def count_tokens(self, state: GibbsState, /) -> None: ...

    def gibbs_sweep(self, state: GibbsState, position: int, /) -> None: ...

    def infer_mixtures(
        self,
        indptr: Indices,
        indices: Indices,
        data: Vector,
        weights: Block,
        mixtures: Block,
        prior: float,
        tol: float,
        max_iter: int,
        plain: bool,
        with_counts: bool,
        /,
    ) -> tuple[Vector, Block]: ...

    def tree_sweep(self, *arguments: *TreeArguments) -> None: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("topics")


def padded_zeros(
    n_rows: int, n_topics: int, dtype: type[Entry]
) -> np.ndarray[tuple[int, int], np.dtype[Entry]]:
    """Return rows of topics as the kernels take them."""
    return aligned_zeros((n_rows, round_up(n_topics, PAD)), dtype).view(dtype)


def _corpus_of(X: Csr) -> tuple[Indices, Indices, Vector]:
    return offsets_of(X), contiguous(X.indices, np.int32), X.data


def arrange_tokens(
    X: Csr, document_parts: Indices, word_parts: Indices, n_parts: int
) -> tuple[Indices, Indices, Indices]:
    return _dispatcher.active().arrange_tokens(*_corpus_of(X), document_parts, word_parts, n_parts)


def count_tokens(state: GibbsState) -> None:
    _dispatcher.active().count_tokens(state)


def gibbs_sweep(state: GibbsState, position: int) -> None:
    _dispatcher.active().gibbs_sweep(state, position)


def infer_mixtures(
    X: Csr,
    weights: Block,
    mixtures: Block,
    prior: float,
    tol: float,
    max_iter: int,
    *,
    plain: bool = False,
    with_counts: bool = False,
) -> tuple[Vector, Block]:
    """The rows of ``weights`` are padded."""
    logs, counts = _dispatcher.active().infer_mixtures(
        *_corpus_of(X), weights, mixtures, prior, tol, max_iter, plain, with_counts
    )
    return logs, counts[:, : mixtures.shape[1]]


def tree_sweep(state: TreeState, position: int) -> None:
    _dispatcher.active().tree_sweep(*state, position)
