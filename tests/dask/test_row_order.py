"""Each row of X meets its own target and weight, whatever Dask does to their order."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steepest import dask as sd

N = 600
FEATURES = ["x", "c"]


def tables():
    """Where the weight is positive, y is 2x and the label is the sign of x. Elsewhere they lie."""
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], N) * rng.uniform(1, 2, N)
    honest = rng.random(N) < 0.8
    left = pd.DataFrame(
        {
            "id": rng.permutation(N),
            "k": rng.integers(40, size=N),
            "x": x,
            "y": 2 * x,
            "spoilt": np.where(honest, 2 * x, -50),
            "weight": 1.0 * honest,
            "label": x > 0,
            "text": np.where(x > 0, "great film", "dull film"),
        }
    )
    return left, pd.DataFrame({"k": np.arange(40), "c": rng.normal(size=40)})


LEFT, RIGHT = tables()
JOINED = LEFT.merge(RIGHT, on="k")


def merged():
    return dd.from_pandas(LEFT, 3).merge(dd.from_pandas(RIGHT, 3), on="k")


def joined():
    return dd.from_pandas(JOINED, 3)


FRAMES = {
    "merge": merged,
    "filtered merge": lambda: (frame := merged())[frame["id"] > 50],
    "broadcast": lambda: dd.from_pandas(LEFT, 3).merge(
        dd.from_pandas(RIGHT, 2), on="k", broadcast=True
    ),
    "shuffle": lambda: joined().shuffle("k"),
    "set_index": lambda: joined().set_index("id"),
    "set_index with ties": lambda: joined().set_index("k"),
    "sort_values": lambda: joined().sort_values("k"),
    "groupby": lambda: merged().groupby("id").first(split_out=3),
    "groupby on two keys": lambda: joined().groupby(["id", "k"]).first(),
    "sample": lambda: merged().sample(frac=0.5, random_state=0),
    "drop_duplicates": lambda: joined().drop_duplicates("k", split_out=3),
}
every_frame = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)


@pytest.fixture(scope="module")
def parquet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for name, table, parts in (("left", LEFT, 9), ("right", RIGHT, 4), ("joined", JOINED, 9)):
        dd.from_pandas(table, parts).to_parquet(folder / name)
    return lambda name: dd.read_parquet(folder / name)


def slope(X, y, weights=None):
    return sd.Ridge(1e-9).fit(X, y, weights).coef_[0]


def check_weighted_fit_and_score(X, y, weights):
    model = sd.Ridge(1e-9).fit(X, y, weights)
    assert_allclose(model.coef_, [2, 0], atol=1e-6)
    assert model.score(X, y, weights) == pytest.approx(1)


def check_every_class(frame):
    check_weighted_fit_and_score(frame[FEATURES], frame["spoilt"], frame["weight"])
    arrays = [frame[columns].values for columns in (FEATURES, "spoilt", "weight")]
    assert slope(*arrays) == pytest.approx(2)
    words = sd.HashingVectorizer(n_features=16).transform(frame["text"])
    model = sd.LogisticRegression(tol=0.1).fit(words, frame["label"])
    assert model.score(words, frame["label"]) == 1
    rotated = 3 * sd.PCA(1).fit_transform(frame[["x"]])
    assert slope(rotated, frame["y"]) == pytest.approx(2 / 3)


@every_frame
def test_columns_of_one_frame_stay_paired(make):
    frame = make()
    assert slope(frame[FEATURES], frame["y"], frame["weight"]) == pytest.approx(2)


@every_frame
def test_arrays_made_from_one_frame_stay_paired(make):
    frame = make()
    assert slope(frame[FEATURES].to_dask_array(lengths=True), frame["y"].values) == pytest.approx(2)
    assert slope(frame[FEATURES].values, frame["y"]) == pytest.approx(2)


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_every_class_after_a_merge(scheduler):
    with dask.config.set(scheduler=scheduler):
        check_every_class(merged())


def test_models_without_targets_after_a_merge():
    X, whole = merged()[FEATURES], JOINED[FEATURES]
    for model in (sd.PCA(2), sd.GaussianMixture(random_state=0)):
        expected = model.to_local().fit(whole).score(whole)
        assert model.fit(X).score(X) == pytest.approx(expected)


def test_a_source_that_gives_other_rows_each_time_is_read_once():
    rng = np.random.default_rng(0)
    frame = dd.from_map(lambda _: JOINED.sample(50, random_state=rng), range(3), meta=JOINED[:0])
    assert slope(frame[FEATURES], frame["y"]) == pytest.approx(2)


def test_columns_of_parquet_files_whose_reads_are_fused(parquet):
    frame = parquet("joined")
    X = frame[["x", "c", "id", "k", "weight"]]
    assert frame.npartitions > X.optimize().npartitions > frame["y"].optimize().npartitions
    model = sd.Ridge(1e-9).fit(X, frame["y"])
    assert_allclose(model.predict(X).compute(), JOINED["y"], atol=1e-6)
    assigned = frame.assign(guess=model.predict(X))[["guess", "y"]].compute()
    assert_allclose(assigned["guess"], assigned["y"], atol=1e-6)
    vectorizer = sd.HashingVectorizer(n_features=16)
    words = vectorizer.transform(frame["text"]).compute()
    assert_array_equal(words.toarray(), vectorizer.transform(JOINED["text"]).toarray())


def test_a_sample_of_fused_partitions_is_the_one_that_dask_takes(parquet):
    frame = parquet("joined")[[*FEATURES, "y"]].sample(frac=0.5, random_state=0)
    assert slope(frame[FEATURES].values, frame["y"]) == pytest.approx(2)
    model = sd.Ridge(1e-9).fit(frame[FEATURES], frame["y"])
    assert_allclose(model.predict(frame[FEATURES]).compute(), frame["y"].compute(), atol=1e-6)


def test_a_merge_of_parquet_files_that_are_fused_differently(parquet):
    frame = parquet("left").merge(parquet("right"), on="k")
    X = frame[["x", "c", "id", "weight", "spoilt"]]
    assert slope(X, frame["y"]) == pytest.approx(2)
    with pytest.raises(ValueError, match="rows of X and y cannot be paired"):
        slope(X.values, frame["y"].values)
    kept = frame.persist()
    assert slope(kept[list(X.columns)].values, kept["y"].values) == pytest.approx(2)


def test_groups_of_parquet_files_that_are_fused_differently(parquet):
    frame = parquet("joined")[["id", "x", "c", "y", "weight", "spoilt"]].groupby("id").mean()
    X = frame[["x", "c", "weight", "spoilt"]]
    assert slope(X, frame["y"]) == pytest.approx(2)
    with pytest.raises(ValueError, match="rows of X and y cannot be paired"):
        slope(X.values, frame["y"].values)


def test_arrays_from_a_merge_may_be_cut_differently():
    frame = merged()
    X, y = (frame[columns].to_dask_array(lengths=True) for columns in (FEATURES, "y"))
    assert slope(X.rechunk((250, 1)), y) == pytest.approx(2)


def test_targets_that_were_computed_apart_need_an_order_that_is_certain():
    for frame in (merged(), joined().set_index("k")):
        with pytest.raises(ValueError, match="rows of X and y cannot be paired"):
            slope(frame[FEATURES], frame["y"].compute())
    frame = joined().set_index("id")
    assert slope(frame[FEATURES], frame["y"].compute()) == pytest.approx(2)


@pytest.mark.parametrize("name", ["merge", "shuffle", "set_index with ties"])
def test_predictions_line_up_with_a_shuffled_frame_that_is_persisted(name):
    frame = FRAMES[name]().persist()
    model = sd.Ridge(1e-9).fit(JOINED[FEATURES], JOINED["y"])
    assigned = frame.assign(guess=model.predict(frame[FEATURES])).compute()
    assert_allclose(assigned["guess"], assigned["y"], atol=1e-6)


def test_a_score_checks_the_names_of_the_columns():
    frame = joined()
    model = sd.Ridge().fit(frame[FEATURES], frame["y"])
    with pytest.raises(ValueError, match="feature names"):
        model.score(frame[FEATURES[::-1]], frame["y"])
