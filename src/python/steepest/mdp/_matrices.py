"""Drafts of models that come as arrays and sparse matrices."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeGuard

import numpy as np
import scipy.sparse as sp

from steepest._backends import bellman
from steepest._backends.bellman.model import MAX_ACTIONS, Rows, Sorted, Source, owners
from steepest._backends.sparse import CsrArrays
from steepest._base.parameters import refusal
from steepest._base.types import AnyArray, Indices, Mask, Vector, contiguous
from steepest._validation.arrays import real_view
from steepest._validation.sparse import (
    AnySparse,
    check_offsets,
    check_sparse,
    check_structure,
    is_sparse,
)
from steepest.mdp._draft import Draft, EntryRewards, check_size, count_rows
from steepest.mdp._faults import ModelError
from steepest.mdp._labels import LabelIndex

# The user's array or sparse matrix, in its own format and type of number.
RawMatrix: TypeAlias = "AnyArray | AnySparse"

# A sparse matrix can name more states than it has entries, and each of them takes memory.
_MAX_UNUSED_STATES = 10**8
_KERNEL_FLOATS = (np.float64, np.float32)


class Pairs(NamedTuple):
    """The user's pairs once they are in order, and the rows of transitions."""

    in_order: Sorted
    transitions: RawMatrix
    rows: Indices | None  # of each pair as they were given, or None if pair i has row i


def _view(name: str, given: object) -> RawMatrix:
    return given if is_sparse(given) else real_view(name, given)


def _shape(matrix: RawMatrix) -> tuple[int, ...]:
    return matrix.shape


def matrices_of(name: str, given: object) -> list[RawMatrix]:
    """Read one square matrix for each action."""
    if is_sparse(given) and given.ndim == 3:
        check_structure(name, given)
        _, height, width = _shape(given)
        stacked = given.reshape((-1, width)).tocsr()
        given = [stacked[start : start + height] for start in range(0, stacked.shape[0], height)]
    if not _holds_sparse(given):
        array = _view(name, given)
        _check_stack(name, _shape(array))
        return list(np.asarray(array))
    matrices = [_view(name, part) for part in given]
    shapes = [_shape(matrix) for matrix in matrices]
    if len(set(shapes)) > 1:
        raise _stack_error(name, shapes)
    _check_stack(name, (len(shapes), *shapes[0]))
    return matrices


def _check_stack(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        raise _stack_error(name, shape)
    check_size(shape[0] * shape[1])


def _stack_error(name: str, found: object) -> ValueError:
    return ValueError(
        f"{name} must be an (actions, states, states) array, or a list of one square matrix "
        f"for each action, not of shape {str(found)[:200]}. For rows by state and action, use "
        "MDP.from_pairs."
    )


def _holds_sparse(given: object) -> TypeGuard[Iterable[object]]:
    is_list = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.object_
    return is_list and np.iterable(given) and any(map(is_sparse, given))


def _csr_arrays(name: str, matrix: RawMatrix) -> CsrArrays:
    """The kernel that copies these checks the indices."""
    if isinstance(matrix, sp.csr_array | sp.csr_matrix) and matrix.dtype in _KERNEL_FLOATS:
        csr = matrix
    elif isinstance(matrix, np.ndarray):
        csr = sp.csr_array(contiguous(matrix, float))
    else:
        csr = check_sparse(name, matrix)
    size = check_offsets(name, csr, csr.shape[0])
    return kernel_indices(csr.indptr), csr.indices[:size], csr.data[:size]


def _sources(matrices: dict[str, RawMatrix]) -> list[Source]:
    """Bring matrices, given by name, to one layout and type. Most need no copy for that."""
    is_single = all(matrix.dtype == np.float32 for matrix in matrices.values())
    real = np.float32 if is_single else np.float64
    dense = [matrix for matrix in matrices.values() if isinstance(matrix, np.ndarray)]
    if len(dense) == len(matrices):
        return [(contiguous(matrix, real),) for matrix in dense]
    sparse = [_csr_arrays(name, matrix) for name, matrix in matrices.items()]
    index = np.int32 if all(indices.dtype == np.int32 for _, indices, _ in sparse) else np.int64
    return [
        (indptr, contiguous(indices, index), contiguous(data, real))
        for indptr, indices, data in sparse
    ]


def kernel_indices(array: AnyArray) -> Indices:
    return contiguous(array, np.int32 if array.dtype == np.int32 else np.int64)


def _whole_numbers(array: AnyArray) -> Indices:
    """Return integers that the kernels read. What is no index becomes a negative number."""
    if array.dtype.kind == "f":
        array = array.astype(float, copy=False)
        array = np.where((array == np.floor(array)) & (np.abs(array) <= MAX_ACTIONS), array, -1)
    return kernel_indices(array)


def _stacked_rewards(matrices: list[RawMatrix]) -> "AnyArray | sp.csr_array":
    dense = [matrix for matrix in matrices if isinstance(matrix, np.ndarray)]
    if len(dense) == len(matrices):
        return np.concatenate(dense)
    parts = []
    for matrix in matrices:
        sparse = sp.csr_array(matrix.astype(float)) if isinstance(matrix, np.ndarray) else matrix
        parts.append(check_sparse("rewards", sparse))
    table = sp.vstack(parts, "csr")
    table.sum_duplicates()
    return table


def _entry_rewards(matrices: list[RawMatrix]) -> EntryRewards:
    table = _stacked_rewards(matrices)

    def rewards_of(rows: Indices, entries: Rows) -> Vector:
        if len(rows) == 0:
            return np.empty(0)
        own, matrix = np.divmod(rows.astype(np.int64), len(matrices))
        entry_rows = (matrix * matrices[0].shape[0] + own)[owners(entries.first_entry)]
        return np.asarray(table[entry_rows, entries.successors.astype(np.int64)], float)

    return rewards_of


def _read_rewards(given: object, n_states: int, n_actions: int) -> Vector | EntryRewards:
    """Return a reward for each pair, or what looks up those of the transitions."""
    if is_sparse(given) and given.ndim < 3 and given.shape[-1] <= n_actions:
        given = check_sparse("rewards", given).toarray()
    shapes = [(n_states,), (n_states, n_actions), (n_actions, n_states, n_states)]
    if not _holds_sparse(given):
        array = _view("rewards", given)
        if array.ndim != 3:
            if array.shape not in [(), *shapes]:
                raise _rewards_error(shapes, array.shape)
            return _pair_rewards(array, n_states, n_actions)
        given = array
    matrices = matrices_of("rewards", given)
    shape = (len(matrices), *matrices[0].shape)
    if shape not in shapes:
        raise _rewards_error(shapes, shape)
    return _entry_rewards(matrices)


def _rewards_error(shapes: Sequence[tuple[int, ...]], found: tuple[int, ...]) -> ValueError:
    return refusal("The shape of rewards", "{}, {} or {}".format(*shapes), found)


def _pair_rewards(given: RawMatrix, n_states: int, n_actions: int) -> Vector:
    array = given if isinstance(given, np.ndarray) else check_sparse("rewards", given).toarray()
    if array.ndim == 2:
        return contiguous(array, float).ravel()
    rewards = np.empty(n_states * n_actions)
    rewards.reshape(n_states, n_actions)[:] = array[:, None] if array.ndim == 1 else array
    return rewards


def _read_allowed(given: object, shape: tuple[int, ...]) -> Mask | None:
    if given is None:
        return None
    mask = real_view("allowed", given)
    if mask.shape != shape or not (mask.dtype == bool or ((mask == 0) | (mask == 1)).all()):
        raise refusal("allowed", f"flags of shape {shape}", given)
    return (mask != 0).ravel()


def _draft_of_table(
    shape: tuple[int, ...], sources: list[Source], rewards: Vector | EntryRewards, allowed: object
) -> Draft:
    """Offer every action in every state."""
    n_states, n_actions = shape
    first_pair = np.arange(0, n_states * n_actions + 1, n_actions)
    return Draft(first_pair, None, sources, None, rewards, allowed=_read_allowed(allowed, shape))


def draft_of_actions(transitions: object, rewards: object, allowed: object) -> Draft:
    sources = _action_sources(transitions)
    shape = count_rows(sources[0]), len(sources)
    return _draft_of_table(shape, sources, _read_rewards(rewards, *shape), allowed)


def _action_sources(transitions: object) -> list[Source]:
    # One array is checked and converted whole, which matters when its matrices are small.
    if type(transitions) is np.ndarray and transitions.dtype in _KERNEL_FLOATS:
        _check_stack("transitions", transitions.shape)
        stack = contiguous(transitions, None)
        return [(stack[action],) for action in range(len(stack))]
    matrices = enumerate(matrices_of("transitions", transitions))
    return _sources({f"transitions[{action}]": matrix for action, matrix in matrices})


def _read_rows(transitions: object, noun: str) -> RawMatrix:
    matrix = _view("transitions", transitions)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise refusal("The shape of transitions", f"({noun}, states)", matrix.shape)
    check_size(max(matrix.shape))
    return matrix


def draft_of_product(transitions: object, rewards: object, rows: object, allowed: object) -> Draft:
    """Read a reward and the index of a row for each state and action."""
    matrix = _read_rows(transitions, "rows")
    table = real_view("rewards", rewards)
    if table.ndim != 2 or len(table) != _shape(matrix)[1] or table.size == 0:
        raise refusal(
            "With rows, the shape of rewards", f"({_shape(matrix)[1]}, actions)", table.shape
        )
    check_size(table.size)
    indices = _whole_numbers(real_view("rows", rows))
    try:
        indices = np.broadcast_to(indices, table.shape).ravel()
    except ValueError:
        wanted = f"{table.shape}, or one that broadcasts to it"
        raise refusal("The shape of rows", wanted, indices.shape) from None
    sources = _sources({"transitions": matrix})
    draft = _draft_of_table(table.shape, sources, contiguous(table, float).ravel(), allowed)
    return draft._replace(rows=indices, sharing="given")


def check_pairs(states: object, actions: object, transitions: object, rows: object) -> Pairs:
    matrix = _read_rows(transitions, "pairs" if rows is None else "rows")
    n_pairs, n_states = _shape(matrix)
    wanted = f"({n_pairs},), as the rows of transitions"
    indices = None
    if rows is not None:
        indices = _whole_numbers(real_view("rows", rows))
        if indices.ndim != 1 or indices.size == 0:
            raise refusal("The shape of rows", "(pairs,)", indices.shape)
        n_pairs = len(indices)
        check_size(n_pairs)
        wanted = f"({n_pairs},), as rows"
    columns = {"states": real_view("states", states), "actions": real_view("actions", actions)}
    for name, column in columns.items():
        if column.shape != (n_pairs,):
            raise refusal(f"The shape of {name}", wanted, column.shape)
    if n_states > 2 * n_pairs + _MAX_UNUSED_STATES:
        raise ValueError(f"transitions has {n_states:,} states, nearly all with no action.")
    state, action = map(_whole_numbers, columns.values())
    in_order = bellman.sort_pairs(state, action, n_states)
    if in_order is None:
        is_state = ((state < 0) | (state >= n_states)).any()
        name, limit = ("states", n_states) if is_state else ("actions", MAX_ACTIONS)
        raise _index_fault(name, columns[name], limit)
    return Pairs(in_order, matrix, indices)


def _index_fault(name: str, column: AnyArray, limit: int) -> ValueError:
    indices = _whole_numbers(column)
    row = ((indices < 0) | (indices >= limit)).argmax()
    return refusal(f"{name}[{row}]", f"an integer from 0 to {limit - 1}", column[row].item())


def draft_of_pairs(pairs: Pairs, rewards: object, states: LabelIndex, actions: LabelIndex) -> Draft:
    in_order, matrix, rows = pairs
    given = _view("rewards", rewards)
    shapes = [in_order.actions.shape, *([matrix.shape] if rows is None else [])]
    if given.shape not in shapes:
        raise refusal("The shape of rewards", " or ".join(map(str, shapes)), given.shape)
    own = (
        _entry_rewards([given])
        if given.ndim == 2
        else contiguous(real_view("rewards", given), float)
    )
    order = in_order.order
    if order is not None:
        _check_distinct(in_order, order, states, actions)
        rows = order if rows is None else rows.take(order)
        if not callable(own):
            own = own.take(order)
    sources = _sources({"transitions": matrix})
    draft = Draft(in_order.first_pair, in_order.actions, sources, rows, own)
    return draft if pairs.rows is None else draft._replace(sharing="given")


def _check_distinct(
    in_order: Sorted, order: Indices, states: LabelIndex, actions: LabelIndex
) -> None:
    pair = in_order.repeated
    if pair < 0:
        return
    state = int(np.searchsorted(in_order.first_pair, pair, "right")) - 1
    action = int(in_order.actions[pair])
    place = f"{states.name(state)}, {actions.name(action)}"
    problem = f"{place} is repeated, in rows {order[pair]} and {order[pair + 1]}."
    raise ModelError("states and actions", problem, state, action)
