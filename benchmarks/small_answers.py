"""Measures of a fitted model, ours or a peer's. Higher is better, and 0.01 is a small gap."""

import numpy as np
import scipy.sparse as sp
from sklearn.manifold import trustworthiness
from sklearn.metrics import pairwise_distances

_N_COMPARED_ROWS = 200


def score(model, X, y):
    """A model that has diverged counts as no worse than one that is merely useless."""
    return max(model.score(X, y), -1)


def logistic_objective(model, X, y):
    coef = model.coef_.astype(float)
    scores = np.asarray(X @ coef.T) + model.intercept_
    if len(coef) == 1:
        scores = np.column_stack([0 * scores, scores])
    codes = np.searchsorted(model.classes_, y)
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), codes]
    return -np.log(losses.sum() + np.sum(coef**2) / 2)


def ridge_objective(model, X, y):
    coef = model.coef_.astype(float)
    return -np.log(np.sum((X @ coef + model.intercept_ - y) ** 2) + coef @ coef)


def explained_variance(model, X, y):
    return model.explained_variance_ratio_.sum()


def kept_distances(model, X, y):
    rows = X[:_N_COMPARED_ROWS]
    before, after = pairwise_distances(rows), pairwise_distances(model.transform(rows))
    return -np.linalg.norm(after - before) / np.linalg.norm(before)


def kept_neighbours(model, X, y):
    return trustworthiness(X, model.embedding_)


def inertia(model, X, y):
    return -np.log(model.inertia_)


def mean_density(model, X, y):
    return model.score(X) / X.shape[1]


def sequence_density(model, X, y):
    return model.score(X) / X.size


def perplexity(model, X, y):
    return -np.log(model.perplexity(X))


def reconstruction(model, X, y):
    fields = model.transform(X) @ model.components_ + model.intercept_visible_
    return -np.mean((1 / (1 + np.exp(-fields)) - X) ** 2)


def features(model, X, y):
    """Unlike the other measures, this is an array, which must equal the peer's."""
    return sp.csr_array(model.transform(X))
