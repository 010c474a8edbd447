"""Every estimator, for the tests that hold of them all."""

import numpy as np
from sklearn.base import clone, is_classifier

from examples.decisions import machine
from steepest import (
    dask,
    embedding,
    generative,
    latent,
    linear,
    neural,
    optimize,
    reduction,
    rl,
    text,
)
from tests.samples import reviews

NUMERIC = [
    linear.LinearRegression(),
    linear.Ridge(),
    linear.RidgeCV(),
    linear.RidgeClassifier(),
    linear.RidgeClassifierCV(),
    linear.Lasso(0.05),
    linear.ElasticNet(0.05),
    linear.LassoCV(alphas=10, cv=3),
    linear.ElasticNetCV(alphas=10, cv=3),
    linear.LogisticRegression(),
    linear.LogisticRegressionCV(Cs=[0.1, 10], cv=3),
    linear.LinearModel("huber", epsilon=1.0, alpha=0.01),
    linear.LinearSVC(),
    linear.SGDClassifier(random_state=0),
    linear.SGDRegressor(random_state=0),
    neural.MLPClassifier(8, learning_rate_init=0.03, max_iter=60, tol=None, random_state=0),
    neural.MLPRegressor(
        hidden_layer_sizes=8, learning_rate_init=0.03, max_iter=60, tol=None, random_state=0
    ),
    neural.Network(
        [neural.Dense(8), neural.Tanh(), neural.Dense()],
        loss="cross_entropy",
        optimizer=neural.Adam(0.03),
        max_iter=30,
        random_state=0,
    ),
    text.TfidfTransformer(),
    reduction.PCA(2),
    reduction.TruncatedSVD(random_state=0),
    reduction.GaussianRandomProjection(2, random_state=0),
    reduction.SparseRandomProjection(2, random_state=0),
    reduction.ClassicalMDS(),
    reduction.Isomap(n_neighbors=7),
    reduction.SpectralEmbedding(n_neighbors=9, random_state=0),
    reduction.TSNE(perplexity=5, max_iter=250, init="random", random_state=0),
    latent.KMeans(2, random_state=0),
    latent.GaussianMixture(2, reg_covar=0.01, random_state=0),
    latent.LatentDirichletAllocation(2, max_iter=5, random_state=0),
    latent.IndianBuffet(max_iter=4, n_init=1, random_state=0),
    generative.BernoulliRBM(3, n_iter=2, random_state=0),
    generative.VAE(2, encoder=[], decoder=[], max_iter=3, random_state=0),
    generative.GAN(2, generator=[], discriminator=[], max_iter=3, random_state=0),
    neural.SelfSupervisedEncoder(
        n_components=2, encoder=[], decoder=[], max_iter=3, random_state=0
    ),
]
# scikit-learn's checks do not apply: their data is not counts, sequences or categories.
OTHER = [
    latent.HierarchicalLDA(2, max_iter=5, random_state=0),
    latent.CategoricalHMM(2, tol=None, random_state=0),
    latent.GaussianHMM(2, tol=None, random_state=0),
    latent.GradeOfMembership(n_init=1, tol=0.01, random_state=0),
]
TEXTUAL = [
    text.CountVectorizer(),
    text.TfidfVectorizer(ngram_range=(1, 2), min_df=2),
    text.BM25Vectorizer(stop_words=["w1"]),
    text.HashingVectorizer(n_features=64),
    text.TokenVectorizer(6),
    text.ReviewScorer(),
    text.ReviewClassifier(),
    text.HashedReviewScorer(n_features=256),
    text.HashedReviewClassifier(n_features=256),
    embedding.Word2Vec(4, min_count=1, sample=0, random_state=0),
]
AGENTS = [
    rl.QLearning(random_state=0),
    rl.Sarsa(random_state=0),
    rl.ModelBasedAgent(random_state=0),
    rl.DQN([8], learning_starts=10, rollout_steps=20, gradient_steps=2, random_state=0),
    rl.PPO([8], rollout_steps=32, n_epochs=2, random_state=0),
]
DISTRIBUTED = [
    dask.Ridge(),
    dask.LogisticRegression(),
    dask.PCA(2),
    dask.GaussianMixture(2, reg_covar=0.01, random_state=0),
    dask.HashingVectorizer(n_features=64),
    dask.ReviewScorer(),
    dask.ReviewClassifier(),
]
ALL = NUMERIC + OTHER + TEXTUAL + AGENTS + DISTRIBUTED


def name_of(estimator):
    return "Dask" * ("dask" in type(estimator).__module__) + type(estimator).__name__


def data_for(estimator):
    """Numeric data holds small integers, which every type of number stores exactly."""
    if hasattr(estimator, "evaluate"):
        return machine(), 100
    if estimator.__sklearn_tags__().input_tags.string:
        return reviews(40)
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (60, 5)).astype(float)
    y = X @ [1, -2, 0, 1, 3] + rng.integers(0, 3, 60)
    if isinstance(estimator, latent.CategoricalHMM | latent.GaussianHMM):
        return X[:, :1], [20, 40]
    return X, (y > 2).astype(int) if is_classifier(estimator) else y


def fitted(estimator):
    return clone(estimator).fit(*data_for(estimator))


def output(model, X):
    methods = (m for m in ("decision_function", "predict", "transform") if hasattr(model, m))
    X = [0, 1] if hasattr(model, "evaluate") else X
    if isinstance(model, generative.GAN):
        return model.sample(2, random_state=0)
    result = getattr(model, method)(X) if (method := next(methods, None)) else model.embedding_
    return result.toarray() if hasattr(result, "toarray") else result


def online_learners():
    return [
        rl.EpsilonGreedy(3, random_state=0),
        rl.UCB1(3),
        rl.ThompsonSampling(3, random_state=0),
        rl.Exp3(3, random_state=0),
        rl.LinUCB(3, 2, 1.0),
        optimize.OnlineGradientDescent([1, 0, 0], optimize.Simplex()),
        optimize.BanditGradientDescent([1, 0, 0], optimize.Box(0, 1), random_state=0),
        optimize.Hedge(3),
    ]


def play(learner, n_steps):
    """Return what a learner selects in some rounds of a fixed game."""
    selected = []
    for t in range(n_steps):
        selected.append(x := learner.select(*[[1, t % 3]] * isinstance(learner, rl.LinUCB)))
        if hasattr(learner, "n_arms"):
            learner.update(x, (x + t % 2) / 3)
        else:
            learner.update(
                x @ x if isinstance(learner, optimize.BanditGradientDescent) else x - [0, 1, t % 2]
            )
    return selected
