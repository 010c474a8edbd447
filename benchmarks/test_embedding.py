import functools
import re

import pytest
from numpy.testing import assert_array_equal

from benchmarks.fasttext_peer import zeroed_memory
from benchmarks.racing import Peer
from benchmarks.report import THREADS
from steepest.embedding import Word2Vec, WordVectors

models = pytest.importorskip("gensim.models")
datapath = pytest.importorskip("gensim.test.utils").datapath

QUESTIONS, PAIRS = datapath("questions-words.txt"), datapath("wordsim353.tsv")
# Two runs' accuracies on the analogies differ by up to this much.
ACCURACY_NOISE = 0.015


@pytest.fixture(scope="module")
def corpus(imdb, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "imdb.txt"
    texts = (text.replace("<br />", " ").lower() for part in imdb for text in part.texts)
    path.write_text("".join(" ".join(re.findall(r"\w+", text)) + "\n" for text in texts), "utf-8")
    return str(path)


def prepare_fasttext(corpus, method, rate, epochs):
    """Without its character n-grams, fastText is word2vec."""
    import fasttext

    settings = {"lr": rate, "epoch": epochs, "t": 1e-3, "maxn": 0, "bucket": 0}

    @zeroed_memory()
    def train():
        model = fasttext.train_unsupervised(corpus, method, thread=THREADS, verbose=0, **settings)
        return model.words, model.get_input_matrix()

    return train


@pytest.mark.parametrize(
    ("method", "rate", "epochs"),
    [("cbow", 0.05, 3), ("skipgram", 0.025, 1)],
    ids=["cbow", "skipgram"],
)
def test_training(race, corpus, method, rate, epochs):
    def gensim():
        settings = {"sg": method == "skipgram", "alpha": rate, "epochs": epochs}
        vectors = models.Word2Vec(corpus_file=corpus, workers=THREADS, **settings).wv
        return vectors.index_to_key, vectors.vectors

    def accuracy(vectors):
        return vectors.score_analogies(QUESTIONS).accuracy

    def close_enough(ours, theirs):
        return accuracy(WordVectors(*theirs)) >= accuracy(ours) - ACCURACY_NOISE

    def check(ours, theirs):
        both = ours, WordVectors(*theirs)
        right = list(map(accuracy, both))
        alike = [vectors.score_similarity(PAIRS).spearman for vectors in both]
        assert right[0] >= right[1] - ACCURACY_NOISE
        return "accuracy {:.3f} against {:.3f}; correlation {:.2f} against {:.2f}".format(
            *right, *alike
        )

    fasttext = functools.partial(prepare_fasttext, corpus, method, rate, epochs)
    race(
        f"`Word2Vec(method={method!r}, epochs={epochs})`",
        lambda: Word2Vec(method=method, epochs=epochs).fit(corpus).vectors_,
        {"gensim": gensim, "fastText": Peer("fasttext", fasttext, in_child=True)},
        check,
        close_enough=close_enough,
    )


def test_gensim_reads_our_files_and_we_read_its(record, corpus, tmp_path):
    ours, path = Word2Vec(32, epochs=1, max_words=5000).fit(corpus).vectors_, str(tmp_path / "v")
    for binary, glove in ((False, False), (True, False), (False, True)):
        ours.save_glove_format(path) if glove else ours.save_word2vec_format(path, binary)
        theirs = models.KeyedVectors.load_word2vec_format(path, binary=binary, no_header=glove)
        theirs.save_word2vec_format(path, binary=binary, write_header=not glove)
        back = (
            WordVectors.load_glove_format(path)
            if glove
            else WordVectors.load_word2vec_format(path, binary)
        )
        assert ours.words == theirs.index_to_key == back.words
        assert_array_equal(theirs.vectors, ours.matrix)
        assert_array_equal(back.matrix, ours.matrix)
    accuracy = theirs.evaluate_word_analogies(QUESTIONS)[0]
    assert ours.score_analogies(QUESTIONS).accuracy == pytest.approx(accuracy, abs=1e-3)
    for pairs in (PAIRS, datapath("simlex999.txt")):
        spearman = theirs.evaluate_word_pairs(pairs)[1][0]
        assert ours.score_similarity(pairs).spearman == pytest.approx(spearman, abs=1e-4)
    record("three formats both ways, and both scores", "", note="the same as gensim's")
