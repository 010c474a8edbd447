"""Files that a release wrote open in every later one.

`python -m tests.core.test_saved_models` writes the files of new classes, and leaves the others.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import steepest
from examples.decisions import machine
from steepest.mdp import MDP, average_reward, backward_induction, simulate, solve
from tests.estimators import ALL, data_for, fitted, name_of, output

FOLDER = Path(__file__).parent / "saved"


@pytest.mark.parametrize("estimator", ALL, ids=name_of)
def test_a_saved_model_gives_the_output_that_it_gave(estimator):
    model = steepest.load(FOLDER / f"{name_of(estimator)}.steepest")
    case = json.loads((FOLDER / f"{name_of(estimator)}.json").read_text())
    assert type(model) is type(estimator)
    assert model.get_params().keys() == estimator.get_params().keys()
    np.testing.assert_allclose(output(model, case["input"]), case["output"], rtol=1e-5, atol=1e-7)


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
    for result in decision_results():
        if not (path := FOLDER / f"{name_of(result)}.steepest").exists():
            steepest.save(result, path)
    for estimator in ALL:
        if not (path := FOLDER / f"{name_of(estimator)}.steepest").exists():
            model, X = fitted(estimator), data_for(estimator)[0]
            rows = [0, 1] if isinstance(X, MDP) else np.asarray(X[:2]).tolist()
            steepest.save(model, path)
            case = {"input": rows, "output": output(model, rows).tolist()}
            path.with_suffix(".json").write_text(json.dumps(case) + "\n")
