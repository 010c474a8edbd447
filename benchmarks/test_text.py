import time

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.feature_extraction import text as peer
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.data_sets import load_data_set
from benchmarks.report import peak_megabytes, seconds
from examples.imdb import load_imdb, load_sentences
from steepest import text

PAIRS = {"ngram_range": (1, 2), "min_df": 2}


def same_matrix(ours, theirs):
    assert abs(ours - theirs).max() < 1e-12


def peer_scorer(search):
    """Words and pairs, then ridge: with a search, over the alphas that the scorer tries first."""
    alphas = 2 ** (np.arange(-4, 7) / 2)
    ridge = linear_model.RidgeCV(alphas, cv=5) if search else linear_model.Ridge(solver="lsqr")
    return make_pipeline(peer.TfidfVectorizer(binary=True, **PAIRS), ridge)


def accuracy(model, reviews):
    return np.mean((model.predict(reviews.texts) > 0.5) == reviews.scores)


@pytest.mark.parametrize(
    ("work", "name", "options", "target"),
    [
        ("words", "CountVectorizer", {}, 15),
        ("words and pairs, `min_df=2`", "CountVectorizer", PAIRS, 15),
        ("words", "TfidfVectorizer", {}, None),
        ("words and pairs", "HashingVectorizer", {"ngram_range": (1, 2)}, None),
        ("3 characters", "CountVectorizer", {"analyzer": "char", "ngram_range": (3, 3)}, None),
    ],
)
def test_vectorizers(work, name, options, target, race, imdb):
    def with_(module):
        return lambda: getattr(module, name)(**options).fit_transform(imdb[0].texts)

    race(
        f"`{name}.fit_transform`: {work}",
        with_(text),
        {"scikit-learn": with_(peer)},
        same_matrix,
        peer_rounds=3,
    )


def test_short_texts(race, imdb):
    sentences = [part for review in imdb[0].texts for part in review.split(". ")]
    race(
        f"`CountVectorizer.fit_transform`: the same as {len(sentences):,} sentences",
        lambda: text.CountVectorizer().fit_transform(sentences),
        {"scikit-learn": lambda: peer.CountVectorizer().fit_transform(sentences)},
        same_matrix,
        peer_rounds=3,
    )


@pytest.mark.parametrize("search", [True, False])
def test_scorer_fit(search, race, imdb):
    def check(ours, theirs):
        own, other = accuracy(ours, imdb[1]), accuracy(theirs, imdb[1])
        assert own >= max(other, 0.918 if search else 0.905)
        return f"held-out accuracy {own:.4f} against {other:.4f}"

    race(
        "`ReviewScorer().fit`" if search else "`ReviewScorer(alpha=1).fit`",
        lambda: text.ReviewScorer(alpha="auto" if search else 1).fit(*imdb[0]),
        {
            f"TF-IDF, then `{'RidgeCV' if search else 'Ridge'}`": lambda: peer_scorer(search).fit(
                *imdb[0]
            )
        },
        check,
        peer_rounds=1 if search else 3,
    )


def test_scorer_predict_one(race, imdb):
    ours, theirs = text.ReviewScorer().fit(*imdb[0]), peer_scorer(False).fit(*imdb[0])
    reviews = [iter(imdb[1].texts), iter(imdb[1].texts)]

    def check(*results):
        assert [result.shape for result in results] == [(1,), (1,)]
        return "a new review each call; the first call builds the index of terms"

    race(
        "`ReviewScorer.predict` of one text",
        lambda: ours.predict([next(reviews[0])]),
        {"the same pipeline": lambda: theirs.predict([next(reviews[1])])},
        check,
        repeats=900,
    )


SETUP = "from benchmarks.test_text import *; train = load_imdb()[0]"


def test_scorer_memory(record):
    own = peak_megabytes(SETUP, "text.ReviewScorer().fit(*train)")
    other = peak_megabytes(SETUP, "peer_scorer(True).fit(*train)")
    record(
        "peak memory of `ReviewScorer().fit`",
        f"{own:.0f} MB",
        "",
        "TF-IDF, then `RidgeCV`",
        f"{other:.0f} MB",
        other / own,
    )


def test_accuracy_on_other_shuffles(record):
    splits = map(load_imdb, range(1, 11))
    found = [accuracy(text.ReviewScorer().fit(*train), held_out) for train, held_out in splits]
    assert min(found) >= 0.905
    record("held-out accuracy on ten other shuffles", f"{min(found):.4f} to {max(found):.4f}")


@pytest.mark.parametrize(
    ("title", "name", "floor"),
    [
        ("Rotten Tomatoes sentences", None, 0),
        ("the Stanford Sentiment Treebank", "sst", 0.485),
        ("Korean film reviews", "korean", 0.41),
    ],
)
def test_short_reviews(title, name, floor, race):
    train, held_out = load_data_set(name, float) if name else load_sentences()

    def fit_peer():
        words = peer.TfidfVectorizer(sublinear_tf=True, **PAIRS)
        characters = peer.TfidfVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True
        )
        ridge = linear_model.RidgeCV([0.5, 1, 2, 4, 8], cv=5)
        return make_pipeline(make_union(words, characters), ridge).fit(*train)

    def r2(model):
        predictions = model.predict(held_out.texts).clip(train.scores.min(), train.scores.max())
        return r2_score(held_out.scores, predictions)

    def check(ours, theirs):
        own, other = r2(ours), r2(theirs)
        assert own >= max(other, floor)
        return f"held-out R² {own:.3f} against {other:.3f}"

    race(
        f"`ReviewScorer().fit` on {title}",
        lambda: text.ReviewScorer().fit(*train),
        {"TF-IDF of words and characters, then `RidgeCV`": fit_peer},
        check,
        rounds=3,
        peer_rounds=1,
    )


def recombined(reviews, times):
    """New reviews: each is the first half of one review, and the second half of a like one."""
    rng, texts = np.random.default_rng(0), []
    partner = np.arange(len(reviews.texts))
    for _ in range(times):
        for alike in (reviews.scores == 0, reviews.scores == 1):
            partner[alike] = rng.permutation(partner[alike])
        pairs = zip(reviews.texts, (reviews.texts[i] for i in partner), strict=True)
        texts += [a[: len(a) // 2] + b[len(b) // 2 :] for a, b in pairs]
    return texts, np.tile(reviews.scores, times)


def test_ten_times_the_size(record, imdb):
    times, peaks = [], []
    for size in (1, 10):
        data, start = recombined(imdb[0], size), time.perf_counter()
        text.ReviewScorer().fit(*data)
        times.append(time.perf_counter() - start)
        work = "text.ReviewScorer().fit(*data)"
        peaks.append(peak_megabytes(f"{SETUP}; data = recombined(train, {size})", work))
    more_time, more_memory = times[1] / times[0], peaks[1] / peaks[0]
    growth = f"{more_time:.1f} times the time of 20,000, and {more_memory:.1f} times the memory"
    record(
        "`ReviewScorer().fit` on 200,000 recombined reviews",
        f"{seconds(times[1])}, {peaks[1]:.0f} MB",
        note=growth,
    )
