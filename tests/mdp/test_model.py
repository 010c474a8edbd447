import itertools
import pickle

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import steepest
from examples import decisions
from steepest.mdp import MDP, evaluate, simulate, solve
from tests.mdp.models import FOREST, random_transitions

P, R = FOREST
VALUES = [26.244, 29.484, 33.484]
FIELDS = ["state", "action", "next_state", "probability", "reward"]
ROWS = [(s, a, t, P[a, s, t], R[s, a]) for a, s, t in np.argwhere(P).tolist()]
PER_TRANSITION = R.T[..., None] + np.array([[[9, -1, -1]], [[0, 7, 7]]])
STATES, ACTIONS = [2, 0, 1, 1, 0, 2], [1, 0, 1, 0, 1, 0]
# No pair uses the second row, so it is not read.
SHARED = np.array([P[0, 0], [np.nan] * 3, P[0, 1], P[1, 0]])
SHARED_ROWS = np.array([[0, 3], [2, 3], [2, 3]])


def awkward(matrix):
    """Unsorted, repeated, 64-bit and read-only."""
    data, indices = np.tile(matrix[:, ::-1] / 2, 2).ravel(), np.tile([2, 1, 0], 6)
    built = sp.csr_array((data, indices, np.arange(4) * 6))
    built.data.flags.writeable = built.indices.flags.writeable = False
    return built


FORMS = {
    "lists": lambda: MDP(P.tolist(), R.tolist(), 0.9),
    "fortran": lambda: MDP(np.asfortranarray(P), np.asfortranarray(R, int), 0.9),
    "float32": lambda: MDP(np.float32(P), np.float32(R), 0.9),
    "csr": lambda: MDP(list(map(sp.csr_matrix, P)), sp.csr_array(R), 0.9),
    "mixed": lambda: MDP((sp.csc_array(P[0]), P[1].astype(bool)), pd.DataFrame(R), 0.9),
    "coo": lambda: MDP(sp.coo_array(P), sp.coo_array(PER_TRANSITION), 0.9),
    "awkward": lambda: MDP(list(map(awkward, P)), list(map(awkward, PER_TRANSITION)), 0.9),
    "by transition": lambda: MDP(P, np.where(P > 0, PER_TRANSITION, np.nan), 0.9),
    "counts": lambda: MDP(P * 70, R, 0.9, normalize=True),
    "pairs": lambda: MDP.from_pairs(STATES, ACTIONS, P[ACTIONS, STATES], R[STATES, ACTIONS], 0.9),
    "sparse pairs": lambda: MDP.from_pairs(
        STATES,
        ACTIONS,
        sp.lil_array(P[ACTIONS, STATES]),
        sp.csr_array(PER_TRANSITION[ACTIONS, STATES]),
        0.9,
    ),
    "product": lambda: MDP(SHARED, R, 0.9, rows=SHARED_ROWS),
    "product in pairs": lambda: MDP.from_pairs(
        STATES,
        ACTIONS,
        sp.csc_array(SHARED),
        R[STATES, ACTIONS],
        0.9,
        rows=SHARED_ROWS[STATES, ACTIONS] * 1.0,
    ),
    "rows": lambda: MDP.from_table(iter(ROWS[::-1]), 0.9),
    "array of rows": lambda: MDP.from_table(np.array(ROWS), 0.9),
    "split rows": lambda: MDP.from_table(
        [(*r[:3], r[3] / 2, r[4] + d) for r in ROWS for d in (1, -1)], 0.9
    ),
    "dicts": lambda: MDP.from_table([dict(zip(FIELDS, row, strict=True)) for row in ROWS], 0.9),
    "pandas": lambda: MDP.from_table(pd.DataFrame(ROWS, columns=FIELDS)[FIELDS[::-1]], 0.9),
    "polars": lambda: MDP.from_table(pl.DataFrame(ROWS, orient="row"), 0.9),
    "function": lambda: MDP.from_function(
        0, [0, 1], lambda s, a: [r[2:] for r in ROWS if r[:2] == (s, a)], 0.9
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(form, backend):
    if form == "coo":
        pytest.importorskip("scipy", "1.15", "an older SciPy has no sparse arrays of three axes")
    states, actions, transitions, rewards = FORMS[form]().to_pairs()
    assert_array_equal([states, actions], [[0, 0, 1, 1, 2, 2], [0, 1] * 3])
    assert_allclose(transitions.toarray(), P[actions, states], rtol=1e-7)
    assert_allclose(rewards, R.ravel(), atol=1e-14)


def test_the_model_and_the_users_arrays_are_apart():
    matrices, rewards = list(map(sp.csr_array, P)), R.copy()
    mdp = MDP(matrices, rewards, 0.9, minimize=True)
    before = solve(mdp).values
    assert_array_equal(rewards, R)
    matrices[0].indices[:], rewards[:] = 10**9, 7
    for part in (*mdp.to_pairs()[:2], mdp.to_pairs()[2].indices, mdp.to_pairs()[3], mdp.terminal):
        part[:] = 10**9
    assert_array_equal(solve(mdp).values, before)


def test_action_sets_differ_by_state():
    allowed, gapped = np.array([[1, 1], [0, 1], [1, 1]], bool), P.copy()
    gapped[0, 1] = 0
    for sign, mdp in (
        (1, MDP(gapped, R, 0.9, allowed=allowed)),
        (1, MDP(gapped, np.where(allowed, R, -np.inf), 0.9)),
        (-1, MDP(gapped, np.where(allowed, -R, np.inf), 0.9, minimize=True)),
        (1, MDP.from_table([row for row in ROWS if row[:2] != (1, 0)], 0.9)),
    ):
        found = solve(mdp)
        assert_array_equal(found.policy, [0, 1, 0])
        assert_allclose(sign * found.values[0], 0.81 / (1 - 0.09 - 0.729))
        assert sign * found.action_values()[1, 0] == -np.inf


@pytest.mark.parametrize("discount", [0.9, 1])
@pytest.mark.parametrize("method", ["auto", "gauss_seidel", "policy_iteration", "linear_program"])
def test_shared_rows_change_no_answer(method, discount, rng):
    shared, rows = rng.dirichlet(np.ones(30), 9), rng.integers(9, size=(30, 20))
    costs = np.where(rng.random((30, 20)) < 0.3, np.inf, rng.random((30, 20)))
    spelt = shared[rows.T]
    by_transition = np.broadcast_to(costs.T[..., None], spelt.shape)
    options = {"terminal": [4], "minimize": True}
    apart = MDP(spelt, by_transition, discount, allowed=costs < np.inf, **options)
    expected = solve(apart, method)
    mixed = np.isfinite(costs) / np.isfinite(costs).sum(axis=1, keepdims=True)
    given = MDP(shared, costs, discount, rows=np.where(costs < np.inf, rows, -1), **options)
    for mdp in (given, MDP(spelt, costs, discount, **options)):
        assert (mdp._model.n_rows, repr(mdp)) == (9, repr(apart))
        found = solve(mdp, method)
        assert_allclose(found.values, expected.values, atol=2e-6)
        assert_array_equal(found.policy, expected.policy)
        assert_allclose(evaluate(mdp, mixed), evaluate(apart, mixed), atol=2e-6)
        one, other = (simulate(m, mixed, n_episodes=5, random_state=0) for m in (mdp, apart))
        assert_array_equal([one.actions, one.rewards], [other.actions, other.rewards])


def test_labels_of_any_kind():
    states, actions = [("young", 0), None, 2.5], ["wait", frozenset("cut")]
    rows = [(states[s], actions[a], states[t], p, r) for s, a, t, p, r in ROWS]
    for mdp in (
        MDP.from_table(rows, 0.9),
        MDP(P, R, 0.9, state_labels=states, action_labels=actions),
    ):
        found = solve(mdp)
        assert found.to_table() == {
            "state": states,
            "action": ["wait"] * 3,
            "value": pytest.approx(VALUES),
        }
        assert (found.action_of(None), found.value_of(2.5)) == ("wait", pytest.approx(VALUES[2]))
        with pytest.raises(ValueError, match="no state 'old'"):
            found.value_of("old")


def test_a_model_may_have_only_terminal_states():
    for mdp in (
        MDP(P, R, 0.9, terminal=[True] * 3),
        MDP.from_function("a", [], lambda s, a: [], 1),
    ):
        assert not solve(mdp).values.any()
        assert simulate(mdp, solve(mdp), random_state=0).lengths == [0]


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def corrupt(name, place, value):
    matrix = sp.csr_array(P[0])
    setattr(matrix, name, changed(getattr(matrix, name).astype(np.int64), place, value))
    return [matrix, P[1]]


def endless(state, action):
    return ((0, 1e-9, 0) for _ in itertools.count())


PAIRS = P[ACTIONS, STATES], R[STATES, ACTIONS], 0.9
FAULTS = [
    (
        lambda: MDP(changed(P, (1, 2, 0), 0.9), R, 0.9),
        r"state 2, action 1 sum to 0\.9.*normalize=True",
    ),
    (lambda: MDP(changed(P, (1, 2), 0), R, 0.9, normalize=True), "state 2, action 1 sum to 0"),
    (lambda: MDP(changed(P, (0, 1), [2, -1, 0]), R, 0.9), "state 1, action 0 is -1"),
    (lambda: MDP(changed(P, (0, 1, 1), np.nan), R, 0.9), "state 1, action 0 is nan"),
    (
        lambda: MDP(changed(P, (0, 1, 1), np.inf), R, 0.9, normalize=True),
        "state 1, action 0 is inf",
    ),
    (
        lambda: MDP(P, changed(R, (2, 0), np.nan), 0.9, state_labels=list("abc")),
        "rewards: state 'c', action 0",
    ),
    (lambda: MDP(P, changed(R, (2, 0), np.inf), 0.9), "rewards: state 2, action 0"),
    (
        lambda: MDP(P, changed(PER_TRANSITION * 1.0, (1, 2, 0), 1e200), 0.9),
        "rewards: state 2, action 1",
    ),
    (lambda: MDP(P, changed(R, 1, -np.inf), 0.9), "state 1 has no action"),
    (lambda: MDP(corrupt("indices", 2, 3), R, 0.9), "state 1, action 0 .* out of range"),
    (lambda: MDP(corrupt("indices", 2, 2**32), R, 0.9), "state 1, action 0 .* out of range"),
    (lambda: MDP(corrupt("indices", 0, -1), R, 0.9), "state 0, action 0 .* out of range"),
    (lambda: MDP(corrupt("indptr", 1, 5), R, 0.9), "indptr"),
    (lambda: MDP(P.transpose(1, 0, 2), R, 0.9), r"transitions must be .*\(3, 2, 3\)"),
    (lambda: MDP(sp.csr_array(P[0]), R, 0.9), "transitions must be"),
    (lambda: MDP([sp.eye_array(2), sp.eye_array(3)], R, 0.9), "transitions must be"),
    (lambda: MDP([], R, 0.9), "transitions must be"),
    (lambda: MDP(P * 1j, R, 0.9), "transitions must be"),
    (lambda: MDP(P, R.T, 0.9), r"rewards must be \(3,\), \(3, 2\) or \(2, 3, 3\)"),
    (lambda: MDP(P, None, 0.9), "rewards must be"),
    (lambda: MDP(P, R, 1.01), "discount"),
    (lambda: MDP(P, R, np.nan), "discount"),
    (lambda: MDP(P, R, 0.9).with_discount(-1), "discount"),
    (lambda: MDP(P, R, 0.9, allowed=[1, 1]), "allowed"),
    (lambda: MDP(P, R, 0.9, terminal=[3]), "terminal: the model has no state 3"),
    (lambda: MDP(P, R, 0.9, terminal=[True]), "terminal needs 3 flags"),
    (lambda: MDP(P, R, 0.9, start=[0.5, 0, 0]), "start must be"),
    (lambda: MDP(P, R, 0.9, start="a"), "start: the model has no state 'a'"),
    (lambda: MDP(P, R, 0.9, minimize="yes"), "minimize"),
    (lambda: MDP(P, R, 0.9, state_labels=["a", "b", "a"]), "state_labels has 'a' twice"),
    (lambda: MDP(P, R, 0.9, state_labels=[[0], [1], [2]]), "state_labels must be hashable"),
    (lambda: MDP(P, R, 0.9, action_labels=["a"]), "action_labels has 1 labels for 2"),
    (
        lambda: MDP.from_pairs(STATES, [1, 0, 1, 1, 1, 0], *PAIRS),
        "state 1, action 1 is repeated, in rows 2 and 3",
    ),
    (lambda: MDP.from_pairs([0, 0, 0, 2, 2, 2], [0, 1, 2] * 2, *PAIRS), "state 1 has no action"),
    (lambda: MDP.from_pairs([3, *STATES[1:]], ACTIONS, *PAIRS), r"states\[0\]"),
    (lambda: MDP.from_pairs(STATES, [0.5, *ACTIONS[1:]], *PAIRS), r"actions\[0\]"),
    (lambda: MDP.from_pairs(STATES[1:], ACTIONS, *PAIRS), "shape of states"),
    (lambda: MDP.from_pairs([0], [0], sp.csr_array((1, 2**30)), [0], 0.9), "no action"),
    (lambda: MDP(SHARED, R, 0.9, rows=[0, 4]), "rows: the row of state 0, action 1 is out of"),
    (lambda: MDP(SHARED, R, 0.9, rows=[[0], [2**32], [0]]), "row of state 1, action 0"),
    (lambda: MDP(SHARED, R, 0.9, rows=[0.5, 0]), "row of state 0, action 0"),
    (lambda: MDP(SHARED, R, 0.9, rows=[[0], [0], [1]]), "state 2, action 0 is nan"),
    (lambda: MDP(SHARED, R, 0.9, rows=[0, 0, 0]), "shape of rows"),
    (lambda: MDP(SHARED, R[:, 0], 0.9, rows=0), r"rewards must be \(3, actions\)"),
    (lambda: MDP(P, R, 0.9, rows=0), r"transitions must be \(rows, states\)"),
    (lambda: MDP.from_pairs(STATES, ACTIONS, *PAIRS, rows=[0] * 5), "shape of states"),
    (lambda: MDP.from_pairs(STATES, ACTIONS, *PAIRS, rows=[-1] * 6), "row of state 0, action 0"),
    (lambda: MDP.from_table([("a", "go", "b", 1, 0)], 0.9), "state 'b' has no action.*terminal"),
    (lambda: MDP.from_table([*ROWS, ROWS[-1]], 0.9), "state 2, action 1 sum to 2"),
    (lambda: MDP.from_table([*ROWS, (0, 0, 0, 1)], 0.9), r"rows\[9\]"),
    (lambda: MDP.from_table([(0, 0, 0, "1", 0)], 0.9), r"probability in rows\[0\]"),
    (lambda: MDP.from_table([(0, 0, np.nan, 1, 0)], 0.9), r"next_state in rows\[0\]"),
    (lambda: MDP.from_table([([0], 0, 0, 1, 0)], 0.9), r"state in rows\[0\]"),
    (
        lambda: MDP.from_table(pd.DataFrame(ROWS, columns=[*FIELDS[:3], "reward", "p"]), 0.9),
        "columns",
    ),
    (lambda: MDP.from_table([], 0.9), "empty"),
    (lambda: MDP.from_table("a.csv", 0.9), "read_mdp"),
    (
        lambda: MDP.from_function(0, [0], lambda s, a: [(s + 1, 1, 0)], 0.9, max_states=99),
        "max_states=99",
    ),
    (lambda: MDP.from_function(0, [0], endless, 0.9, max_transitions=99), "max_transitions=99"),
    (lambda: MDP.from_function(0, [0], lambda s, a: [], 0.9), "state 0, action 0 has none"),
    (
        lambda: MDP.from_function(0, [0], lambda s, a: (0, 1, 0), 0.9),
        "outcome of state 0, action 0",
    ),
    (lambda: MDP.from_function(0, [0], lambda s, a: None, 0.9), "outcomes returns"),
    (lambda: MDP.from_function(0, [0, 0], lambda s, a: [(0, 1, 0)], 0.9), "twice"),
    (
        lambda: MDP.from_function(0, ["a"], lambda s, a: [(0, 1, None)], 0.9),
        "reward of state 0, action 'a'",
    ),
    (lambda: MDP.from_gymnasium(gymnasium.make("CartPole-v1"), 0.9), "table P"),
]


@pytest.mark.parametrize(("build", "message"), FAULTS, ids=[message for _, message in FAULTS])
@pytest.mark.parametrize("backend", ["native", "numpy"], indirect=True)
def test_a_fault_is_named(build, message, backend):
    with pytest.raises(ValueError, match=message):
        build()


def registered(name):
    return gymnasium.make(
        max(known for known in gymnasium.registry if known.startswith(f"{name}-v"))
    )


@pytest.mark.parametrize("name", ["FrozenLake", "FrozenLake8x8", "Taxi", "CliffWalking"])
def test_an_environments_values_satisfy_its_own_table(name):
    env = registered(name)
    found = solve(MDP.from_gymnasium(env, 0.95), tol=1e-10)
    assert found.values.shape == found.policy.shape == (env.observation_space.n,)
    for state, choices in env.unwrapped.P.items():
        q = [
            sum(p * (r + 0.95 * found.values[t] * (not ended)) for p, t, r, ended in choices[a])
            for a in range(env.action_space.n)
        ]
        assert max(q) == pytest.approx(found.values[state], abs=1e-9)
        assert max(q) == pytest.approx(q[found.policy[state]], abs=1e-9)


def test_a_taxi_earns_in_gymnasium_what_the_values_say():
    env = registered("Taxi")
    found = solve(MDP.from_gymnasium(env, 1))
    for seed in range(20):
        state, ended = env.reset(seed=seed)[0], False
        owed = found.values[state]
        while not ended:
            state, reward, ended, cut, _ = env.step(found.policy[state])
            owed -= reward
            assert not cut
        assert abs(owed) < 1e-6


def test_the_examples_run(capsys):
    decisions.main()
    shown = capsys.readouterr().out
    assert f"goal is {14 / 17:.4f}" in shown
    assert "a ride earns 7.93" in shown


def test_models_and_results_come_back_whole(tmp_path, rng):
    labelled = {
        "state_labels": [(i, "x") for i in range(90)],
        "terminal": [(3, "x")],
        "start": (5, "x"),
    }
    for mdp in (
        MDP(
            random_transitions(rng, 2, 90), rng.random((2, 90, 90)), 0.9, minimize=True, **labelled
        ),
        MDP(SHARED, R, 0.9, rows=SHARED_ROWS),
        MDP(P * 3.3, R, 0.9, normalize=True),
        MDP.from_gymnasium(registered("Taxi"), 1),
    ):
        found = solve(mdp)
        steepest.save(found, tmp_path / "file")
        for copy in (steepest.load(tmp_path / "file"), pickle.loads(pickle.dumps(found))):
            assert repr(copy) == repr(found)
            assert copy.mdp._model.n_rows == mdp._model.n_rows
            assert solve(copy.mdp).to_table() == copy.to_table() == found.to_table()
            runs = (
                simulate(each.mdp, each, n_episodes=9, random_state=0) for each in (copy, found)
            )
            assert_array_equal(*(run.rewards for run in runs))


@pytest.mark.parametrize(
    "name", ["first_pair", "first_entry", "successors", "pair_actions", "rows"]
)
@pytest.mark.parametrize("place", [0, 1, -1])
@pytest.mark.parametrize("value", [-1, 99])
def test_a_saved_index_is_not_trusted(name, place, value):
    state = MDP(SHARED, R, 0.9, rows=SHARED_ROWS)._to_fields()
    with pytest.raises(ValueError, match=r"do not fit|out of range"):
        MDP._from_fields(state | {name: changed(state[name], place, value)})
