import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

import steepest
from steepest.mdp import MDP, _end_components, reach_probability, reach_reward, read_mdp
from tests.mdp.models import exact, random_transitions, solve_exactly

senses = pytest.mark.parametrize("minimize", [False, True])


def small_model(seed):
    """Probabilities are eighths. Loops, dead ends and steps that cost nothing are common."""
    rng = np.random.default_rng(seed)
    P = np.zeros((2, 6, 6))
    for row in P.reshape(-1, 6):
        shares = [[8], [8], [4, 4], [1, 7], [2, 3, 3]][rng.integers(5)]
        np.add.at(row, rng.integers(6, size=len(shares)), np.array(shares) / 8)
    P[:, 1] = np.eye(6)[1]
    return P, rng.integers(3, size=(6, 2)) * rng.integers(2, size=(6, 2))


def exact_chain(P, R, policy):
    """Return the probability of reaching state 0, and the expected reward on the way."""
    states = np.arange(len(policy))
    chain = exact(P[policy, states])
    chain[0] = 0
    paths = np.linalg.matrix_power((chain > 0) | np.eye(len(chain), dtype=bool), len(chain))
    live = paths[:, 0]
    matrix = exact(np.eye(len(chain))) - chain * live[:, None]
    chances = solve_exactly(matrix, exact(1.0 * (states == 0)))
    sums = solve_exactly(matrix, exact(1.0 * R[states, policy] * (states > 0)))
    return chances, np.where(chances == 1, sums, math.inf)


def assert_holds(result, best, attained):
    assert result.converged
    for values in (best, attained):
        assert (result.lower <= values).all()
        assert (values <= result.upper).all()
        np.testing.assert_allclose(result.values, values.astype(float), rtol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_small_models_against_every_policy(seed):
    P, R = small_model(seed)
    policies = [(0, 0, *rest) for rest in itertools.product(range(2), repeat=4)]
    chances, sums = np.array([exact_chain(P, R, list(each)) for each in policies]).swapaxes(0, 1)
    mdp = MDP(P, R, 0.5)
    for minimize, best in ((False, np.max), (True, np.min)):
        result = reach_probability(mdp, 0, minimize=minimize)
        optimum = best(chances, axis=0)
        assert_holds(result, optimum, exact_chain(P, R, result.policy)[0])
        assert ((result.lower == result.upper) == ((optimum == 0) | (optimum == 1))).all()
        result = reach_reward(mdp, 0, minimize=minimize)
        assert_holds(result, best(sums, axis=0), exact_chain(P, R, result.policy)[1])


@senses
@pytest.mark.parametrize("seed", range(8))
def test_a_limit_on_the_steps(seed, minimize):
    P, R = small_model(seed)
    result = reach_probability(MDP(P, R, 1), 0, avoid=2, steps=7, minimize=minimize)
    best = attained = exact(np.eye(6)[0])
    for step in reversed(range(7)):
        best = (np.min if minimize else np.max)(exact(P) @ best, axis=0)
        attained = exact(P[result.policy_at(step), np.arange(6)]) @ attained
        best[[0, 2]] = attained[[0, 2]] = 1, 0
    assert_holds(result, best, attained)


def test_the_best_action_depends_on_the_steps_left():
    rows = [("a", "dash", "goal", 0.5, 0), ("a", "dash", "pit", 0.5, 0), ("a", "walk", "b", 1, 0)]
    mdp = MDP.from_table([*rows, ("b", "walk", "goal", 1, 0)], 1, terminal=["goal", "pit"])
    result = reach_probability(mdp, "goal", steps=10**6)
    assert [result.action_of("a", 10**6 - left) for left in (1, 2, 99)] == ["dash", "walk", "walk"]
    assert [reach_probability(mdp, "goal", steps=n).start_value for n in range(3)] == [0, 0.5, 1]


def test_knuth_and_yaos_die():
    tosses = {0: (1, 2), 1: (3, 4), 2: (5, 6), 3: (1, "1"), 4: "23", 5: "45", 6: ("6", 2)}
    rows = [(state, "toss", to, 0.5, 1) for state, both in tosses.items() for to in both]
    die = MDP.from_table(rows, 1, terminal=list("123456"))
    for face in "123456":
        assert reach_probability(die, face).start_value == pytest.approx(1 / 6, rel=1e-15)
    assert reach_reward(die, list("123456")).start_value == pytest.approx(11 / 3, rel=1e-15)
    assert reach_reward(die, "6").start_value == math.inf


def walk(size, up):
    matrix = sp.diags_array([1 - up, up], offsets=[-1, 1], shape=(size + 1, size + 1))
    return matrix.tocsr()


def test_gamblers_ruin():
    size = 20_000
    capital = np.arange(size + 1)
    fair = MDP([walk(size, 0.5)], np.ones(size + 1), 1, terminal=[0, size])
    np.testing.assert_allclose(reach_probability(fair, size).values, capital / size, rtol=1e-13)
    duration = reach_reward(fair, [0, size], tol=1e-11)
    np.testing.assert_allclose(duration.values, capital * (size - capital), rtol=1e-13)


@senses
def test_tiny_probabilities_have_all_their_digits(minimize):
    size = 300
    mdp = MDP([walk(size, 0.25), walk(size, 0.125)], np.zeros(size + 1), 1, terminal=[0, size])
    odds = 7 if minimize else 3
    best = np.array([Fraction(odds**k - 1, odds**size - 1) for k in range(size + 1)])
    result = reach_probability(mdp, size, minimize=minimize)
    assert_holds(result, best, best)
    assert (result.policy[1:-1] == minimize).all()


@pytest.mark.parametrize("length", [20, 100, 500])
def test_haddad_and_monmeges_chain(length):
    """A run takes about 2^length steps, and the first move of its last try decides it."""
    rows = [("hub", p, (side, 1), q, 0) for p in (0.5, 0.7) for side, q in enumerate((p, 1 - p))]
    for side, k in itertools.product(range(2), range(1, length)):
        rows += [((side, k), 0.5, to, 0.5, 0) for to in ("hub", (side, k + 1))]
    mdp = MDP.from_table(rows, 1, terminal=[(0, length), (1, length)])
    for minimize, best in ((False, 0.7), (True, 0.5)):
        result = reach_probability(mdp, (0, length), minimize=minimize, tol=1e-10)
        assert result.start_value == pytest.approx(best, rel=1e-14)
        assert result.action_of("hub") == best


def test_a_chain_of_end_components_comes_apart_in_a_few_rounds(monkeypatch):
    size = 500
    rows = []
    for k in range(1, size):
        rows += [(k, "wait", -k, 1, 0), (-k, "wait", k, 1, 0)]
        rows += [(k, "bet", k + 1, 0.5, 0), (k, "bet", k - 1, 0.5, 0)]
    rounds = []
    components = _end_components.components
    monkeypatch.setattr(
        _end_components, "components", lambda *given: rounds.append(1) or components(*given)
    )
    mdp = MDP.from_table(rows, 1, terminal=[0, size])
    result = reach_probability(mdp, size)
    np.testing.assert_allclose(result.values, np.abs(mdp.states) / size, rtol=1e-12)
    assert {result.action_of(k) for k in range(1, size)} == {"bet"}
    assert len(rounds) < 12


@senses
def test_a_model_that_mixes_against_value_iteration(minimize):
    rng = np.random.default_rng(0)
    P = 0.9 * random_transitions(rng, 2, 500, 8)
    P[:, :, 0] += 1e-14 * rng.random((2, 500))
    P[:, :, 1] += 0.1
    P[:, 2:, 1] += P[:, 2:, 0] * (P[:, 2:, 0] > 1e-13)
    P[:, :, 0] *= P[:, :, 0] < 1e-13
    P /= P.sum(axis=2, keepdims=True)
    values = np.eye(500)[0]
    for _ in range(300):
        values[2:] = (np.min if minimize else np.max)(P @ values, axis=0)[2:]
    mdp = MDP(P, np.zeros(500), 1, terminal=[0, 1])
    result = reach_probability(mdp, 0, minimize=minimize)
    np.testing.assert_allclose(result.values, values, rtol=1e-10)
    with pytest.warns(ConvergenceWarning, match="wider than tol=1e-30"):
        assert not reach_probability(mdp, 0, minimize=minimize, tol=1e-30).converged


@senses
@pytest.mark.parametrize("seed", range(8))
def test_shared_rows_change_nothing(seed, minimize):
    P, R = small_model(seed)
    rows = np.random.default_rng(seed).integers(12, size=12).astype(np.int32)
    rows[2:4] = 2  # the dead end stays one
    plain = MDP(P.swapaxes(0, 1).reshape(12, 6)[rows].reshape(6, 2, 6).swapaxes(0, 1), R, 1)
    shared = MDP(P, R, 1)
    shared._model = shared._model._replace(rows=shared._model.rows_of(rows).astype(np.int32))
    for reach in (reach_probability, reach_reward):
        found, wanted = (reach(mdp, 0, minimize=minimize) for mdp in (shared, plain))
        np.testing.assert_allclose(found.values, wanted.values, rtol=1e-12)


def test_negative_rewards_are_costs():
    rows = [("a", "go", "b", 1, -3), ("a", "stay", "a", 1, 0), ("c", "stay", "c", 1, 0)]
    for last, total in ((-1, -4), (1, -2)):
        mdp = MDP.from_table([*rows, ("b", "go", "end", 1, last)], 0.9, terminal="end")
        result = reach_reward(mdp, "end")
        assert result.values == pytest.approx([total, -math.inf, last, 0])
        assert (result.action_of("a"), result.converged) == ("go", True)


def test_the_frozen_lake():
    gymnasium = pytest.importorskip("gymnasium")
    lake = MDP.from_gymnasium(gymnasium.make("FrozenLake-v1"), 0.9)
    assert reach_probability(lake, 15).start_value == pytest.approx(14 / 17, rel=1e-12)
    assert reach_probability(lake, 15, steps=100).start_value == pytest.approx(0.744, abs=1e-3)


def test_a_lake_on_which_a_policy_can_dawdle():
    lakes = pytest.importorskip("gymnasium.envs.toy_text.frozen_lake")
    lake = lakes.FrozenLakeEnv(desc=lakes.generate_random_map(40, 0.92, seed=5))
    result = reach_probability(MDP.from_gymnasium(lake, 1), 40 * 40 - 1)
    assert result.converged
    assert result.error_bound < 1e-8


@senses
@pytest.mark.parametrize("size", [80, 400])
@pytest.mark.parametrize("prize", [0.125, 0.25, 0.375])
def test_a_choice_between_a_gamble_and_a_very_long_wait(size, prize, minimize):
    # To wait is to toss for a run of `size` heads. Each step's gain is far below rounding.
    rows = [("won", "wait", "goal", prize, 0), ("won", "wait", "lost", 1 - prize, 0)]
    for heads in range(size):
        rows += [
            (heads, "wait", heads + 1 if heads + 1 < size else "won", 0.5, 0),
            (heads, "wait", 0, 0.5, 0),
            (heads, "gamble", "goal", 0.25, 0),
            (heads, "gamble", "lost", 0.75, 0),
        ]
    mdp = MDP.from_table(rows, 1, terminal=["goal", "lost"])
    result = reach_probability(mdp, "goal", minimize=minimize)
    best = min(prize, 0.25) if minimize else max(prize, 0.25)
    start = list(mdp.states).index(0)
    assert result.lower[start] <= best <= result.upper[start]
    assert result.converged


@pytest.fixture
def labelled(tmp_path):
    (tmp_path / "m.tra").write_text("4 5\n0 1 0.25\n0 2 0.5\n0 3 0.25\n1 2 1\n2 2 1\n")
    (tmp_path / "m.lab").write_text('0="init" 1="goal" 2="mud" 3="none"\n0: 0\n2: 1\n1: 2\n')
    return read_mdp(tmp_path / "m.tra")


def test_a_missing_file_of_labels_is_named(labelled, tmp_path):
    (tmp_path / "m.lab").unlink()
    with pytest.raises(ValueError, match=r"no label or state 'goal'. Labels come from a \.lab"):
        reach_probability(read_mdp(tmp_path / "m.tra"), "goal")


def test_the_forms_of_a_target(labelled):
    for target in ("goal", 2, [2], ["goal", "none"], [False, False, True, False]):
        assert reach_probability(labelled, target).values.tolist() == [0.75, 1, 1, 0]
    assert reach_probability(labelled, "goal", avoid="mud").start_value == 0.5
    assert reach_probability(labelled, "goal", avoid=["goal"]).start_value == 0.75
    assert not reach_probability(labelled, "none").values.any()
    assert reach_probability(labelled, range(4)).values.all()
    with pytest.raises(ValueError, match=r"no label or state 'gaol'. Its labels are \['init'"):
        reach_probability(labelled, "gaol")


def test_labels_and_results_survive_a_file(labelled, tmp_path):
    result = reach_probability(labelled.with_discount(0.5), "goal", steps=1)
    steepest.save(result, tmp_path / "result.steepest")
    for loaded in (steepest.load(tmp_path / "result.steepest"), pickle.loads(pickle.dumps(result))):
        assert loaded.to_table()["value"] == [0.5, 1, 1, 0]
        assert loaded.mdp.labels["mud"].tolist() == [False, True, False, False]
        assert loaded.error_bound == result.error_bound
