import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import correlate
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import steepest
from steepest.embedding import WordVectors
from steepest.linear import LogisticRegression
from steepest.neural import (
    SGD,
    Adam,
    BatchNorm,
    Conv1D,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAvgPool,
    GlobalMaxPool,
    Network,
    Parallel,
    ReLU,
    Sigmoid,
    to_onnx,
)
from steepest.neural._ids import check_ids
from steepest.text import TokenVectorizer
from tests.neural.nets import NETS, samples_for, takes_ids

TEXT_NETS = [name for name, (layers, _) in NETS.items() if takes_ids(layers)]


def text_net(n_words=None, **options):
    layers = [Embedding(n_words, 16), Conv1D(16, 3), ReLU(), GlobalMaxPool(), Dense()]
    return Network(layers, loss="cross_entropy", random_state=0, **options)


def scattered(X, width, rng):
    """Return the same texts, with the padding anywhere."""
    wide = np.zeros((len(X), width), X.dtype)
    for row, ids in zip(wide, X, strict=True):
        row[np.sort(rng.choice(width, len(ids), replace=False))] = ids
    return wide


def assert_same_weights(net, other):
    for own, others in zip(net.weights_, other.weights_, strict=True):
        assert_array_equal(own, others)


@pytest.mark.parametrize(
    ("options", "zeros"),
    [
        ({}, (0, 0)),
        ({"padding": "same"}, (1, 2)),
        ({"padding": "same", "stride": 2}, (1, 2)),
        ({"stride": 3, "dilation": 2}, (0, 0)),
    ],
)
def test_convolution_is_cross_correlation(options, zeros, rng, backend):
    layer = Conv1D(2, 4, **options)
    net = Network([layer], random_state=0)
    X = rng.normal(size=(1, 12, 3))
    found = net.forward(X)[0]
    weights, bias = net.weights_
    kernel = np.zeros((3 * layer.dilation + 1, 3, 2))
    kernel[:: layer.dilation] = weights
    for f in range(2):
        whole = correlate(np.pad(X[0], [zeros, (0, 0)]), kernel[..., f], "valid")
        assert_allclose(found[:, f], whole[:: layer.stride, 0] + bias[f])


@pytest.mark.parametrize(("pool", "of_four"), [(GlobalMaxPool, -232), (GlobalAvgPool, -276.5)])
def test_short_and_empty_texts(pool, of_four, backend):
    words = Embedding(4, 1, vectors=[[9], [-1], [-2], [-3]])
    net = Network([words, Conv1D(1, 3), pool()], random_state=0).build(4)
    net.weights_[1:] = [[[[1]], [[10]], [[100]]], [0]]
    X = [[0, 0, 0, 0], [0, 2, 0, 0], [1, 0, 0, 2], [1, 2, 3, 0]]
    assert net.predict(X).ravel().tolist() == [0, -2, -21, -321]
    assert net.predict([[1, 2, 3, 2]]).item() == of_four
    assert net.predict(np.zeros((1, 0), int)).item() == 0


def test_the_pools_take_images_and_the_first_of_equal_peaks(backend):
    X = np.array([1.0, 5, 5, 1]).reshape(1, 2, 2, 1)
    net, averaging = (Network([pool()], random_state=0) for pool in (GlobalMaxPool, GlobalAvgPool))
    assert (net.forward(X).item(), averaging.forward(X).item()) == (5, 3)
    assert net.backward([[1]]).ravel().tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("name", TEXT_NETS)
def test_padding_changes_nothing(name, rng, backend):
    layers, shape = NETS[name]
    X = samples_for(layers, (40, *shape), rng)
    X[20:] = X[:20]  # copies must stay on one side of the split
    y = np.arange(40) % 2 + (np.arange(40) % 20 > 14)
    wide = scattered(X, 23, rng)
    options = {"early_stopping": True, "validation_fraction": 0.3, "alpha": 0.1, "batch_size": 8}
    net = Network(layers, loss="cross_entropy", max_iter=2, random_state=0, **options)
    other = clone(net).fit(wide, y)
    assert net.fit(X, y).loss_curve_ == other.loss_curve_
    assert_same_weights(net, other)
    expected = net.predict_proba(X)
    assert_allclose(net.predict_proba(wide), expected, atol=1e-6)
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(to_onnx(net).SerializeToString())
    assert_allclose(session.run(None, {"X": wide})[1], expected, atol=1e-6)
    for narrow in ([[3], [0]], [[0, 0]]):
        found = session.run(None, {"X": np.array(narrow)})[1]
        assert_allclose(found, other.predict_proba(narrow), atol=1e-6)


def test_a_batch_may_be_all_padding(backend):
    layers = [
        Embedding(3, 4),
        BatchNorm(),
        Dropout(),
        Conv1D(2, 2),
        Dense(2),
        GlobalMaxPool(),
        Dense(),
    ]
    net = Network(layers, batch_size=2, shuffle=False, max_iter=2, random_state=0)
    X = [[0, 0], [0, 0], [1, 2], [0, 1]]
    assert np.isfinite(net.fit(X, [1, 2, 3, 4]).predict(X)).all()


@pytest.mark.parametrize(
    "rule", [Adam(0.1, weight_decay=0.1), SGD(0.1, momentum=0.9, clip_norm=0.01)]
)
def test_a_step_moves_only_the_words_of_its_batch(rule, backend):
    net = text_net(6, optimizer=rule, alpha=0.1).partial_fit([[1, 2, 3]], [0], classes=[0, 1])
    before = net.weights_[0].copy()
    net.partial_fit([[3, 0, 4]], [1])
    assert np.flatnonzero((net.weights_[0] != before).any(axis=1)).tolist() == [3, 4]
    assert not before[0].any()


def test_drawn_vectors_start_small_beside_the_filters_that_read_them():
    def bounds(*layers):
        net = Network([Embedding(500, 16), *layers], random_state=0).build(3)
        return [np.abs(array).max() for array in net.weights_[:3]]

    reader = [Conv1D(34, 3), GlobalMaxPool()]
    assert_allclose(bounds(Dropout(), Parallel([reader, reader])), [0.005, 2, 0], rtol=0.01)
    assert_allclose(bounds(Parallel([reader, GlobalAvgPool()])), [0.05, 0.2, 0], rtol=0.01)


def test_word_order_is_learnt_where_counts_are_at_chance(rng):
    X = rng.integers(3, 30, (3000, 12))
    y = rng.integers(2, size=len(X))
    rows = np.arange(len(X))
    places = rng.integers(11, size=len(X))
    X[rows, places] = 1 + y
    X[rows, places + 1] = 2 - y
    net = text_net(batch_size=32).fit(X[:2000], y[:2000])
    assert net.score(X[2000:], y[2000:]) >= 0.98
    counts = (X[..., None] == np.arange(30)).sum(axis=1)
    bag = LogisticRegression().fit(counts[:2000], y[:2000])
    assert bag.score(counts[2000:], y[2000:]) < 0.55


def test_a_pipeline_takes_its_words_from_the_texts(tmp_path):
    texts = [
        f"{start} number {n}" for n in range(20) for start in ("good is it not", "it is not good")
    ]
    labels = ["praise", "blame"] * 20
    net = text_net(optimizer=Adam(0.02), early_stopping=True, batch_size=8)
    model = make_pipeline(TokenVectorizer(), net).fit(texts, labels)
    assert model.predict(["good is it not, truly", "it is not good"]).tolist() == labels[:2]
    assert net.weights_[0].shape == (len(model[0].vocabulary_) + 1, 16)
    assert net.weights_[0].dtype == np.float32
    steepest.save(net, tmp_path / "model")
    loaded = steepest.load(tmp_path / "model")
    for own in (net, loaded):
        own.set_params(early_stopping=False).partial_fit(model[0].transform(texts[:2]), labels[:2])
    assert_same_weights(net, loaded)
    with pytest.raises(ValueError, match="needs its n_words"):
        text_net().partial_fit([[1, 2]], [0], classes=[0, 1])


@pytest.mark.parametrize("frozen", [False, True])
def test_an_embedding_starts_from_word_vectors(frozen, backend, tmp_path):
    vectors = WordVectors(["b", "unused", "a"], [[1, 2], [3, 4], [5, 6]])
    words = Embedding.from_vectors(vectors, {"a": 1, "new": 2, "b": 3}, frozen=frozen)
    start = [[0, 0], [5, 6], [0, 0], [1, 2]]
    net = Network(
        [words, GlobalAvgPool(), Dense(1)], optimizer=Adam(weight_decay=1), alpha=1, random_state=0
    )
    steepest.save(net, tmp_path / "net")
    for copy in (clone(net), pickle.loads(pickle.dumps(net)), steepest.load(tmp_path / "net")):
        assert copy.build(3).weights_[0].tolist() == start
    assert (net.fit([[1, 2, 3]], [1]).weights_[0].tolist() == start) == frozen
    with pytest.raises(ValueError, match="No word of the vocabulary"):
        Embedding.from_vectors(vectors, {"c": 1})
    with pytest.raises(ValueError, match=r"vocabulary\['a'\] must be"):
        Embedding.from_vectors(vectors, {"a": 0})
    with pytest.raises(ValueError, match=r"vectors has shape \(4, 2\)"):
        Embedding(4, 3, vectors=start)


def test_ids_past_the_reach_of_float32_stay_apart():
    assert check_ids([[2**24 + 1]], None).item() == 2**24 + 1


def test_ids_may_come_in_any_form(rng):
    X = rng.integers(9, size=(10, 5))
    y = np.arange(10) % 2
    net = text_net().fit(X, y)
    forms = (
        X.tolist(),
        np.uint8(X),
        np.float32(X),
        X.astype(">i4"),
        X.astype(object),
        pd.DataFrame(X),
    )
    for form in (*forms, np.asfortranarray(X)):
        assert_same_weights(text_net().fit(form, y), net)
        assert_array_equal(net.predict_proba(form), net.predict_proba(X))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3, 9]], r"X\[1, 1\] is the id 9, .* n_words=9 takes the ids 0 to 8"),
        ([[1, -1], [3, 4]], r"X\[0, 1\] is the id -1, .* negative"),
        ([[1, 2], [2.5, 4]], r"X\[1, 0\] is the id 2.5, .* whole number"),
        ([[1, np.nan], [3, 4]], "the id nan"),
        ([[1, 2**32 + 1], [3, 4]], "the id 4294967297"),
        (["some text", "more"], "TokenVectorizer"),
        (sp.eye_array(2), "X is sparse"),
        ([1, 2], r"X has shape \(2,\)"),
    ],
)
def test_a_bad_id_is_named(X, message):
    net = text_net(9).fit([[1, 2], [3, 4]], [0, 1])
    for call in (net.predict, net.forward, lambda X: net.fit(X, [0, 1])):
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ([Embedding(3, 2), Flatten()], 4, "Use GlobalMaxPool"),
        ([Dense(2), Embedding(3, 2)], 4, "Make it the first layer"),
        ([Conv1D(2, 3)], 4, "Put an Embedding before it"),
        ([Conv1D(2, 3, dilation=2)], (4, 2), r"at least \(5, 2\)"),
        ([Sigmoid(), GlobalAvgPool()], 4, r"needs \(length, channels\)"),
    ],
)
def test_a_layer_in_the_wrong_place_says_what_it_needs(layers, shape, message):
    with pytest.raises(ValueError, match=message):
        Network(layers).build(shape)


def test_a_max_pool_does_not_hide_a_nan(backend):
    net = Network([Embedding(3, 2), Conv1D(2, 1), ReLU(), GlobalMaxPool()], random_state=0).build(3)
    net.weights_[0][2, 0] = np.nan
    assert np.isnan(net.predict([[1, 2, 1]])).all()
