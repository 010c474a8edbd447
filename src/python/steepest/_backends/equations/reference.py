"""The definitions of the kernels for a Markov chain's equations."""

import heapq
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve_triangular

from steepest._backends.equations import Chain
from steepest._base.types import Csr, Indices, Vector

_LEAST_PIVOT = 1e-16
_LEAST_WEIGHT = 1e-150  # so that no product of two vanishes
_MOST_LEAK = 1e-3  # of a row that counts as summing to 1, beside 1 - discount
_GOLDEN = np.uint32(2654435769)

Row: TypeAlias = dict[int, float]
Operator: TypeAlias = Callable[[Vector], Vector]


class ChainFactors(NamedTuple):
    """With its states in this order, I - discount * P is near lower @ upper."""

    order: Indices
    lower: Csr
    upper: Csr

    def solve(self, right: Vector) -> Vector:
        solution = np.empty_like(right)
        halfway = spsolve_triangular(self.lower, right[self.order], lower=True)
        solution[self.order] = spsolve_triangular(self.upper, halfway, lower=False)
        return solution


def _entries(chain: Chain, state: int) -> list[tuple[int, float]]:
    own = slice(chain.first_entry[state], chain.first_entry[state + 1])
    entries = zip(chain.successors[own].tolist(), chain.probabilities[own].tolist(), strict=True)
    return [entry for entry in entries if entry[1] > 0]


def flow_order(chain: Chain) -> Indices:
    """List the states as a depth-first search leaves them. It tries the likeliest new one first.

    A state so comes after its successors, wherever no cycle prevents it. To share the work among
    threads, a backend may cut the states into blocks, and put those that join the blocks last.
    """
    seen: set[int] = set()

    def successors(state: int) -> Iterator[int]:
        new = [entry for entry in _entries(chain, state) if entry[0] not in seen]
        if new:
            yield max(new, key=lambda entry: entry[1])[0]
        yield from (successor for successor, _ in new)

    order = []
    path: list[tuple[int, Iterator[int]]] = [(-1, iter(range(len(chain.first_entry) - 1)))]
    while path:
        state = next((state for state in path[-1][1] if state not in seen), None)
        if state is None:
            order.append(path.pop()[0])
        else:
            seen.add(state)
            path.append((state, successors(state)))
    return np.array(order[:-1])


def factor_chain(
    chain: Chain, threshold: float, relaxation: float, max_work: int, max_entries: int
) -> tuple[ChainFactors | None, int, int]:
    """Return incomplete LU factors, their entries off the diagonal, and the work that they took.

    A new entry is dropped unless it is above the threshold, as a share of its row's diagonal. The
    pivot takes ``relaxation`` of what is dropped. The matrix is diagonally dominant, so no rows are
    exchanged. Past a limit there are no factors.
    """
    order = flow_order(chain)
    places = np.argsort(order).tolist()
    lower: list[Row] = []
    upper: list[Row] = []
    pivots = []
    work = n_entries = 0
    for place, state in enumerate(order.tolist()):
        row = {place: 0.0}
        for successor, probability in _entries(chain, state):
            column = places[successor]
            row[column] = row.get(column, 0) + chain.discount * probability
        dropped, n_read = _eliminate(row, upper, max(threshold * (1 - row[place]), _LEAST_WEIGHT))
        pivot = max(1 - row.pop(place) - relaxation * dropped, _LEAST_PIVOT)
        pivots.append(pivot)
        lower.append({column: weight for column, weight in row.items() if column < place})
        upper.append({column: weight / pivot for column, weight in row.items() if column > place})
        work += 1 + int(chain.first_entry[state + 1] - chain.first_entry[state]) + n_read
        n_entries += len(row)
        if work > max_work or n_entries > max_entries:
            return None, 0, work
    factors = ChainFactors(order, _triangle(pivots, lower), _triangle([1.0] * len(order), upper))
    return factors, n_entries, work


def _eliminate(row: Row, upper: list[Row], threshold: float) -> tuple[float, int]:
    """Add earlier equations to a row. Return the weight dropped and the entries read."""
    earlier = sorted(column for column in row if column < len(upper))
    dropped = 0.0
    n_read = 0
    while earlier:
        column = heapq.heappop(earlier)
        if row[column] <= threshold:
            continue
        n_read += len(upper[column])
        for later, weight in upper[column].items():
            fill = row[column] * weight
            if later in row:
                row[later] += fill
            elif fill > threshold:
                row[later] = fill
                if later < len(upper):
                    heapq.heappush(earlier, later)
            else:
                dropped += fill
    return dropped, n_read


def _triangle(diagonal: list[float], rows: list[Row]) -> Csr:
    first_entry = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    columns = np.array([column for row in rows for column in row], np.int32)
    weights = np.array([weight for row in rows for weight in row.values()], float)
    rest = sp.csr_array((weights, columns, first_entry), shape=(len(rows), len(rows)))
    return sp.diags_array(diagonal, format="csr") - rest


def bicgstab(
    chain: Chain,
    factors: ChainFactors | None,
    right: Vector,
    start: Vector,
    goal: float,
    max_products: int,
) -> tuple[Vector, float, float, int]:
    """Run BiCGSTAB (van der Vorst, 1992) until no residual is above the goal, or it breaks down.

    If the rows sum to 1, constants are an eigenvector, and the slowest. The method then works on
    residuals less their mean, and the constant is solved for at the end.

    Return the solution, or the start if that is no worse; the largest residual before and after;
    and the number of products with the matrix, which may pass an odd limit by one.
    """
    arrays = chain.probabilities, chain.successors, chain.first_entry
    transitions = sp.csr_array(arrays, shape=(len(right), len(right)))

    def product(x: Vector) -> Vector:
        return x - chain.discount * (transitions @ x)

    leaks = np.abs(1 - transitions.sum(axis=1))
    deflates = leaks.max() < _MOST_LEAK * (1 - chain.discount)

    def deflated(residual: Vector) -> Vector:
        return residual - residual.mean() if deflates else residual

    with np.errstate(all="ignore"):
        residual = right - product(start)
        before = _largest(residual)
        if before <= goal or max_products == 0:
            return start.copy(), before, before, 0
        precondition: Operator = np.copy if factors is None else factors.solve
        change, n_products = _iterate(
            lambda x: deflated(product(x)),
            precondition,
            deflated(residual) / before,
            goal / before,
            max_products,
        )
        solution = start + before * change
        if deflates:
            solution += (right - product(solution)).mean() / (1 - chain.discount)
        after = _largest(right - product(solution))
    if after < before:
        return solution, before, after, n_products
    return start.copy(), before, before, n_products


def _largest(residual: Vector) -> float:
    return float(np.abs(residual).max()) if np.isfinite(residual).all() else math.inf


def _shadow(size: int) -> Vector:
    """Return what residuals are tested against. A sparse one would break the method down."""
    mixed = np.arange(1, size + 1, dtype=np.uint32) * _GOLDEN
    return ((mixed ^ (mixed >> 15)) * _GOLDEN) * 2.0**-32


def _iterate(
    product: Operator, precondition: Operator, residual: Vector, goal: float, max_products: int
) -> tuple[Vector, int]:
    shadow = _shadow(len(residual))
    x = np.zeros(len(residual))
    direction = residual
    rho = shadow @ residual
    n_products = 0
    while n_products < max_products:
        step = precondition(direction)
        direction_image = product(step)
        n_products += 1
        alpha = rho / (shadow @ direction_image)
        if not np.isfinite(alpha):
            break
        x += alpha * step
        residual = residual - alpha * direction_image
        if _largest(residual) <= goal:
            break
        step = precondition(residual)
        image = product(step)
        n_products += 1
        omega = (image @ residual) / (image @ image)
        if not np.isfinite(omega):
            break
        x += omega * step
        residual = residual - omega * image
        beta = (shadow @ residual) / rho * alpha / omega
        if _largest(residual) <= goal or not np.isfinite(beta):
            break
        rho = shadow @ residual
        direction = residual + beta * (direction - omega * direction_image)
    return x, n_products
