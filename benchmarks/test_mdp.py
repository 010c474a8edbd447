import numpy as np
import pytest
import scipy.sparse as sp

from benchmarks import decision_models as models
from benchmarks.decision_peers import TOL, peers_on
from benchmarks.report import read_bandwidth, time_and_memory
from steepest.kernels import bellman_backup
from steepest.mdp import MDP, solve

# On these two the peers take longest, and are furthest behind.
TOO_LONG = ("paying cell", "frozen lake")
MODELS = models.TEXTBOOK | models.WITH_A_GOAL | models.FURTHER
SWEPT = {
    "slippery grid": models.goal_grid,
    "slippery grid, shuffled": lambda: models.shuffled(models.goal_grid()),
    "garnet": models.garnet,
}


def race_solvers(race, work, build, peers, discount):
    def check(ours, theirs):
        assert ours.converged
        assert np.abs(ours.values - theirs).max() < 3 * TOL
        return f"{len(ours.values):,} states, discount {discount}"

    race(work, lambda: solve(build(), tol=TOL), peers, check)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in TOO_LONG])
def test_models(name, race):
    model = MODELS[name]()
    race_solvers(race, name, lambda: MDP.from_pairs(*model), peers_on(model), model.discount)


def test_a_dense_model(race):
    n_states, n_actions, discount = 1000, 5, 0.95
    rng = np.random.default_rng(0)
    by_state = rng.dirichlet(np.ones(n_states), (n_states, n_actions))
    by_action, rewards = by_state.swapaxes(0, 1).copy(), rng.random((n_states, n_actions))
    model = models.from_matrices(list(map(sp.csr_array, by_action)), rewards, discount)
    peers = peers_on(model, dense_arguments=(rewards, by_state, discount))
    race_solvers(race, "dense", lambda: MDP(by_action, rewards, discount), peers, discount)


@pytest.mark.parametrize("name", SWEPT)
def test_one_sweep(name, race):
    """The peer's rows are by action, which makes its maximum quickest. It finds no policy."""
    model = SWEPT[name]()
    mdp = MDP.from_pairs(*model)
    by_action = np.argsort(model.actions, kind="stable")
    stacked, rewards = model.transitions[by_action], model.rewards[by_action]
    values = np.random.default_rng(0).random(mdp.n_states)

    def peer():
        q = stacked @ (model.discount * values)
        q += rewards
        return q.reshape(mdp.n_actions, -1).max(axis=0)

    def check(ours, theirs):
        np.testing.assert_allclose(ours[0], theirs, atol=1e-14)
        size = 12 * stacked.nnz + 16 * rewards.size
        return lambda took: (
            f"{size / took / 1e9:.0f} GB/s of CSR; memory gives {read_bandwidth() / 1e9:.0f}"
        )

    race(
        f"`bellman_backup`: {name}",
        lambda: bellman_backup(mdp, values),
        {"SciPy and NumPy": peer},
        check,
        repeats=20,
    )


@pytest.mark.parametrize(
    ("work", "data", "process"),
    [
        (
            "savings with 2,000 asset levels, in product form",
            "pairs, rows = models.savings_in_product_form(2000)",
            "MDP.from_pairs(*pairs, rows=rows)",
        ),
        (
            "a slippery grid of ten million states",
            "arrays = models.goal_grid_by_action(3163)",
            "MDP(*arrays)",
        ),
    ],
    ids=["savings", "grid"],
)
def test_large_models(work, data, process, record):
    imports = (
        "from benchmarks import decision_models as models; from steepest.mdp import MDP, solve"
    )
    cost = time_and_memory(f"{imports}; {data}", f"assert solve({process}, tol={TOL}).converged")
    record(work, cost, note="the memory is beyond the user's arrays")
