"""The definitions of the kernels for topic models."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import digamma, gammaln

from steepest._backends.random.reference import coarse_uniform, random_uniform
from steepest._backends.topics import PAD, GibbsState, TreeArguments, TreeState
from steepest._base.draws import draw_weighted
from steepest._base.entries import row_of_entries
from steepest._base.types import Block, Indices, Integers, Mask, Vector

# A topic's affinity is at least e to this power times the largest, so no word's shares all vanish.
_LEAST_LOG_AFFINITY = -300
_FIRST_MOVABLE_LEVEL = 2  # a node at level 1 has only the root for a parent


def arrange_tokens(
    indptr: Indices,
    indices: Indices,
    data: Vector,
    document_parts: Indices,
    word_parts: Indices,
    n_parts: int,
) -> tuple[Indices, Indices, Indices]:
    """Return where each block of tokens starts, and each token's document and word.

    Block p * n_parts + r holds part p of the documents with part (p + r) % n_parts of the words.
    """
    counts = data.astype(np.int64)
    documents = np.repeat(row_of_entries(indptr), counts).astype(np.int32)
    words = np.repeat(indices, counts)
    parts = document_parts[documents]
    blocks = parts * n_parts + (word_parts[words] - parts) % n_parts
    order = np.argsort(blocks, kind="stable")
    starts = np.searchsorted(blocks[order], np.arange(n_parts**2 + 1))
    return starts, documents[order], words[order]


def count_tokens(state: GibbsState) -> None:
    """Add each token's topic to the counts."""
    np.add.at(state.document_counts, (state.documents, state.topics), 1)
    np.add.at(state.word_counts, (state.words, state.topics), 1)
    np.add.at(state.totals, state.topics, 1)


def gibbs_sweep(state: GibbsState, position: int) -> None:
    """Draw each token's topic given all others (Griffiths and Steyvers, 2004).

    In a round, each part of the documents takes its own part of the words, and sees the others'
    totals of the round before.
    """
    uniforms = coarse_uniform(state.key, position, len(state.words))
    n_parts = math.isqrt(len(state.block_starts))
    parts, rounds = np.divmod(row_of_entries(state.block_starts), n_parts)
    for turn in range(n_parts):
        totals = np.tile(state.totals, (n_parts, 1))
        for i in np.flatnonzero(rounds == turn).tolist():
            _resample_topic(state, i, totals[parts[i]], uniforms[i])
        state.totals[:] += (totals - state.totals).sum(axis=0)


def _resample_topic(state: GibbsState, i: int, totals: Indices, uniform: float) -> None:
    n_topics = len(totals)
    n_words = len(state.word_counts)
    in_document = state.document_counts[state.documents[i], :n_topics]
    of_word = state.word_counts[state.words[i], :n_topics]
    for counts in (in_document, of_word, totals):
        counts[state.topics[i]] -= 1
    weights = (in_document + state.alpha) * (of_word + state.beta) / (totals + n_words * state.beta)
    # Vector units add up the topics lane by lane, and the draw follows that order.
    order = np.argsort(np.arange(n_topics) % PAD, kind="stable")
    state.topics[i] = order[draw_weighted(weights[order], uniform)]
    for counts in (in_document, of_word, totals):
        counts[state.topics[i]] += 1


def infer_mixtures(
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
) -> tuple[Vector, Block]:
    """Refine each document's Dirichlet parameters in place (Blei, Ng and Jordan, 2003).

    A word's share in a topic follows its weight times exp(digamma(mixture)), or times the mixture
    if ``plain``. Returns each document's sum of count * log(sum of those), and the summed shares.
    """
    n_topics = mixtures.shape[1]
    logs = np.zeros(len(mixtures))
    expected_counts = np.zeros_like(weights if with_counts else weights[:0])
    for d, (begin, end) in enumerate(itertools.pairwise(indptr)):
        words, counts = indices[begin:end], data[begin:end]
        word_weights = weights[words, :n_topics]
        change = np.inf
        for step in range(max_iter + 1):
            log_affinities = np.log(mixtures[d]) if plain else digamma(mixtures[d])
            largest = log_affinities.max()
            joint = word_weights * np.exp(np.maximum(log_affinities - largest, _LEAST_LOG_AFFINITY))
            shares = joint * (counts / joint.sum(axis=1))[:, None]
            if change < tol or step == max_iter:
                break
            updated = prior + shares.sum(axis=0)
            change = np.abs(updated - mixtures[d]).mean()
            mixtures[d] = updated
        logs[d] = counts @ (np.log(joint.sum(axis=1)) + largest)
        if with_counts:
            expected_counts[words, :n_topics] += shares
    return logs, expected_counts


def tree_sweep(*arguments: *TreeArguments) -> None:
    """Draw each document's path, and then its tokens' levels (Blei et al., 2003).

    Then offer a new place to each subtree that begins at one level, which is drawn at random.
    """
    state = TreeState(*arguments[:-1])
    position = arguments[-1]
    depth = len(state.etas)
    documents = row_of_entries(state.starts)
    new_nodes = itertools.count(state.paths.max() + 1)
    for d, (begin, end) in enumerate(itertools.pairwise(state.starts.tolist())):
        uniforms = random_uniform(state.key, position + d + begin, end - begin + 1)
        stem = _draw_stem(state, d, documents, uniforms[0])
        state.paths[d] = [*stem, *itertools.islice(new_nodes, depth - len(stem))]
        for i in range(begin, end):
            weights = _level_weights(state, i, documents, np.arange(len(documents)) != i)
            state.levels[i] = draw_weighted(weights, uniforms[1 + i - begin])
    if depth <= _FIRST_MOVABLE_LEVEL:
        return
    n_documents = len(state.paths)
    position += n_documents + len(documents)
    uniforms = random_uniform(state.key, position, 1 + 2 * n_documents + len(documents))
    level = _FIRST_MOVABLE_LEVEL + int(uniforms[0] * (depth - _FIRST_MOVABLE_LEVEL))
    _, firsts = np.unique(state.paths[:, level], return_index=True)
    for first in np.sort(firsts):
        moved = state.paths[:, level] == state.paths[first, level]
        _regraft(state, moved, level, new_nodes, uniforms[1:])


def _regraft(
    state: TreeState, moved: Mask, level: int, new_nodes: Iterator[int], uniforms: Vector
) -> None:
    """Propose a stem for a subtree, and new levels for its tokens (Metropolis-Hastings).

    There are two uniforms for each document, and then one for each token.
    """
    first = moved.argmax()
    stems = _stems(state.paths[first, 0], state.paths[~moved, :level])
    stem = stems[int(uniforms[2 * first] * len(stems))]
    proposal = state._replace(paths=state.paths.copy(), levels=state.levels.copy())
    proposal.paths[moved, :level] = [*stem, *itertools.islice(new_nodes, level - len(stem))]
    subtree = state.paths[moved, level:]
    numbers = {node: next(new_nodes) for node in dict.fromkeys(subtree.flat)}
    proposal.paths[moved, level:] = [[numbers[node] for node in path] for path in subtree]
    log_ratio = _seat(proposal, moved, uniforms[2 * len(moved) :]) - _seat(state, moved, None)
    if uniforms[2 * first + 1] < np.exp(min(log_ratio, 0)):
        state.paths[:] = proposal.paths
        state.levels[:] = proposal.levels


def _seat(state: TreeState, moved: Mask, uniforms: Vector | None) -> float:
    """Add the moved documents in turn, and draw each token's level given those before, or keep it.

    Return the log of the joint chance over the chance of those draws, up to a constant.
    """
    documents = row_of_entries(state.starts)
    seated = ~moved
    counted = seated[documents]
    log = 0.0
    for d in np.flatnonzero(moved):
        sizes = (state.paths[seated] == state.paths[d]).sum(axis=0)
        for parent, child in itertools.pairwise(sizes):
            log += np.log((child or state.gamma) / (parent + state.gamma))
        seated[d] = True
        for i in range(state.starts[d], state.starts[d + 1]):
            weights = _level_weights(state, i, documents, counted)
            log += np.log(weights.sum())
            if uniforms is not None:
                state.levels[i] = draw_weighted(weights, uniforms[i])
            counted[i] = True
    return log


def _level_weights(state: TreeState, i: int, documents: Indices, others: Mask) -> Vector:
    """Return numbers in proportion to the chance of each level for token i, given some others."""

    def by_level(tokens: Mask) -> Indices:
        return np.bincount(state.levels[tokens & others], minlength=len(state.etas))

    on_path = state.paths[documents, state.levels] == state.paths[documents[i], state.levels]
    in_document = by_level(documents == documents[i])
    of_word = by_level(on_path & (state.words == state.words[i]))
    totals = by_level(on_path)
    return (
        (in_document + state.alpha) * (of_word + state.etas) / (totals + state.n_words * state.etas)
    )


def _stems(root: int, paths: Integers) -> list[tuple[int, ...]]:
    """Return the way from the root to each node on the paths, in order of the nodes' numbers."""
    used = {tuple(path[: level + 1]) for path in paths for level in range(len(path))}
    return sorted(used | {(root,)}, key=lambda stem: stem[-1])


def _draw_stem(state: TreeState, d: int, documents: Indices, uniform: float) -> tuple[int, ...]:
    """Draw the start of document d's path: the nodes that it takes before any new ones."""
    other_paths = np.delete(state.paths, d, axis=0)
    stems = _stems(state.paths[d, 0], other_paths)
    logs = np.array(
        [
            _log_prior(stem, other_paths, state.gamma) + _log_likelihood(state, stem, d, documents)
            for stem in stems
        ]
    )
    return stems[draw_weighted(np.exp(logs - logs.max()), uniform)]


def _log_prior(stem: tuple[int, ...], other_paths: Integers, gamma: float) -> float:
    """Return the log chance of a stem and then new nodes, in the nested Chinese restaurant."""
    sizes = [(other_paths[:, level] == node).sum() for level, node in enumerate(stem)]
    log = sum(np.log(child / (parent + gamma)) for parent, child in itertools.pairwise(sizes))
    if len(stem) < other_paths.shape[1]:
        log += np.log(gamma / (sizes[-1] + gamma))
    return log


def _log_likelihood(state: TreeState, stem: tuple[int, ...], d: int, documents: Indices) -> float:
    """Return the log chance of document d's words on that path, with the topics summed out."""

    def by_word(tokens: Mask) -> Indices:
        return np.bincount(state.words[tokens], minlength=state.n_words)

    log = 0.0
    for level, eta in enumerate(state.etas):
        at_level = state.levels == level
        old = np.full(state.n_words, eta)
        if level < len(stem):
            at_node = at_level & (state.paths[documents, level] == stem[level])
            old += by_word(at_node & (documents != d))
        new = old + by_word(at_level & (documents == d))
        log += (gammaln(new) - gammaln(old)).sum() - gammaln(new.sum()) + gammaln(old.sum())
    return log
