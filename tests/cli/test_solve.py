import csv
import io
import re
from pathlib import Path

import pytest

import steepest
from steepest._cli import main
from steepest.linear import Ridge
from steepest.mdp import read_mdp

HEADER = "state,action,next_state,probability,reward\n"
MACHINE = "good,run,good,1/2,10\ngood,run,worn,1/2,10\nworn,run,worn,1,2\nworn,fix,good,1,-5\n"
# At a discount of 0.9, good = 10 + 0.45 (good + worn) and worn = 0.9 good - 5.
GOOD = 7.75 / 0.145


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.csv").write_text(HEADER + MACHINE)
    Path("open.csv").write_text(HEADER + "=a,@go,the end,1,3\n=a,stay,=a,1,1\n")


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        assert main(["solve", *arguments]) == status
        printed = capsys.readouterr()
        return list(csv.reader(io.StringIO(printed.out))), printed.err

    return run


def bound(report):
    return float(re.search(r"at most (\S+)\.\n", report)[1])


@pytest.mark.parametrize("tol", [0.1, 1e-6, 1e-11])
def test_the_printed_values_are_within_the_printed_bound(tol, run):
    rows, report = run("m.csv", "--discount=0.9", "--method=value-iteration", f"--tol={tol}")
    assert [row[:2] for row in rows] == [["state", "action"], ["good", "run"], ["worn", "fix"]]
    assert report.startswith("value_iteration, ")
    assert bound(report) <= tol
    values = [float(row[2]) for row in rows[1:]]
    assert values == pytest.approx([GOOD, 0.9 * GOOD - 5], abs=bound(report), rel=0)


def test_labels_stay_text_and_a_terminal_state_has_no_action(run):
    rows, _ = run("open.csv", "--discount", "1", "--terminal", "the end", "--minimize")
    assert [row[:2] for row in rows[1:]] == [["'=a", "'@go"], ["the end", ""]]
    assert (float(rows[1][2]), rows[2][2]) == (pytest.approx(3), "0.0")


def test_a_horizon_needs_no_discount(run):
    rows, _ = run("m.csv", "--horizon", "2")
    assert rows[0] == ["step", "state", "action", "value"]
    assert [(row[2], float(row[3])) for row in rows[1:]] == [
        ("run", 16),
        ("fix", 5),
        ("run", 10),
        ("run", 2),
    ]


def test_the_average_reward(run):
    # The machine is good for two steps in three.
    rows, report = run("m.csv", "--average")
    assert [row[1] for row in rows[1:]] == ["run", "fix"]
    assert float(re.search(r"gain, (\S+)", report)[1]) == pytest.approx(5, abs=1e-6)


@pytest.mark.filterwarnings("default")
def test_stopping_short_prints_the_table_and_fails(run):
    flags = ["--discount=0.9", "--method=value_iteration", "--max-iter=1"]
    rows, report = run("m.csv", *flags, status=3)
    assert "warning" in report
    assert 1e-6 < abs(float(rows[1][2]) - GOOD) <= bound(report)


def test_a_saved_model(run):
    steepest.save(read_mdp("m.csv", 0.5), "saved")
    assert run("saved") == run("m.csv", "--discount=0.5")
    assert float(run("saved", "--discount=0.9")[0][1][2]) == pytest.approx(GOOD)
    assert "--minimize does not go with a saved" in run("saved", "--minimize", status=1)[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("m.csv", "as in --discount 0.95"),
        ("m.csv --discount 95", "--discount must be"),
        ("m.csv --discount 0.9 --method best", "--method must be one of 'auto'"),
        ("m.csv --discount 0.9 --tol 0", "--tol must be"),
        ("m.csv --discount 0.9 --terminal end", "--terminal names 'end'"),
        ("m.csv --discount 0.9 --encoding utf-32", "--encoding cp1252"),
        ("m.csv --discount 0.9 --average", "--discount does not go with --average"),
        ("m.csv --horizon 3 --tol 1", "--tol does not go with --horizon"),
        ("open.csv --discount 0.9", "--terminal 'the end'"),
        ("short.csv --discount 0.9", "with --normalize."),
        ("ridge", "holds a Ridge, not an MDP"),
    ],
)
def test_an_error_is_one_line_and_names_the_flag(command, message, run):
    steepest.save(Ridge(), "ridge")
    Path("short.csv").write_text(HEADER + "a,b,a,0.5,1")
    rows, report = run(*command.split(), status=1)
    assert message in report
    assert (rows, report.count("\n")) == ([], 1)


@pytest.fixture
def robot():
    Path("r.tra").write_text("4 4 5\n0 0 1 1\n0 1 2 0.75\n0 1 3 0.25\n1 0 2 1\n2 0 2 1\n")
    Path("r.lab").write_text('0="init" 1="goal" 2="mud"\n0: 0\n2: 1\n1: 2\n')
    Path("time.srew").write_text("4 2\n0 1\n1 2\n")


@pytest.mark.parametrize(
    ("flags", "action", "measure", "value"),
    [
        ("", "0", "greatest probability", "1.0"),
        ("--minimize", "1", "least probability", "0.75"),
        ("--avoid mud", "1", "greatest probability", "0.75"),
        ("--steps 1 --minimize", "0", "least probability", "0.0"),
        ("--expected --rewards time.srew", "1", "greatest expected reward", "inf"),
        ("--expected --minimize --rewards time.srew", "0", "least expected cost", "3.0"),
    ],
)
def test_reaching_a_label(flags, action, measure, value, robot, run):
    rows, report = run("r.tra", "--reach", "goal", *flags.split())
    assert rows[1] == ["0", action, value]
    assert report.startswith(f"The {measure} from the initial state is {value}\n")
    assert bound(report) < 1e-12


def test_reaching_a_label_or_a_state_of_a_saved_model(robot, run):
    steepest.save(read_mdp("r.tra", 0.5, rewards=[]), "r.steepest")
    assert run("r.steepest", "--reach", "goal", "--minimize")[0][1][2] == "0.75"
    assert run("r.steepest", "--reach", "3")[0][1][2] == "0.25"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--reach gaol", "the labels are 'init', 'goal', 'mud'"),
        ("--steps 0", "--steps does not go with a solve that has no --reach"),
        ("--reach goal --discount 0.9", "--discount does not go with --reach"),
        ("--reach goal --expected --avoid mud", "--avoid does not go with --expected"),
    ],
)
def test_faults_of_reach(flags, message, robot, capsys):
    assert main(["solve", "r.tra", *flags.split()]) != 0
    assert message in capsys.readouterr().err
