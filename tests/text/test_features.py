"""The terms that review models learn from, in any script, and how much each counts."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import entropy

from steepest._backends.text.review_terms import CHARACTERS, PHRASE, WORD
from steepest.text import ReviewClassifier, ReviewScorer
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.emphasis import squared_label_emphasis, squared_score_emphasis
from tests.samples import reviews

# The first code point and the number of letters, and the letters in a word.
SCRIPTS = {
    "Chinese": (0x4E00, 400, 2),
    "Japanese": (0x3041, 80, 3),
    "Thai": (0x0E01, 46, 4),
    "Korean": (0xAC00, 2000, 2),
}


def made_up_words(first, n_letters, length, n_words):
    codes = first + np.random.default_rng(0).integers(n_letters, size=(n_words, length))
    return ["".join(map(chr, word)) for word in codes]


def unspaced_reviews(script, n, seed):
    """The made-up reviews, with each word translated and no spaces between them."""
    texts, scores = reviews(n, seed)
    english = sorted(set(" ".join(reviews(300)[0]).split()))
    foreign = dict(zip(english, made_up_words(*SCRIPTS[script], len(english)), strict=True))
    return ["".join(foreign[word] for word in text.split()) for text in texts], scores


def long_reviews(n, seed, endings=("",)):
    texts, scores = reviews(n, seed)
    rng = np.random.default_rng(seed)
    fillers = rng.integers(200, size=(n, 120))
    tails = rng.choice(endings, fillers.shape)
    paddings = [" ".join(map("w{}{}".format, *own)) for own in zip(fillers, tails, strict=True)]
    return [f"{text} {padding}" for text, padding in zip(texts, paddings, strict=True)], scores


@pytest.mark.parametrize(
    ("high", "low"),
    [
        ("film 👍", "film 👎"),
        ("film👍🏽", "film👎🏽"),
        ("film :)", "film :("),
        ("film!", "film?"),
        ("film ★★★★★", "film ★"),
        ("这部电影很好看", "这部电影很难看"),
    ],
)
@pytest.mark.parametrize("characters", ["auto", True, False])
def test_two_texts_that_differ_in_one_sign_keep_their_scores(high, low, characters):
    model = ReviewScorer(characters=characters).fit([high, low] * 20, [5, 1] * 20)
    assert_allclose(model.predict([high, low]), [5, 1], atol=0.3)


def test_texts_that_differ_in_a_sign_are_no_copies():
    model = ReviewScorer().fit(["grade A+", "grade A-"] * 20, [5, 1] * 20)
    assert_allclose(model.predict(["grade A+", "grade A-"]), [5, 1], atol=0.3)


def test_an_emoji_carries_its_score_to_a_new_text(rng):
    scores = rng.choice([1, 5], 200)
    emoji = np.where(scores == 5, "👍", "👎")
    texts = [text + sign for text, sign in zip(reviews(200)[0], emoji, strict=True)]
    predictions = ReviewScorer().fit(texts, scores).predict(["w1 w2 👍", "w1 w2 👎"])
    assert_allclose(predictions, [5, 1], atol=0.3)


@pytest.mark.parametrize("invisible", ["\N{SOFT HYPHEN}", "\N{ZERO WIDTH JOINER}"])
def test_an_invisible_character_does_not_cut_a_word(invisible):
    model = ReviewScorer().fit(*reviews(200))
    assert model.explain(f"gr{invisible}eat") == model.explain("great")
    assert [term for term, _ in model.explain("great")] == ["great"]


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_without_spaces_needs_no_option(script):
    train, unseen = unspaced_reviews(script, 400, 0), unspaced_reviews(script, 100, 1)
    assert ReviewScorer().fit(*train).score(*unseen) > 0.85
    assert ReviewScorer(characters=False).fit(*train).score(*unseen) < 0.2


def test_unspaced_texts_are_learnt_without_slowing_the_long_ones_among_them():
    (english, high), (thai, low) = long_reviews(600, 0), unspaced_reviews("Thai", 350, 0)
    model = ReviewScorer().fit(english + thai, np.r_[high, low])
    assert model.characters_ == "unspaced"
    assert model.score(*unspaced_reviews("Thai", 100, 1)) > 0.7
    assert model.score(*long_reviews(100, 1)) > 0.7


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (reviews(200), {}, "all"),
        (long_reviews(200, 0), {}, "unspaced"),
        (long_reviews(200, 0, made_up_words(ord("a"), 26, 3, 100)), {}, "all"),
        (long_reviews(200, 0), {"characters": True}, "all"),
        (reviews(200), {"characters": False}, "none"),
        (reviews(200), {"ngram_range": (2, 2)}, "unspaced"),
    ],
)
def test_characters_are_for_short_texts_and_for_words_of_many_forms(data, options, expected):
    assert ReviewScorer(alpha=1.0, **options).fit(*data).characters_ == expected


def test_the_choice_of_characters_does_not_depend_on_the_order_or_on_copies():
    (long, high), (short, low) = long_reviews(1200, 0), reviews(800, 1)
    texts, scores = long + short, np.r_[high, low]
    for step in (1, -1):
        assert ReviewScorer(alpha=1.0).fit(texts[::step], scores[::step]).characters_ == "all"
    model = ReviewScorer(alpha=1.0).fit(long + short[:1] * 800, scores)
    assert model.characters_ == "unspaced"


def test_a_stop_word_does_not_come_back_as_characters():
    model = ReviewScorer(stop_words=["great"]).fit(*reviews(200))
    assert model.predict(["w1 great dull"]) == model.predict(["w1 dull"])


def test_a_misspelt_word_scores_by_its_characters():
    high, low = ReviewScorer().fit(*reviews(300)).predict(["zuperb", "ddull"])
    assert low < 2.5 < 3.5 < high


def test_a_range_gives_the_sizes_of_the_ngrams():
    texts, scores = ["xabc", "yabc", "xdef", "ydef"], [5, 5, 1, 1]
    for sizes, is_seen in [((2, 3), True), ((4, 7), False)]:
        high, low = (
            ReviewScorer(alpha=0.1, characters=sizes).fit(texts, scores).predict(["zabcz", "zdefz"])
        )
        assert (high > low) == is_seen


@pytest.mark.parametrize("characters", ["all", 1, None, (1, 3), (3, 2), (2, 8), (2, 3, 4)])
def test_a_bad_choice_of_characters_is_named(characters):
    with pytest.raises((ValueError, TypeError), match="characters"):
        ReviewScorer(characters=characters).fit(*reviews(20))


def test_copies_differ_only_in_case_spacing_and_plain_punctuation():
    copies = ["a good film", "A  GOOD film.", "(a) good, film"]
    others = [
        "a good film!",
        "a good film 👍",
        "a film, good",
        "อาหารอร่อยมากที่สุดเลย",
        "อาหารไม่อร่อยเลยสักนิด",
    ]
    groups = ReviewScorer().fit(copies + others, np.arange(8))._cv_groups
    assert len(set(groups[:3])) == 1
    assert len(set(groups)) == 6


@pytest.mark.parametrize("script", [None, "Chinese"])
def test_near_copies_do_not_flatter_the_held_out_predictions(script, rng):
    texts = (unspaced_reviews(script, 200, 1) if script else reviews(200, 1))[0]
    texts = [text + sign for sign in ("", "!!", " 👍", " :)") for text in texts]
    noise = np.tile(rng.integers(2, size=200), 4)
    assert ReviewScorer().fit(texts, noise).cv_errors_.min() > 0.22
    assert ReviewClassifier().fit(texts, noise)._cv_losses.mean() > 0.38


def test_texts_of_emoji_alone_are_held_out_one_by_one(rng):
    moods = rng.integers(2, size=200)
    signs = made_up_words(0x1F400, 60, 3, 200)
    texts = ["😡😍"[mood] + own for mood, own in zip(moods, signs, strict=True)]
    assert ReviewScorer(characters=False).fit(texts, moods).cv_errors_.min() < 0.02


def test_a_list_of_single_words_is_learnt_from_their_letters(rng):
    scores, roots = rng.choice([1, 5], 300), made_up_words(ord("a"), 26, 7, 300)
    words = [root + {1: "less", 5: "ful"}[score] for root, score in zip(roots, scores, strict=True)]
    model = ReviewScorer().fit(words[:200], scores[:200])
    assert model.score(words[200:], scores[200:]) > 0.9


def corpus_of(presence, kinds):
    n_texts = presence.shape[0]
    return Corpus(sp.csr_array(presence), kinds, np.arange(n_texts, dtype=float), np.ones(n_texts))


def test_the_emphasis_for_scores_follows_naive_bayes(rng):
    presence, is_high = rng.random((100, 30)) < 0.3, rng.random(100) < 0.4
    kinds = np.resize([WORD, PHRASE, CHARACTERS], 30)
    high, low = presence[is_high].sum(axis=0) + 1, presence[~is_high].sum(axis=0) + 1
    leans = np.abs(np.log(high / high.sum() / (low / low.sum())))
    idf = 1 + np.log(101 / (1 + presence.sum(axis=0)))
    expected = np.resize([1, 0.65, 0.35], 30) * np.sqrt(idf) * (0.4 + leans)
    found = squared_score_emphasis(
        corpus_of(presence, kinds), 1.0 * is_high, np.ones((100, 1)), presence.T.dot
    )
    assert_allclose(np.sqrt(found[:, 0]), expected)


@pytest.mark.parametrize("share", [0.05, 0.5])
def test_the_emphasis_for_labels_follows_the_divergence_among_training_texts(share, rng):
    presence, labels = rng.random((100, 30)) < 0.3, 1.0 * (rng.random((100, 12)) < share)
    trains = np.arange(100) < 80
    together = presence[trains].T @ labels[trains]
    overall = together.sum(axis=0) / together.sum()
    leans = np.sqrt(8 * entropy(together + np.sqrt(12) * overall, overall, axis=1))
    idf = 1 + np.log(81 / (1 + presence[trains].sum(axis=0)))
    corpus = corpus_of(presence, np.full(30, WORD))
    found = squared_label_emphasis(corpus, sp.csr_array(labels), 1.0 * trains, presence.T.dot)
    assert_allclose(np.sqrt(found), np.sqrt(idf) * (0.4 + leans))


def test_the_emphasis_for_labels_takes_no_room_for_each_term_and_label(rng):
    n_texts, n_terms, n_labels = 2000, 20_000, 1000
    presence = sp.random_array((n_texts, n_terms), density=1e-3, format="csr", random_state=rng) > 0
    labels = sp.eye_array(n_labels, format="csr")[np.arange(n_texts) % n_labels]
    corpus = corpus_of(presence, np.full(n_terms, WORD))
    tracemalloc.start()
    squared_label_emphasis(corpus, labels, np.ones(n_texts), presence.T.dot)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < n_terms * n_labels / 4
