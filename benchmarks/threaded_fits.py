"""The fits whose scaling with threads is measured, each with its data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks import decision_models, nets
from benchmarks.corpora import letters_of, spliced, topic_vectorizer
from benchmarks.data_sets import load_data_set
from benchmarks.matrices import dense_data, imdb_tfidf, tenfold
from examples.imdb import load_imdb
from steepest import latent, linear, mdp, reduction, text


class Fit(NamedTuple):
    title: str
    model: Callable  # makes the estimator
    data: Callable  # loads the arguments of its method
    method: str = "fit"

    def prepare(self):
        """Load the data, and return the call to measure."""
        data = self.data()
        return lambda: getattr(self.model(), self.method)(*data)


def reviews():
    return load_imdb()[0]


def texts():
    return (reviews().texts,)


def intents():
    return load_data_set("banking77")[0]


def batches_of_reviews(megabytes=80, size=5000):
    rows = list(spliced(*reviews(), megabytes))
    starts = range(0, len(rows), size)
    return ([tuple(map(list, zip(*rows[at : at + size], strict=True))) for at in starts],)


def tall_tfidf():
    return tenfold(*imdb_tfidf())


def dense_regression():
    return dense_data(np.float64)


def images():
    X, y = nets.pixels()[:2]
    return X[:20_000], y[:20_000]


def components(n_rows=60_000):
    return (reduction.PCA(30).fit_transform(nets.pixels()[0][:n_rows]),)


def letters():
    return (letters_of(reviews().texts),)


def word_counts():
    return (topic_vectorizer().fit_transform(reviews().texts),)


def net(case, n_rows):
    return Fit(
        f"a net: {case.name}", case.network, lambda: [part[:n_rows] for part in case.data()[:2]]
    )


def process(title, make):
    def data():
        return (mdp.MDP.from_pairs(*make()),)

    return Fit(f"`solve`: {title}", lambda: mdp, data, "solve")


FITS = {
    "words": Fit("`CountVectorizer`, words", text.CountVectorizer, texts, "fit_transform"),
    "pairs": Fit(
        "`TfidfVectorizer`, words and pairs",
        lambda: text.TfidfVectorizer(ngram_range=(1, 2), min_df=2),
        texts,
        "fit_transform",
    ),
    "scorer": Fit("`ReviewScorer`, IMDB", text.ReviewScorer, reviews),
    "classifier": Fit("`ReviewClassifier`, IMDB", text.ReviewClassifier, reviews),
    "intents": Fit("`ReviewClassifier`, banking77", text.ReviewClassifier, intents),
    "stream": Fit(
        "`HashedReviewScorer`, 80 MB", text.HashedReviewScorer, batches_of_reviews, "fit_batches"
    ),
    "ridge": Fit("`Ridge`, TF-IDF", linear.Ridge, imdb_tfidf),
    "ridge_dense": Fit("`Ridge`, 200,000 x 200", linear.Ridge, dense_regression),
    "logistic": Fit(
        "`LogisticRegression(C=10)`, TF-IDF", lambda: linear.LogisticRegression(C=10), imdb_tfidf
    ),
    "logistic_tall": Fit(
        "the same, ten times the rows", lambda: linear.LogisticRegression(C=10), tall_tfidf
    ),
    "logistic_dense": Fit(
        "`LogisticRegression(C=0.1)`, 20,000 images",
        lambda: linear.LogisticRegression(C=0.1),
        images,
    ),
    "svm": Fit("`LinearSVC`, TF-IDF", linear.LinearSVC, imdb_tfidf),
    "lasso": Fit("`Lasso(2e-5)`, TF-IDF", lambda: linear.Lasso(2e-5), imdb_tfidf),
    "lasso_dense": Fit(
        "`Lasso(0.01)`, 200,000 x 200", lambda: linear.Lasso(0.01), dense_regression
    ),
    "logistic_l1": Fit(
        "`LogisticRegression(l1_ratio=1)`, TF-IDF",
        lambda: linear.LogisticRegression(l1_ratio=1),
        imdb_tfidf,
    ),
    "net_medium": net(nets.CASES["medium"], 30_000),
    "net_wide": net(nets.CASES["wide"], 10_240),
    "net_convolutional": net(nets.CASES["convolutional"], 10_240),
    "net_text": net(nets.CASES["text"], 10_000),
    "mixture": Fit(
        "`GaussianMixture(10)`, 60,000 x 30",
        lambda: latent.GaussianMixture(10, random_state=0),
        components,
    ),
    "hmm": Fit(
        "`CategoricalHMM(16)`, one sequence of a million",
        lambda: latent.CategoricalHMM(16, n_iter=5, random_state=0),
        letters,
    ),
    "hmm_gaussian": Fit(
        "`GaussianHMM(8)`, one sequence of 60,000 x 30",
        lambda: latent.GaussianHMM(8, random_state=0),
        components,
    ),
    "topics": Fit(
        "`LatentDirichletAllocation(50)`, 30 sweeps",
        lambda: latent.LatentDirichletAllocation(50, max_iter=30, random_state=0),
        word_counts,
    ),
    "tsne": Fit(
        "`TSNE`, 20,000 x 30, 300 iterations",
        lambda: reduction.TSNE(max_iter=300, random_state=0),
        lambda: components(20_000),
    ),
    "random_rewards": process("random rewards", decision_models.random_rewards),
    "goal_grid": process("slippery grid", decision_models.goal_grid),
    "queues": process("patient queues", lambda: decision_models.queues(0.999)),
    "garnet": process("garnet", decision_models.garnet),
    "savings": process("savings", decision_models.savings),
}
