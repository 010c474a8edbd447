"""Decision processes from textbooks and papers, each as a row for every state and action."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy import stats

from examples.decisions import slippery_moves

COMPASS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Pairs(NamedTuple):
    """The arguments of `MDP.from_pairs`, sorted by state and then by action."""

    states: np.ndarray
    actions: np.ndarray
    transitions: sp.csr_array
    rewards: np.ndarray
    discount: float


def sparse_rows(successors, chances, n_states):
    """A row for each vector along the last axis. The chances of a repeated successor add up."""
    starts = np.arange(0, successors.size + 1, successors.shape[-1], dtype=np.int32)
    entries = np.broadcast_to(chances, successors.shape).astype(float, order="C").ravel()
    columns = successors.astype(np.int32, order="C").ravel()
    rows = sp.csr_array((entries, columns, starts), shape=(len(starts) - 1, n_states))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def with_every_action(successors, chances, rewards, discount):
    """``successors`` is (states, actions, outcomes), and the other arrays broadcast against it."""
    shape = successors.shape[:2]
    states, actions = np.indices(shape).reshape(2, -1)
    transitions = sparse_rows(successors, chances, shape[0])
    return Pairs(states, actions, transitions, np.broadcast_to(rewards, shape).flatten(), discount)


def from_matrices(matrices, rewards, discount):
    """Interleave the rows of one sparse matrix for each action."""
    states, actions = np.indices(rewards.shape).reshape(2, -1)
    transitions = sp.vstack(matrices, "csr")[actions * len(rewards) + states]
    return Pairs(states, actions, transitions, rewards.ravel(), discount)


def renumbered(model, order):
    """The same process, in which state ``i`` is the one that was ``order[i]``."""
    number = np.argsort(order)
    pairs = np.argsort(number[model.states], kind="stable")
    transitions = model.transitions[pairs][:, order].sorted_indices()
    states = number[model.states[pairs]]
    return Pairs(states, model.actions[pairs], transitions, model.rewards[pairs], model.discount)


def shuffled(model):
    return renumbered(model, np.random.default_rng(0).permutation(model.transitions.shape[1]))


def growth(n_levels=2000):
    """Brock and Mirman's planner, without shocks, splits output into consumption and capital."""
    capital = np.linspace(1e-6, 2, n_levels)
    consumption = np.subtract.outer(capital**0.65, capital)
    feasible = consumption > 0
    today, tomorrow = np.nonzero(feasible)
    transitions = sparse_rows(tomorrow[:, None], 1, n_levels)
    return Pairs(today, tomorrow, transitions, np.log(consumption[feasible]), 0.95)


def savings_in_product_form(n_assets, n_incomes=7):
    """Aiyagari's household. Returns its pairs with only the distinct rows, and each pair's row.

    What comes next depends only on the assets that are kept and on today's income.
    """
    assets = np.linspace(0, 20, n_assets)
    wages = np.exp(np.linspace(-1, 1, n_incomes))
    cash = np.add.outer(1.01 * assets, wages).ravel()
    states, kept = np.nonzero(cash[:, None] > assets)
    utility = np.log(cash[states] - assets[kept])

    level, income = np.divmod(np.arange(len(cash)), n_incomes)
    persistence = 0.9 * np.eye(n_incomes) + 0.1 / n_incomes
    successors = np.add.outer(level * n_incomes, np.arange(n_incomes))
    distinct = sparse_rows(successors, persistence[income], len(cash))
    return Pairs(states, kept, distinct, utility, 0.96), kept * n_incomes + income[states]


def savings(n_assets=500):
    """The household with a row spelt out for each pair, as the peers need it."""
    model, rows = savings_in_product_form(n_assets)
    return model._replace(transitions=model.transitions[rows])


def neighbours(side):
    """Each cell's neighbours to the north, east, south and west. At an edge it is its own."""
    cells = np.indices((side, side)).reshape(2, -1, 1)
    return np.ravel_multi_index(tuple(cells + COMPASS.T[:, None]), (side, side), mode="clip")


def queues(discount, length=300):
    """A server at 92% load picks one of two queues. Waiting in the second costs double."""
    first_served, second_joined, first_joined, second_served = neighbours(length).T
    events = [[first_joined, second_joined, served] for served in (first_served, second_served)]
    first, second = np.indices((length, length)).reshape(2, -1, 1)
    costs = (first + 2 * second) / length
    return with_every_action(np.transpose(events, (2, 0, 1)), [0.24, 0.24, 0.52], -costs, discount)


def endless_grid(side, rewards):
    """A move slips to each side a tenth of the time, and no cell ends the episode."""
    headings = (np.arange(4)[:, None] + [0, -1, 1]) % 4
    return with_every_action(neighbours(side)[:, headings], [0.8, 0.1, 0.1], rewards, 0.99)


def random_rewards(side=300):
    return endless_grid(side, np.random.default_rng(0).random((side * side, 4)))


def paying_cell(side=500, shuffle=False):
    """Russell and Norvig's living cost of 0.04, but for one cell that pays 1 at every visit."""
    rng = np.random.default_rng(0)
    rewards = np.full((side * side, 1), -0.04)
    rewards[rng.integers(len(rewards))] = 1
    model = endless_grid(side, rewards)
    return renumbered(model, rng.permutation(len(rewards))) if shuffle else model


def garnet(n_states=200_000, n_actions=5, branching=10):
    """Archibald, McKinnon and Thomas's random model, which has no structure to find."""
    rng = np.random.default_rng(0)
    chances = rng.dirichlet(np.ones(branching), (n_states, n_actions))
    successors = rng.integers(n_states, size=(n_states, n_actions, branching))
    return with_every_action(successors, chances, rng.random((n_states, n_actions)), 0.99)


def goal_grid_by_action(side):
    """Each step costs 1 until the far corner. Returns the arguments of `MDP`."""
    rewards = np.full((side * side, 4), -1.0)
    rewards[-1] = 0
    return slippery_moves(side, side), rewards, 0.99


def goal_grid(side=500):
    return from_matrices(*goal_grid_by_action(side))


def frozen_lake(side=500):
    """A move goes its way a third of the time, 2% of cells are holes, and the goal pays 1."""
    holes = np.random.default_rng(0).random(side * side) < 0.02
    on_ice, in_hole = sp.diags_array(1.0 - holes), sp.diags_array(1.0 * holes)
    matrices = [(on_ice @ move + in_hole).tocsr() for move in slippery_moves(side, side, 1 / 3)]
    rewards = np.column_stack([matrix[:, [-1]].toarray() for matrix in matrices])
    rewards[-1] = 0
    return from_matrices(matrices, rewards, 0.99)


def epidemic(population=5000, n_measures=10, width=101):
    """Yaesoubi and Cohen's SIS epidemic. A stricter measure costs more and cuts the contacts.

    The state is the number infected, who recover in one step. New cases are binomial, cut to the
    ``width`` counts around their mean.
    """
    infected = np.arange(population + 1)[:, None]
    strictness = np.linspace(0, 1, n_measures)
    risk = -np.expm1(-(2.5 - 1.8 * strictness) * (infected + 1) / population)
    susceptible = population - infected
    lowest = np.maximum(np.round(susceptible * risk) - width // 2, 0)
    cases = np.minimum(lowest, population + 1 - width)[..., None] + np.arange(width)
    chances = stats.binom.pmf(cases, susceptible[..., None], risk[..., None])
    chances /= chances.sum(axis=2, keepdims=True)
    costs = (infected / population) ** 1.1 + 0.4 * strictness**2
    return with_every_action(cases, chances, -costs, 0.99)


def reservoir(n_levels=400, n_inflows=5, n_releases=30):
    """Little's hydroelectric dam, by months. Power grows with the head, and inflow persists."""
    shape = n_levels, 12, n_inflows
    level, month, inflow = np.indices(shape).reshape(3, -1, 1)
    season = 2 * np.pi * month / 12
    available = level + np.round((4 + 5 * inflow) * (1 + 0.6 * np.sin(season))).astype(int)
    released = np.minimum(np.arange(n_releases), available)
    left = np.minimum(available - released, n_levels - 1)
    following = left[..., None], (month[..., None] + 1) % 12, np.arange(n_inflows)
    persistence = np.exp(-np.abs(inflow[..., None] - np.arange(n_inflows)))
    persistence /= persistence.sum(axis=2, keepdims=True)
    power = released * np.sqrt(0.2 + level / n_levels)
    revenue = (1 + 0.3 * np.cos(season)) * power**0.8
    return with_every_action(np.ravel_multi_index(following, shape), persistence, revenue, 0.995)


def sailing(side=100):
    """Vanderbei's boat crosses a lake as the wind veers. It cannot head straight into the wind."""
    shape = side, side, 8
    row, column, wind = np.indices(shape).reshape(3, -1, 1)
    angles = np.pi / 4 * np.arange(8)
    down, across = np.round([np.cos(angles), np.sin(angles)]).astype(int)
    off_wind = np.abs((np.arange(8) - wind + 4) % 8 - 4)
    arrived = (row == side - 1) & (column == side - 1)
    moves = (off_wind < 4) & ~arrived
    following = (
        np.clip(row + down * moves, 0, side - 1)[..., None],
        np.clip(column + across * moves, 0, side - 1)[..., None],
        (wind[..., None] + [-1, 0, 1]) % 8,
    )
    minutes = (1 + off_wind) * np.hypot(down, across) * ~arrived
    successors = np.ravel_multi_index(following, shape)
    return with_every_action(successors, [0.3, 0.4, 0.3], -minutes, 0.999)


TEXTBOOK = {
    "growth": growth,
    "savings": savings,
    "queues": lambda: queues(0.99),
    "patient queues": lambda: queues(0.999),
    "random rewards": random_rewards,
    "paying cell": paying_cell,
    "paying cell, shuffled": lambda: paying_cell(300, shuffle=True),
    "garnet": garnet,
}
WITH_A_GOAL = {"slippery 500 x 500 grid": goal_grid, "frozen lake": frozen_lake}
FURTHER = {"epidemic": epidemic, "reservoir": reservoir, "sailing": sailing}
