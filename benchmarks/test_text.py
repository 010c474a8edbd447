import numpy as np
import pytest
from sklearn import linear_model
from sklearn.feature_extraction import text as peer
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline, make_union

from benchmarks.data_sets import load_data_set
from benchmarks.report import peak_megabytes
from examples.imdb import load_sentences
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
    ("work", "name", "options"),
    [
        ("words", "CountVectorizer", {}),
        ("words and pairs, `min_df=2`", "TfidfVectorizer", PAIRS),
        ("words and pairs", "HashingVectorizer", {"ngram_range": (1, 2)}),
    ],
    ids=["words", "pairs", "hashing"],
)
def test_vectorizers(work, name, options, race, imdb):
    def with_(module):
        return lambda: getattr(module, name)(**options).fit_transform(imdb[0].texts)

    race(
        f"`{name}.fit_transform`: {work}",
        with_(text),
        {"scikit-learn": with_(peer)},
        same_matrix,
    )


def test_short_texts(race, imdb):
    sentences = [part for review in imdb[0].texts for part in review.split(". ")]
    race(
        f"`CountVectorizer.fit_transform`: words, in {len(sentences):,} sentences",
        lambda: text.CountVectorizer().fit_transform(sentences),
        {"scikit-learn": lambda: peer.CountVectorizer().fit_transform(sentences)},
        same_matrix,
    )


@pytest.mark.parametrize("search", [True, False], ids=["search", "fixed"])
def test_scorer_fit(search, race, imdb):
    def check(ours, theirs):
        own, other = accuracy(ours, imdb[1]), accuracy(theirs, imdb[1])
        assert own >= max(other, 0.918 if search else 0.905)
        return f"held-out accuracy {own:.4f} against {other:.4f}"

    name = f"scikit-learn, TF-IDF and `{'RidgeCV' if search else 'Ridge'}`"
    race(
        "`ReviewScorer().fit` on IMDB" if search else "`ReviewScorer(alpha=1).fit` on IMDB",
        lambda: text.ReviewScorer(alpha="auto" if search else 1).fit(*imdb[0]),
        {name: lambda: peer_scorer(search).fit(*imdb[0])},
        check,
    )


def test_scorer_memory(record):
    setup = "from benchmarks.test_text import peer_scorer, text\n"
    setup += "from examples.imdb import load_imdb; train = load_imdb()[0]"
    own = peak_megabytes(setup, "text.ReviewScorer().fit(*train)")
    other = peak_megabytes(setup, "peer_scorer(False).fit(*train)")
    peer = "scikit-learn, TF-IDF and `Ridge`"
    record("peak memory of `ReviewScorer().fit`", f"{own:.0f} MB", "", peer, f"{other:.0f} MB")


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
        {"scikit-learn, TF-IDF and `RidgeCV`": fit_peer},
        check,
    )
