import re

import pytest
from gensim import models
from gensim.test.utils import datapath
from numpy.testing import assert_array_equal

from benchmarks.report import THREADS, peak_megabytes
from steepest.embedding import Word2Vec, WordVectors

QUESTIONS, PAIRS = datapath("questions-words.txt"), datapath("wordsim353.tsv")


@pytest.fixture(scope="module")
def corpus(imdb, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "imdb.txt"
    texts = (text.replace("<br />", " ").lower() for part in imdb for text in part.texts)
    path.write_text("".join(" ".join(re.findall(r"\w+", text)) + "\n" for text in texts), "utf-8")
    return str(path)


@pytest.mark.parametrize(("method", "rate", "target"), [("cbow", 0.05, 3), ("skipgram", 0.025, 4)])
def test_training(race, corpus, method, rate, target):
    def peer():
        return models.Word2Vec(
            corpus_file=corpus, sg=method != "cbow", alpha=rate, workers=THREADS
        ).wv

    def check(ours, theirs):
        both = ours, WordVectors(theirs.index_to_key, theirs.vectors)
        assert set(ours) == set(both[1])
        right = [v.score_analogies(QUESTIONS).accuracy for v in both]
        alike = [v.score_similarity(PAIRS).spearman for v in both]
        assert right[0] >= right[1] - 0.01
        return "accuracy {:.3f} against {:.3f}; correlation {:.2f} against {:.2f}".format(
            *right, *alike
        )

    model = Word2Vec(method=method)
    race(
        f"`{method}`",
        lambda: model.fit(corpus).vectors_,
        {"gensim": peer},
        check,
        rounds=1,
    )


def test_memory_follows_the_vocabulary(record, corpus, tmp_path):
    with open(corpus, "rb") as file:
        (tmp_path / "long").write_bytes(file.read() * 10)
    sizes = [
        peak_megabytes(
            "from steepest.embedding import Word2Vec",
            f"Word2Vec(epochs=1, min_count={5 * times}).fit({str(path)!r})",
        )
        for times, path in ((1, corpus), (10, tmp_path / "long"))
    ]
    record("peak memory; on the corpus ten times over", "{:.0f} MB; {:.0f} MB".format(*sizes))


# gensim leaves a file without a header open.
@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning"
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
