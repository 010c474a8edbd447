"""Sources of random numbers, from a ``random_state`` parameter, and draws from them."""

import threading
from typing import Protocol, TypeGuard

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import DTypeLike, NDArray
from sklearn.utils import check_random_state

from steepest._base.parameters import refusal
from steepest._base.types import Block, Floats, Indices, Vector

# Seeding a RandomState again is quicker still than making one.
_of_thread = threading.local()


class Seeded(Protocol):
    @property
    def random_state(self) -> object: ...


class _NoEntropy(ISeedSequence):
    """Gathering entropy takes as long as a small fit, and a seed then overwrites it."""

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[np.uint32]:
        return np.zeros(n_words, np.uint32)


def _is_seed(value: object) -> TypeGuard[int]:
    return type(value) is int and 0 <= value < 2**32


def _seeded_source(seed: int) -> np.random.RandomState:
    """Return what ``RandomState(seed)`` would."""
    source = np.random.RandomState(np.random.MT19937(_NoEntropy()))  # type: ignore[arg-type]
    source.seed(seed)
    return source


def generator_of(source: np.random.RandomState) -> np.random.Generator:
    return np.random.default_rng(source.randint(2**32, size=4, dtype=np.uint32))


def generator_for(model: Seeded, random_state: object) -> np.random.Generator:
    """A call's own ``random_state`` comes before its model's."""
    seed = model.random_state if random_state is None else random_state
    return generator_of(random_source(seed))


def normalized(weights: Floats) -> Floats:
    return weights / weights.sum(axis=-1, keepdims=True)


def draw_from_rows(
    weights: Block, rows: Indices, generator: np.random.Generator | np.random.RandomState
) -> Indices:
    """Draw a column in proportion to the weights, for each of some rows."""
    sums = np.cumsum(weights, axis=1, dtype=np.float64)
    goals = generator.random(len(rows)) * sums[rows, -1]
    n_columns = weights.shape[1]
    # A binary search in all the rows at once.
    drawn = np.zeros(len(rows), np.int64)
    for bit in reversed(range(n_columns.bit_length())):
        further = np.minimum(drawn + (1 << bit), n_columns)
        drawn = np.where(sums[rows, further - 1] <= goals, further, drawn)
    return np.minimum(drawn, n_columns - 1)


def random_source(random_state: object) -> np.random.RandomState:
    if _is_seed(random_state):
        return _seeded_source(random_state)
    try:
        return check_random_state(random_state)
    except ValueError:
        wanted = "None, an integer from 0 to 2**32 - 1 or a RandomState"
        raise refusal("random_state", wanted, random_state) from None


def own_source(random_state: object) -> np.random.RandomState:
    """Return a source that nothing else draws from."""
    return _seeded_source(int(random_source(random_state).randint(2**32, dtype=np.uint32)))


def random_key(random_state: object) -> int:
    """Draw a key for the counter-based generator from a ``random_state`` parameter."""
    if _is_seed(random_state):
        if not hasattr(_of_thread, "source"):
            _of_thread.source = np.random.RandomState()
        _of_thread.source.seed(random_state)
        random_state = _of_thread.source
    return int(random_source(random_state).randint(2**64, dtype=np.uint64))


def draw_weighted(weights: Vector, uniform: float) -> int:
    """Return the outcome at which the running sum first passes a share of the whole."""
    sums = np.cumsum(weights)
    return int((sums[:-1] <= uniform * sums[-1]).sum())
