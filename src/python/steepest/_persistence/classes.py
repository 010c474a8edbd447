"""The only classes that a model file can name."""

import importlib

# A name in a file, and the module that has the class today. A name, once released, must stay.
_HOMES = {
    "embedding.Word2Vec": "embedding",
    "embedding.WordVectors": "embedding",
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
    "neural.Sigmoid": "neural",
    "neural.Tanh": "neural",
    "optimize.AdaGrad": "optimize",
    "optimize.Adam": "optimize",
    "optimize.Ball": "optimize",
    "optimize.Box": "optimize",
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
    "text.BM25Vectorizer": "text",
    "text.CountVectorizer": "text",
    "text.HashingVectorizer": "text",
    "text.ReviewClassifier": "text",
    "text.ReviewScorer": "text",
    "text.TfidfVectorizer": "text",
    # Private parts of the models above.
    "linear.Descent": "linear._sgd.state",
    "neural.State": "neural._state",
    "neural.Task": "neural._targets",
    "reduction.Neighbors": "reduction._neighbors",
    "reduction.Scaling": "reduction._scaling",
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
    alike = (name for name in _HOMES if name.partition(".")[2] == cls.__name__)
    return next((name for name in alike if class_named(name) is cls), None)
