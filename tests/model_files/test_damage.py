"""A file that is not whole is refused as it loads, with the cause."""

import gzip
import json
import os
import pickle

import numpy as np
import pytest
import safetensors.numpy

import steepest
from steepest.linear import Ridge
from tests.estimators import fitted
from tests.model_files.files import FOLDERS, edit_structure, nodes, read, write

FILES = sorted(FOLDERS[2].glob("*.steepest"))
# Nothing else in a model depends on the lengths of these.
FREE_LENGTHS = {
    "cv_losses",
    "Cs_",
    "assignments_",
    "emissionprob_",
    "experience",
    "h_samples_",
    "labels_",
    "knots",
    "largest_rewards",
    "mse_path_",
    "n_iter_",
    "paths_",
    "singular_",
    "x_",
}
# These can pass for another sound model: one with fewer components, or with tied covariances.
OTHER_MODELS = {
    ("GaussianHMM", "covariances"),
    ("SpectralEmbedding", "embedding_"),
    ("TSNE", "embedding_"),
}


def test_a_pipe_is_refused(path):
    os.mkfifo(path)
    with pytest.raises(ValueError, match="pipe"):
        steepest.load(path)


def test_a_file_cut_anywhere_says_so(path):
    steepest.save(fitted(Ridge()), path)
    content = path.read_bytes()
    for size in [*range(12), *range(12, len(content), 37), len(content) - 1]:
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="cut short"):
            steepest.load(path)


def test_a_changed_weight_is_noticed(path):
    steepest.save(fitted(Ridge()), path)
    path.write_bytes(path.read_bytes()[:-1] + b"\x07")
    with pytest.raises(ValueError, match="damaged"):
        steepest.load(path)


@pytest.mark.parametrize(
    "content",
    [b"text,score\n", pickle.dumps(Ridge()), safetensors.numpy.save({"w": np.ones(2)})],
    ids=["csv", "pickle", "tensors"],
)
def test_a_foreign_file_says_so(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not a steepest model"):
        steepest.load(path)


def model_named(name):
    return json.dumps({"model": {"class": name, "parameters": {}, "fields": None}})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": "3"}, "newer format"),
        ({"model": model_named("os.system")}, "the class 'os.system', which steepest"),
        ({"model": model_named("mdp.solve")}, "the class 'mdp.solve', which steepest"),
        ({"model": model_named("neural.State")}, "the class 'neural.State', which steepest"),
        ({"model": "[" * 100_000}, "damaged"),
        ({"model": "{}"}, "damaged"),
    ],
)
def test_bad_metadata_says_what_is_wrong(changes, message, path):
    steepest.save(Ridge(), path)
    metadata, tensors = read(path)
    write(path, metadata | changes, tensors)
    with pytest.raises(ValueError, match=message):
        steepest.load(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_false_size_in_the_header_takes_no_memory(pack, path):
    tensor = {"dtype": "U8", "shape": [2**50], "data_offsets": [0, 2**50]}
    metadata = {"format": "steepest", "format_version": "2"}
    header = json.dumps({"__metadata__": metadata, "0": tensor}).encode()
    path.write_bytes(pack(len(header).to_bytes(8, "little") + header))
    with pytest.raises(ValueError, match="cut short"):
        steepest.load(path)


def fields_in(tree):
    """Yield each field as the record that holds it, and its name."""
    for node in nodes(tree):
        for name in list(node.get("fields") or ()):
            yield node["fields"], name


@pytest.mark.parametrize("source", FILES, ids=lambda source: source.stem)
def test_a_missing_field_is_named(source, path):
    metadata, tensors = read(source)
    tree = json.loads(metadata["model"])
    for record, name in list(fields_in(tree))[:60]:
        if name in ("label_names", "label_states", "signs"):  # earlier files lack these
            continue
        value = record.pop(name)
        write(path, metadata | {"model": json.dumps(tree)}, tensors)
        with pytest.raises(ValueError, match=f"damaged: .*{name} is missing"):
            steepest.load(path)
        record[name] = value


@pytest.mark.parametrize("source", FILES, ids=lambda source: source.stem)
def test_an_array_with_a_side_too_short_is_refused(source, path):
    metadata, tensors = read(source)
    tree = json.loads(metadata["model"])
    accepted = set()
    for record, name in list(fields_in(tree))[:60]:
        match value := record[name]:
            case {"array": ["tensor", [*shape], tensor]}:
                array = tensors[tensor].reshape(shape)
            case _:
                continue
        for axis in np.flatnonzero(np.array(shape) > 1):
            short = np.delete(array, 0, axis)
            record[name] = {"array": ["tensor", list(short.shape), "short"]}
            write(path, metadata | {"model": json.dumps(tree)}, tensors | {"short": short.ravel()})
            try:
                steepest.load(path)
            except ValueError:
                continue
            if (source.stem, name) not in OTHER_MODELS:
                accepted.add(name)
        record[name] = value
    assert accepted <= FREE_LENGTHS


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "coef_ must be an array of numbers, not None"),
        (["a"] * 5, "coef_ must be an array of numbers"),
        ([1, 2], "coef_ has 2 features, where the model has 5"),
        ({"unset": None}, "coef_ is missing"),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_a_field_of_the_wrong_kind_is_named(version, value, message, path):
    def change(tree):
        record = tree["object"][1] if version == 1 else tree["model"]["fields"]
        record["coef_"] = value

    edit_structure(FOLDERS[version] / "Ridge.steepest", path, change)
    with pytest.raises(ValueError, match=message):
        steepest.load(path)


@pytest.mark.parametrize("section", ["parameters", "fields"])
def test_a_name_from_a_later_release_asks_for_that_release(section, path):
    source = FOLDERS[2] / "Ridge.steepest"
    edit_structure(source, path, lambda tree: tree["model"][section].update(novelty=1))
    with pytest.raises(ValueError, match=r"novelty.*newer release"):
        steepest.load(path)
