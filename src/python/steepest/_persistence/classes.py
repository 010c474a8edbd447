"""The only classes that a model file can name."""

import importlib

# A name in a file, and the module that has the class today. A name, once released, must stay.
_HOMES = {
    "dask.GaussianMixture": "dask",
    "dask.HashingVectorizer": "dask",
    "dask.LogisticRegression": "dask",
    "dask.PCA": "dask",
    "dask.Ridge": "dask",
    "embedding.Word2Vec": "embedding",
    "embedding.WordVectors": "embedding",
    "generative.BernoulliRBM": "generative",
    "generative.GAN": "generative",
    "generative.VAE": "generative",
    "latent.CategoricalHMM": "latent",
    "latent.GaussianHMM": "latent",
    "latent.GaussianMixture": "latent",
    "latent.GradeOfMembership": "latent",
    "latent.HierarchicalLDA": "latent",
    "latent.IndianBuffet": "latent",
    "latent.LatentDirichletAllocation": "latent",
    "linear.LinearRegression": "linear",
    "linear.LogisticRegression": "linear",
    "linear.LogisticRegressionCV": "linear",
    "linear.Ridge": "linear",
    "linear.RidgeClassifier": "linear",
    "linear.RidgeCV": "linear",
    "mdp.AverageSolution": "mdp",
    "mdp.Episodes": "mdp",
    "mdp.MDP": "mdp",
    "mdp.Plan": "mdp",
    "mdp.Solution": "mdp",
    "neural.AvgPool2D": "neural",
    "neural.BatchNorm": "neural",
    "neural.Conv2D": "neural",
    "neural.Dense": "neural",
    "neural.Dropout": "neural",
    "neural.Flatten": "neural",
    "neural.LeakyReLU": "neural",
    "neural.MLPClassifier": "neural",
    "neural.MLPRegressor": "neural",
    "neural.MaxPool2D": "neural",
    "neural.Network": "neural",
    "neural.ReLU": "neural",
    "neural.SelfSupervisedEncoder": "neural",
    "neural.Sigmoid": "neural",
    "neural.Tanh": "neural",
    "optimize.AdaGrad": "optimize",
    "optimize.Adam": "optimize",
    "optimize.Ball": "optimize",
    "optimize.Box": "optimize",
    "optimize.BanditGradientDescent": "optimize",
    "optimize.Hedge": "optimize",
    "optimize.OnlineGradientDescent": "optimize",
    "optimize.L1Ball": "optimize",
    "optimize.SGD": "optimize",
    "optimize.Simplex": "optimize",
    "linear.SGDClassifier": "linear",
    "linear.SGDRegressor": "linear",
    "reduction.ClassicalMDS": "reduction",
    "reduction.GaussianRandomProjection": "reduction",
    "reduction.Isomap": "reduction",
    "reduction.PCA": "reduction",
    "reduction.SparseRandomProjection": "reduction",
    "reduction.SpectralEmbedding": "reduction",
    "reduction.TSNE": "reduction",
    "reduction.TruncatedSVD": "reduction",
    "rl.DQN": "rl",
    "rl.EpsilonGreedy": "rl",
    "rl.Exp3": "rl",
    "rl.LinUCB": "rl",
    "rl.ModelBasedAgent": "rl",
    "rl.PPO": "rl",
    "rl.QLearning": "rl",
    "rl.Sarsa": "rl",
    "rl.ThompsonSampling": "rl",
    "rl.UCB1": "rl",
    "text.BM25Vectorizer": "text",
    "text.CountVectorizer": "text",
    "text.HashingVectorizer": "text",
    "text.HashedReviewClassifier": "text",
    "text.HashedReviewScorer": "text",
    "text.ReviewClassifier": "text",
    "text.ReviewScorer": "text",
    "text.TfidfVectorizer": "text",
    # Private parts of the models above.
    "linear.Descent": "linear._sgd.state",
    "neural.State": "neural._state",
    "neural.Task": "neural._targets",
    "reduction.Neighbors": "reduction._neighbors",
    "reduction.Scaling": "reduction._scaling",
    "rl.Space": "rl._spaces",
    "rl.Spread": "rl._deep",
    "text.Census": "text._census",
    "text.Limits": "text._census",
    "text.Recipe": "text._recipe",
    "text.Vocabulary": "kernels.text",
}


def class_named(name: str) -> type | None:
    if name not in _HOMES:
        return None
    return getattr(importlib.import_module(f"steepest.{_HOMES[name]}"), name.partition(".")[2])


def name_of(cls: type) -> str | None:
    for name, home in _HOMES.items():
        at_home = cls.__module__.startswith(f"steepest.{home}") and name.endswith(
            f".{cls.__name__}"
        )
        if at_home and class_named(name) is cls:
            return name
    return None
