"""Files that a release wrote open in every later one.

`python -m tests.core.test_saved_models` writes the files of new classes, and leaves the others.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import steepest
from examples.decisions import machine
from steepest import neural, optimize
from steepest._persistence.classes import _HOMES
from steepest.mdp import MDP, average_reward, backward_induction, simulate, solve
from tests.estimators import ALL, data_for, fitted, name_of, online_learners, output, play

FOLDER = Path(__file__).parent / "saved"


@pytest.mark.parametrize("estimator", ALL, ids=name_of)
def test_a_saved_model_gives_the_output_that_it_gave(estimator):
    model = steepest.load(FOLDER / f"{name_of(estimator)}.steepest")
    case = json.loads((FOLDER / f"{name_of(estimator)}.json").read_text())
    assert type(model) is type(estimator)
    assert model.get_params().keys() == estimator.get_params().keys()
    np.testing.assert_allclose(output(model, case["input"]), case["output"], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("learner", online_learners(), ids=name_of)
def test_a_saved_learner_plays_on_as_it_would_have(learner):
    loaded = steepest.load(FOLDER / f"{name_of(learner)}.steepest")
    play(learner, 20)
    np.testing.assert_allclose(play(loaded, 20), play(learner, 20), atol=1e-12)


def parts():
    """Every class that a file can name has a fixture, or is within one."""
    layers = [
        getattr(neural, name)() for name in ("BatchNorm", "Flatten", "LeakyReLU", "ReLU", "Sigmoid")
    ]
    layers += [neural.Conv2D(2, 3), neural.MaxPool2D(2), neural.AvgPool2D(2), neural.Dropout(0.1)]
    return [*layers, optimize.SGD(), optimize.AdaGrad(), optimize.Ball(), optimize.L1Ball()]


def test_every_class_is_in_some_fixture():
    for part in parts():
        assert repr(steepest.load(FOLDER / f"{name_of(part)}.steepest")) == repr(part)
    contents = b"".join(path.read_bytes() for path in FOLDER.glob("*.steepest"))
    assert [name for name in _HOMES if f'{name}\\"'.encode() not in contents] == []


def decision_results():
    mdp = machine()
    return (
        mdp,
        solve(mdp),
        average_reward(mdp),
        backward_induction(mdp, 2),
        simulate(mdp, solve(mdp), 5, random_state=0),
    )


def test_saved_decision_processes_and_their_results_open():
    for made in decision_results():
        loaded = steepest.load(FOLDER / f"{name_of(made)}.steepest")
        assert type(loaded) is type(made)
        old, new = (solve(each) if isinstance(each, MDP) else each for each in (loaded, made))
        assert vars(old).keys() == vars(new).keys()
        for name in vars(new).keys() & {"values", "policy", "gain", "states", "rewards"}:
            np.testing.assert_allclose(getattr(old, name), getattr(new, name), atol=1e-5)


if __name__ == "__main__":
    learners = online_learners()
    for learner in learners:
        play(learner, 20)
    for result in (*decision_results(), *learners, *parts()):
        if not (path := FOLDER / f"{name_of(result)}.steepest").exists():
            steepest.save(result, path)
    for estimator in ALL:
        if not (path := FOLDER / f"{name_of(estimator)}.steepest").exists():
            model, X = fitted(estimator), data_for(estimator)[0]
            rows = [0, 1] if isinstance(X, MDP) else np.asarray(X[:2]).tolist()
            steepest.save(model, path)
            case = {"input": rows, "output": output(model, rows).tolist()}
            path.with_suffix(".json").write_text(json.dumps(case) + "\n")
