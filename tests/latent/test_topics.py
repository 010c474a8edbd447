import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from sklearn import decomposition
from sklearn.metrics import adjusted_rand_score

import steepest
from steepest import plot
from steepest.latent import GradeOfMembership, HierarchicalLDA, LatentDirichletAllocation
from steepest.latent._corpus import halves
from tests.latent.planted import assert_never_falls, matching

# The rows and columns of a 4 x 4 grid of words, as in Griffiths and Steyvers (2004).
BARS = np.vstack([np.repeat(np.eye(4), 4, axis=1), np.tile(np.eye(4), 4)]) / 4


def corpus(topics, n, length=60, alpha=0.2):
    rng = np.random.default_rng(0)
    mixtures = rng.dirichlet(np.full(len(topics), alpha), n)
    return sp.csr_array(rng.multinomial(length, mixtures @ topics)), mixtures


def topics_of(model):
    return model.components_ / model.components_.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "moments"},
        {"learning_method": "batch", "max_iter": 30},
        {"learning_method": "online", "init": "moments", "max_iter": 3},
    ],
)
def test_planted_topics_come_back(options):
    topics = BARS[:7]
    X, mixtures = corpus(topics, 800)
    with steepest.config_context(n_threads=3):
        model = LatentDirichletAllocation(7, doc_topic_prior=0.2, random_state=0, **options).fit(X)
    order = matching(topics, topics_of(model))
    assert_allclose(topics_of(model)[order], topics, atol=0.04)
    assert np.abs(model.transform(X)[:, order] - mixtures).mean() < 0.04
    assert model.perplexity(X) < 11
    if model.learning_method_ == "batch":
        assert_never_falls(model.history_)


def test_the_batch_bound_never_falls_even_with_rough_inference(rng):
    X = rng.poisson(0.3, (80, 50)) * rng.random(50)
    model = LatentDirichletAllocation(6, max_iter=60, max_doc_update_iter=2, random_state=0).fit(X)
    assert model.learning_method_ == "batch"
    assert_never_falls(model.history_)


@pytest.mark.parametrize("method", ["batch", "online"])
def test_variational_steps_agree_with_scikit_learn(method):
    X, _ = corpus(BARS[:3] + 0.01 - 0.16 * BARS[:3], 70)
    options = {
        "learning_method": method,
        "batch_size": 30,
        "max_iter": 3,
        "doc_topic_prior": 1.0,
        "random_state": 0,
    }
    options |= {"mean_change_tol": 1e-9, "max_doc_update_iter": 5000}
    model, peer = (
        kind(3, **options).fit(X)
        for kind in (LatentDirichletAllocation, decomposition.LatentDirichletAllocation)
    )
    assert model.bound_ == pytest.approx(peer.bound_, rel=1e-6)
    for _ in range(2):
        assert_allclose(model.components_, peer.components_, rtol=1e-5)
        assert_allclose(model.transform(X), peer.transform(X), atol=1e-6)
        assert_allclose(model.exp_dirichlet_component_, peer.exp_dirichlet_component_, rtol=1e-4)
        model.partial_fit(X[:40]), peer.partial_fit(X[:40])
    assert_allclose(model.partial_fit(X[:1]).components_, peer.partial_fit(X[:1]).components_, 1e-5)
    doubled = peer.score(sp.vstack([X, X]))
    assert model.score(X) == pytest.approx(doubled - peer.score(X), rel=1e-6)


def test_the_score_is_just_below_the_exact_chance():
    model = LatentDirichletAllocation(2, doc_topic_prior=1, random_state=0).fit(
        corpus(BARS[:2], 50)[0]
    )
    a, b = topics_of(model)
    counts = np.arange(16) % 3 * (np.arange(16) < 8)
    exact = np.log(
        quad(lambda share: ((share * a + (1 - share) * b) ** counts).prod(), 0, 1, epsabs=0)[0]
    )
    assert exact - 0.1 < model.score([counts]) <= exact


def test_perplexity_is_for_each_held_out_word():
    X, _ = corpus(BARS, 100, length=31)
    model = LatentDirichletAllocation(4, max_iter=20, random_state=0).fit(X)
    assert model.perplexity(sp.vstack([X, X])) == pytest.approx(model.perplexity(X), rel=1e-12)
    seen, held = halves(X.astype(float))
    assert (set(seen.sum(axis=1)), set(held.sum(axis=1)), abs(seen + held - X).max()) == (
        {16},
        {15},
        0,
    )
    model.components_[:] = 1
    assert model.perplexity(X) == pytest.approx(16)


def test_words_coherence_samples_and_a_plot():
    X, names = [[3, 2, 0, 0]] * 3 + [[0, 0, 2, 3], [0, 0, 0, 3]], ["$\\oops$", "b", "c", "d"]
    model = LatentDirichletAllocation(2, random_state=0).fit(np.multiply(X, 9))
    assert sorted(model.top_words(names, 2)) == [["$\\oops$", "b"], ["d", "c"]]
    assert sorted(model.coherence(X, 2)) == pytest.approx([np.log(5 / 2) / np.log(5), 1])
    assert sorted(model.coherence(X, 2, "umass")) == pytest.approx([0, np.log(4 / 3)])
    counts, mixtures = model.sample(3, length=50_000)
    assert_allclose(counts.toarray() / 50_000, mixtures @ topics_of(model), atol=0.01)
    ax = plot.topics(model, names, 1)
    ax.figure.canvas.draw()
    assert ax.get_yticklabels()[1].get_text().startswith(names[0])
    with pytest.raises(ValueError, match="whole counts"):
        LatentDirichletAllocation(learning_method="gibbs").fit([[0.5, 1]])
    with pytest.raises(ValueError, match="no words"):
        HierarchicalLDA().fit([[0, 0]])


@pytest.mark.parametrize("method", ["auto", "gibbs", "online"])
def test_documents_without_words_leave_the_topics_even(method):
    model = LatentDirichletAllocation(2, learning_method=method, learning_decay=0, random_state=0)
    assert_allclose(model.fit([[0, 0, 0]]).components_, 0.5)
    assert_allclose(model.transform([[0, 0, 0]]), 0.5)
    assert model.bound_ == 1


@pytest.mark.parametrize("method", ["gibbs", "batch"])
def test_a_short_document_is_inferred_alone_as_in_a_batch(method):
    X, _ = corpus(BARS, 50, length=6)
    model = LatentDirichletAllocation(3, learning_method=method, random_state=0).fit(X)
    assert_allclose(model.transform(X[:1].toarray()), model.transform(X)[:1])
    assert model.score(X[:1]) == pytest.approx(model.score(X) - model.score(X[1:]))


def test_the_samplers_bound_is_near_the_variational_one():
    X, _ = corpus(BARS[:3], 100)
    sampled, batch = (
        LatentDirichletAllocation(3, learning_method=method, max_iter=100, random_state=0).fit(X)
        for method in ("gibbs", "batch")
    )
    assert sampled.bound_ == pytest.approx(batch.bound_, rel=0.01)


def test_a_planted_tree_comes_back(rng):
    topics, leaves = np.repeat(np.eye(7), 5, axis=1) / 5, rng.integers(0, 4, 260)
    paths = np.c_[0 * leaves, 1 + leaves // 2, 3 + leaves]
    X = rng.multinomial(90, np.einsum("dl,dlw->dw", rng.dirichlet([10] * 3, 260), topics[paths]))
    model = HierarchicalLDA(random_state=0).fit(X[:200])
    assert model.parents_.tolist() == [-1, 0, 1, 1, 0, 4, 4]
    order = matching(topics, topics_of(model))
    assert_allclose(topics_of(model)[order], topics, atol=0.05)
    assert_array_equal(model.paths_, order[paths[:200]])
    assert adjusted_rand_score(model.predict(X[200:]), leaves[200:]) == 1
    assert ((model.transform(X) > 0).sum(axis=1) == 3).all()
    assert model.score(X[200:]) > model.score(rng.permuted(X[200:], axis=1))
    counts, drawn = model.sample(20)
    assert_array_equal(model.predict(counts), drawn[:, -1])
    lines = model.format_tree(["\x1b"] * 5 + ["w"] * 30, n=1).splitlines()
    assert (lines[0], lines[2][:9]) == ("'\\x1b' (200 documents)", "        w")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "ancestors",  # of each leaf, at each level between the root and the leaves
    [
        [],
        [[0, 0, 1, 1]],
        [[0, 0, 0, 1, 1, 1, 2, 2, 2]],
        [[0, 1, 1, 2, 2, 2, 2]],
        [[0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 1, 1, 2, 2, 3, 3]],
    ],
)
def test_the_defaults_find_the_shape_of_a_planted_tree(ancestors, seed):
    rng = np.random.default_rng(seed)
    n_leaves = len(ancestors[0]) if ancestors else 5
    branches = np.array([[0] * n_leaves, *ancestors, range(n_leaves)]).T
    depth = branches.shape[1]
    nodes = np.unique(branches + n_leaves * np.arange(depth), return_inverse=True)[1]
    paths = np.repeat(nodes.reshape(branches.shape), rng.integers(8, 20, n_leaves), axis=0)
    topics = np.kron(np.eye(paths.max() + 1), [0.5, 0.3, 0.2])
    mixtures = rng.dirichlet([10] * depth, len(paths))
    X = rng.multinomial(20 * depth, np.einsum("dl,dlw->dw", mixtures, topics[paths]))
    found = HierarchicalLDA(depth, random_state=seed).fit(X).paths_
    assert_array_equal(found[:, None] == found, paths[:, None] == paths)


@pytest.mark.parametrize("X", [[[3, 1]], [[0, 0], [3, 1]], [[3, 1]] * 4, [[1, 0], [0, 0], [0, 1]]])
@pytest.mark.parametrize("depth", [1, 3, 20])
def test_a_tree_of_few_empty_or_equal_documents_holds_every_word(X, depth):
    model = HierarchicalLDA(depth, max_iter=3, random_state=0).fit(X)
    assert_allclose((model.components_ - 0.5).sum(axis=0), np.sum(X, axis=0))


def test_planted_profiles_come_back_through_missing_answers(rng):
    profiles = np.full((3, 24, 3), 0.05)
    np.put_along_axis(
        profiles, rng.permuted(np.tile(np.arange(3), (24, 1)), axis=1).T[..., None], 0.9, axis=2
    )
    grades = rng.dirichlet([0.3] * 3, 900)
    whole = np.array(["a", "b", "c"], object)[
        rng.multinomial(1, np.einsum("ik,kja->ija", grades, profiles)).argmax(axis=2)
    ]
    missing = rng.random(whole.shape) < 0.2
    table = np.where(missing, None, whole)
    model = GradeOfMembership(3, n_init=1, random_state=0).fit(table)
    found = np.stack(model.profiles_, axis=1)
    order = matching(profiles.reshape(3, -1), found.reshape(3, -1))
    assert np.abs(found[order] - profiles).mean() < 0.04
    assert np.abs(model.transform(table)[:, order] - grades).mean() < 0.08
    assert (model.impute(table)[missing] == whole[missing]).mean() > 0.65
    assert_never_falls(model.history_)
    assert model.score(model.sample(500)[0]) == pytest.approx(model.score(whole), rel=0.08)
    assert model.score_samples([[None] * 24]) == pytest.approx(0, abs=1e-12)


def test_every_kind_of_table_and_of_gap():
    columns = {"a": ["x", None, "y", "x"], "b": [1, 2, None, 1]}
    rows = [["x", 1], ["", 2], ["y", np.nan], ["x", 1]]
    expected = GradeOfMembership(random_state=0).fit_transform(rows)
    for table in (
        pd.DataFrame(columns),
        pd.DataFrame(columns).convert_dtypes(),
        pl.DataFrame(columns),
    ):
        model = GradeOfMembership(random_state=0).fit(table)
        assert model.categories_ == [["x", "y"], [1, 2]]
        assert_allclose(model.transform(table), expected)
    with pytest.raises(ValueError, match="column 0 holds 'z'"):
        GradeOfMembership(random_state=0).fit(rows).transform([["z", 1]])
    with pytest.raises(ValueError, match="column 1 has no answers"):
        GradeOfMembership().fit([["x", None]])
