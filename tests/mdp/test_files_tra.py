import gzip

import numpy as np
import pytest

from steepest.mdp import read_mdp, solve

BODY = "0 0 0 0.5\n0 0 1 0.5\n0 1 2 1\n1 0 2 1\n2 0 2 1\n"
PRISM = {
    "tra": "# Transitions (MDP)\n3 4 5\n" + BODY,
    "srew": '# Reward structure "time"\n# State rewards\n3 2\n0 1\n1 2\n',
    "trew": "3 4 2\n0 0 1 1\n0 1 2 6\n",
    "lab": '# Labels\n0="init" 1="deadlock" 2="goal"\n1: 0\n2: 2\n',
}
STORM = {
    "tra": "mdp\n" + BODY.replace("\n", " \r\n"),
    "state.rew": "0 1\n1 2\n",
    "trans.rew": "0 0 1 1\n0 1 2 6\n",
    "lab": "#DECLARATION\ninit goal\n#END\n1 init\n2 goal\n",
}
ROWS = PRISM | {
    "tra": "3 4 5\n0 1/2:0 1/2:1\n0 1:2\n1 1:2\n2 1:2\n",
    "trew": "3 4 2\n0 1:1\n0 6:2\n1\n2\n",
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(files, discount=1, **options):
        for suffix, content in files.items():
            (tmp_path / f"m.{suffix}").write_bytes(content.encode())
        return read_mdp("m.tra", discount, **options)

    return read


@pytest.mark.parametrize("files", [PRISM, STORM, ROWS])
def test_the_least_and_greatest_cost_to_reach_a_label(files, read):
    # Choice 0 of state 0 costs v = 1 + (v + 1 + 2) / 2, so 5. Choice 1 costs 1 + 6.
    mdp = read(files, terminal="goal", minimize=True)
    assert (mdp.start.tolist(), mdp.terminal.tolist()) == ([0, 1, 0], [False, False, True])
    assert solve(mdp).values == pytest.approx([5, 2, 0], abs=1e-6)
    assert solve(read(files, terminal=2)).values == pytest.approx([7, 2, 0], abs=1e-6)


@pytest.mark.parametrize(
    "files",
    [
        {"tra": "2 2\n0 0 0.75 tick\n0 1 0.25\n", "rewt": "2 1\n0 1 8\n", "rews": "2 1\n1 3"},
        {"tra": "dtmc\n0\t0\t.75\n\n0 1 2.5e-1", "rew": "dtmc\n0 1 8\n", "state.rew": "1 3"},
    ],
)
def test_a_chain_whose_last_state_is_stuck(files, read):
    _, _, transitions, rewards = read(files, 0.5).to_pairs()
    assert (transitions.toarray().tolist(), rewards.tolist()) == ([[0.75, 0.25], [0, 1]], [2, 3])


def test_names_of_states_and_actions(read):
    files = {
        "tra": "3 5 5\n- - 1 -\n0 0 1 1 go\n0 1 2 1 go\n0 2 0 1\n1 0 2 1 go\n1 1 0 1 back\n",
        "sta": "(x,on)\n0:(0,false)\n1:(1,false)\n2:(1,true)\n",
    }
    mdp = read(files, 0.5, rewards=[])
    assert list(mdp.states) == ["(0,false)", "(1,false)", "(1,true)"]
    state, action, transitions, _ = mdp.to_pairs()
    moves = zip(state, action, transitions.indices, strict=True)
    assert {(s, mdp.actions[a]): t for s, a, t in moves} == {
        (0, "go#0"): 1,
        (0, "go#1"): 2,
        (0, "#2"): 0,
        (1, "go"): 2,
        (1, "back"): 0,
        (2, "#0"): 2,
    }
    assert mdp.start.tolist() == [0, 1, 0]
    assert read(files, rewards=[], terminal=[0, "(1,true)"]).terminal.tolist() == [1, 0, 1]


def test_reward_files_of_other_names(read):
    files = {"tra": STORM["tra"], "time.state.rew": "1 2", "fuel": "3 4 1\n1 0 2 5"}
    with pytest.warns(UserWarning, match=r"every reward is 0.*'m\.time\.state\.rew'"):
        assert not read(files).to_pairs()[3].any()
    mdp = read(files, rewards=["m.time.state.rew", "m.fuel"])
    assert mdp.to_pairs()[3].tolist() == [0, 0, 7, 0]


@pytest.mark.filterwarnings("error")
def test_only_a_file_with_no_rewards_needs_no_discount(read):
    bare = {"tra": PRISM["tra"]}
    assert read(bare, None).discount == 1
    with pytest.warns(UserWarning, match="every reward is 0"):
        assert read(bare, 0.5).discount == 0.5
    with pytest.warns(UserWarning, match="beside it are 'm.time.srew'"):
        read(bare | {"time.srew": PRISM["srew"]}, None)
    with pytest.raises(ValueError, match=r"holds no discount.* or 1 for reachability"):
        read(PRISM, None)
    assert read(PRISM, None, rewards=[]).discount == 1


def test_a_file_of_several_blocks(read):
    n = 40_000
    lines = [f"{s} 0 {(s + 1) % n} 1 a{s % 3}\n" for s in range(n)]
    mdp = read({"tra": "mdp\n" + "".join(lines)}, 0.5, rewards=[])
    _, action, transitions, _ = mdp.to_pairs()
    assert np.array_equal(transitions.indices, np.roll(np.arange(n), -1))
    assert np.array_equal(action, np.arange(n) % 3)
    with pytest.raises(ValueError, match="line 40002: the probability is 'x'"):
        read({"tra": "mdp\n" + "".join(lines) + "0 1 0 x"})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tra": "# nothing\n"}, "is empty"),
        ({"tra": BODY}, "line 1: .* is not how a .tra file starts"),
        ({"tra": "ctmc\n0 0 1"}, r"line 1: .*\(CTMC\)"),
        ({"tra": "# Transitions (CTMC)\n1 1\n0 0 1"}, r"line 1: .*\(CTMC\)"),
        ({"tra": "2 2\n0 1 1\n1 0 200"}, r"line 3: with a rate above 1.*\(CTMC\)"),
        ({"tra": "ma\n0 !\n* 0 1"}, "Markov automaton"),
        ({"tra": "1 1 1 1\n0 0 0 1 0"}, r"\(POMDP\)"),
        ({"tra": "1 1 1\n0 0 0 [0.9,1]"}, "line 2: .* an interval"),
        ({"tra": "3 4 6\n" + BODY}, "line 1: this promises 6 transitions, but the file has 5"),
        ({"tra": "3 5 5\n" + BODY}, "line 1: this promises 5 choices, but the file has 4"),
        (
            {"tra": "2 2 3\n0 0 1 1\n\n1 0 2 1"},
            "line 4: the next-state is '2', not an integer from 0 to 1",
        ),
        ({"tra": "mdp\n" + BODY + "\n2 1 2"}, "line 8: '2 1 2' is not 'state choice next-state"),
        ({"tra": "mdp\n" + BODY + "2 1 2 0.9"}, "line 7: .*normalize=True"),
        (
            {"tra": "mdp\n" + BODY + "2 0 1 0 go"},
            "line 7: this choice has another action on line 6",
        ),
        ({"tra": "1000000000 4 5\n" + BODY}, "line 1: this makes 1,000,000,000 states"),
        ({"tra": "mdp\n" + BODY + "2 1 999999999 1"}, "line 7: this makes 1,000,000,000 states"),
        ({"trew": "3 4 1\n0 1 1 6"}, "m.trew, line 2: this rewards a transition that"),
        ({"trew": "0 1 2 6\n0 1 2 7"}, "m.trew, line 2: line 1 gives this another reward"),
        ({"trew": "3 4 2\n0 1 2 6"}, "m.trew, line 1: this promises 2 rewards"),
        ({"srew": "4 1\n0 1"}, "m.srew, line 1: this is for 4 states"),
        ({"srew": "0 nan"}, "m.srew, line 1: the reward is 'nan'"),
        ({"state.rew": "0 1"}, "m.srew and m.state.rew both hold rewards"),
        ({"lab": '0="init"\n3: 0'}, "m.lab, line 2: '3' is not a state"),
        ({"lab": '0="init"\n0: 1'}, "m.lab, line 2: the label '1' is not declared"),
        ({"lab": "0 init"}, "m.lab, line 1: the labels must be declared"),
        ({"sta": "(x)\n0:(0)\n1:(1)\n1:(2)"}, "m.sta, line 4: each state needs a line"),
    ],
)
def test_an_unreadable_file_says_why(changes, message, read):
    with pytest.raises(ValueError, match=message):
        read(PRISM | changes)


def test_an_unknown_terminal_lists_the_labels(read):
    with pytest.raises(ValueError, match="its labels are 'init', 'deadlock', 'goal'"):
        read(PRISM, terminal="target")


@pytest.mark.parametrize(
    "files",
    [
        {"tra": "2 3 3\n0 1:0\n0 1:1\n1 1:1\n", "trew": "2 3 0\n0\n0\n1\n"},
        {"tra": "2 2\n0 1:1\n1 1:1\n", "trew": "2 0\n0\n1\n"},
    ],
)
def test_rewards_in_row_form_may_all_be_absent(files, read):
    state, _, _, rewards = read(files | {"srew": "2 1\n0 3\n"}).to_pairs()
    assert rewards.tolist() == np.where(state == 0, 3, 0).tolist()


def test_a_bare_column_of_numbers_is_not_taken_for_no_rewards(read):
    with pytest.raises(ValueError, match=r"m\.trew, line 1"):
        read(PRISM | {"trew": "0\n0\n1\n2\n"})


@pytest.mark.parametrize("files", [PRISM, STORM])
@pytest.mark.parametrize(
    ("own", "others", "case"),
    [
        (".gz", ".gz", str.lower),
        (".gz", "", str.lower),
        ("", ".gz", str.lower),
        ("", "", str.upper),
    ],
)
def test_the_files_beside_are_found_if_packed_or_in_capitals(files, own, others, case, tmp_path):
    for suffix, content in files.items():
        packing = own if suffix == "tra" else others
        data = gzip.compress(content.encode()) if packing else content.encode()
        (tmp_path / case(f"m.{suffix}{packing}")).write_bytes(data)
    mdp = read_mdp(tmp_path / case(f"m.tra{own}"), 1, terminal="goal", minimize=True)
    assert solve(mdp).values == pytest.approx([5, 2, 0], abs=1e-6)
