"""Files that a release wrote open in every later one.

`python -m tests.model_files.test_released` writes the files of new classes, in the latest format,
and leaves the others.
"""

import copy
import inspect
import json

import numpy as np
import pytest
from sklearn.base import clone

import steepest
from examples.decisions import machine
from steepest import neural, optimize
from steepest._base.fields import Field, declaration_of
from steepest._base.kinds import NUMBER
from steepest._io.models import FORMAT_VERSION, schema
from steepest.linear import Ridge
from steepest.mdp import MDP, average_reward, backward_induction, reach_probability, simulate, solve
from steepest.reduction import TSNE
from steepest.text import SentenceEncoder
from tests.estimators import ALL, data_for, fitted, name_of, online_learners, output, play
from tests.model_files.files import FOLDERS, nodes, read, reloaded

FILES = [path for folder in FOLDERS.values() for path in sorted(folder.glob("*.steepest"))]
CASES = [path for path in FILES if path.with_suffix(".json").exists()]
ESTIMATORS = {name_of(estimator): estimator for estimator in ALL}
formats = pytest.mark.parametrize("folder", FOLDERS.values(), ids=lambda folder: folder.name)


def short(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("source", CASES, ids=short)
def test_a_saved_model_gives_the_output_that_it_gave(source, path):
    model, estimator = steepest.load(source), ESTIMATORS[source.stem]
    case = json.loads(source.with_suffix(".json").read_text())
    assert type(model) is type(estimator)
    assert model.get_params().keys() == estimator.get_params().keys()
    for each in (model, reloaded(model, path)):
        found = output(each, case["input"])
        np.testing.assert_allclose(found, case["output"], rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("source", FILES, ids=short)
def test_all_that_a_file_holds_becomes_a_parameter_or_a_field(source):
    assert schema.describe("", steepest.load(source), "").notes is None


# Each of these says how much a model has learnt from.
COUNTERS = ("t_", "n_steps_", "n_samples_", "n_batch_iter_", "_n_steps")
RESUMABLE = [
    source
    for source in CASES
    if hasattr(ESTIMATORS[source.stem], "partial_fit")
    and not source.stem.startswith("Dask")
    and "Vectorizer" not in source.stem
]


@pytest.mark.parametrize("source", RESUMABLE, ids=short)
def test_a_saved_model_trains_on_from_where_it_was(source, path):
    model = steepest.load(source)
    upgraded = reloaded(model, path)
    counter = next(name for name in COUNTERS if hasattr(model, name))
    before = getattr(model, counter)
    X, y = data_for(model)
    for each in (model, upgraded):
        each.partial_fit(X, y)
    assert getattr(model, counter) > before
    np.testing.assert_array_equal(output(model, X), output(upgraded, X))


@formats
def test_a_saved_vectoriser_counts_on(folder):
    model = steepest.load(folder / "BM25Vectorizer.steepest")
    texts = data_for(model)[0]
    whole = clone(model).fit([*texts, "one more text"])
    np.testing.assert_allclose(model.partial_fit(["one more text"]).idf_, whole.idf_)


@formats
def test_a_parameter_that_is_added_with_a_default_leaves_old_files_working(folder, monkeypatch):
    released = Ridge.__init__

    def with_novelty(self, *, novelty=7, **parameters):
        released(self, **parameters)
        self.novelty = novelty

    signature = inspect.signature(released)
    novelty = inspect.signature(with_novelty).parameters["novelty"]
    parameters = [*signature.parameters.values(), novelty]
    with_novelty.__signature__ = signature.replace(parameters=parameters)
    monkeypatch.setattr(Ridge, "__init__", with_novelty)
    model = steepest.load(folder / "Ridge.steepest")
    assert (clone(model).get_params()["novelty"], repr(model)) == (7, "Ridge()")


@pytest.fixture
def declare(monkeypatch):
    def declared(cls, fields):
        monkeypatch.setattr(cls, "_saved_fields", fields, raising=False)
        declaration_of.cache_clear()

    yield declared
    declaration_of.cache_clear()


@formats
def test_a_field_that_is_added_with_a_default_leaves_old_files_working(folder, declare):
    declare(Ridge, {"_novelty": Field(NUMBER, default=0.5)})
    assert steepest.load(folder / "Ridge.steepest")._novelty == 0.5


@formats
def test_an_attribute_can_be_renamed_under_old_files(folder, declare):
    source = folder / "TSNE.steepest"
    angle = steepest.load(source)._angle
    fields = dict(TSNE._saved_fields)
    fields["_theta"] = Field(fields.pop("_angle"), name="angle")
    declare(TSNE, fields)
    assert steepest.load(source)._theta == angle


def test_a_file_names_only_public_classes_and_no_private_attribute():
    named = set()
    for source in FOLDERS[FORMAT_VERSION].glob("*.steepest"):
        for node in nodes(json.loads(read(source)[0]["model"])):
            assert [name for name in node if name.startswith("_")] == []
            named.add(node.get("class"))
    modules = {family: getattr(steepest, family) for family in schema.FAMILIES}
    public = [getattr(module, name) for module in modules.values() for name in module.__all__]
    savable = {schema.name_of(each) for each in public if isinstance(each, type)}
    assert named | {None, "neural.Layer"} == savable | {None}  # that one is only a base class


@formats
@pytest.mark.parametrize("learner", online_learners(), ids=name_of)
def test_a_saved_learner_plays_on_as_it_would_have(learner, folder):
    loaded = steepest.load(folder / f"{name_of(learner)}.steepest")
    learner = copy.deepcopy(learner)
    play(learner, 20)
    np.testing.assert_allclose(play(loaded, 20), play(learner, 20), atol=1e-12)


def parts():
    """Every class that a file can name has a fixture, or is within one."""
    layers = [
        getattr(neural, name)() for name in ("BatchNorm", "Flatten", "LeakyReLU", "ReLU", "Sigmoid")
    ]
    layers += [neural.Conv2D(2, 3), neural.MaxPool2D(2), neural.AvgPool2D(2), neural.Dropout(0.1)]
    return [*layers, optimize.SGD(), optimize.AdaGrad(), optimize.Ball(), optimize.L1Ball()]


@formats
def test_saved_layers_and_sets_open(folder):
    for part in parts():
        assert repr(steepest.load(folder / f"{name_of(part)}.steepest")) == repr(part)


ENCODER = SentenceEncoder("Xenova/all-MiniLM-L6-v2")


def test_a_saved_encoder_keeps_its_name():
    assert repr(steepest.load(FOLDERS[2] / "SentenceEncoder.steepest")) == repr(ENCODER)


def decision_results():
    mdp = machine()
    return (
        mdp,
        solve(mdp),
        average_reward(mdp),
        backward_induction(mdp, 2),
        simulate(mdp, solve(mdp), 5, random_state=0),
    )


@formats
def test_saved_decision_processes_and_their_results_open(folder):
    for made in decision_results():
        loaded = steepest.load(folder / f"{name_of(made)}.steepest")
        assert type(loaded) is type(made)
        old, new = (solve(each) if isinstance(each, MDP) else each for each in (loaded, made))
        assert vars(old).keys() == vars(new).keys()
        for name in vars(new).keys() & {"values", "policy", "gain", "states", "rewards"}:
            np.testing.assert_allclose(getattr(old, name), getattr(new, name), atol=1e-5)


def newer_layers():
    """These came after format 1."""
    return [
        neural.Residual([neural.Dense(2), [neural.ReLU()]]),
        neural.Parallel([[neural.Dense(2)], []]),
        neural.Embedding(2, 1, vectors=[[0], [1]], frozen=True),
        neural.Conv1D(2, 3, padding="same"),
        neural.GlobalMaxPool(),
        neural.GlobalAvgPool(),
        neural.LayerNorm(0.01),
        neural.GELU(),
    ]


def test_saved_newer_layers_open():
    for layer in newer_layers():
        assert steepest.load(FOLDERS[2] / f"{name_of(layer)}.steepest") == layer


def reachability():
    mdp = machine()
    return reach_probability(mdp, mdp.states[-1], steps=3)


def test_a_saved_reachability_opens():
    loaded = steepest.load(FOLDERS[2] / "Reachability.steepest")
    np.testing.assert_allclose(loaded.values, reachability().values)


if __name__ == "__main__":
    folder = FOLDERS[FORMAT_VERSION]
    folder.mkdir(exist_ok=True)
    learners = online_learners()
    for learner in learners:
        play(learner, 20)
    layers = *parts(), *newer_layers()
    for result in (*decision_results(), *learners, *layers, ENCODER, reachability()):
        if not (path := folder / f"{name_of(result)}.steepest").exists():
            steepest.save(result, path)
    for estimator in ALL:
        if not (path := folder / f"{name_of(estimator)}.steepest").exists():
            model, X = fitted(estimator), data_for(estimator)[0]
            rows = [0, 1] if isinstance(X, MDP) else np.asarray(X[:2]).tolist()
            steepest.save(model, path)
            case = {"input": rows, "output": output(model, rows).tolist()}
            path.with_suffix(".json").write_text(json.dumps(case) + "\n")
