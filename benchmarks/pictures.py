"""Draws the manual's pictures. Run it as a module, with the names of some or with none for all."""

import sys
from pathlib import Path

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_diabetes, load_digits

from benchmarks.fashion import load_fashion
from examples.decisions import MOVES, slippery_moves
from examples.decisions import inventory as inventory_model
from examples.imdb import load_imdb
from steepest import (
    embedding,
    generative,
    latent,
    linear,
    mdp,
    neural,
    optimize,
    plot,
    reduction,
    rl,
    text,
)


def pair():
    return plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")[1]


def reviews():
    plot.top_words(text.ReviewScorer().fit(*load_imdb()[0]), 10)


def sentiment_model():
    train, _ = load_imdb()
    return text.ReviewClassifier().fit(train.texts, np.where(train.scores, "positive", "negative"))


def labels():
    plot.top_words(sentiment_model(), 10)


def explanation():
    plot.explanation(sentiment_model(), "Great actors, but the plot is a boring mess.", n=8)


def calibration():
    _, test = load_imdb()
    probabilities = sentiment_model().predict_proba(test.texts)[:, 1]
    shares, means = calibration_curve(test.scores, probabilities, n_bins=10)
    _, ax = plt.subplots(figsize=(4.4, 4), layout="constrained")
    ax.plot([0, 1], [0, 1], "--", color="gray", label="perfect calibration")
    ax.plot(means, shares, "o", label="test reviews")
    ax.set(xlabel="predicted probability of positive", ylabel="share that are positive")
    ax.legend()


def path():
    plot.regularization_path(
        linear.Ridge(), *load_diabetes(return_X_y=True), np.geomspace(1e-3, 1e2, 30)
    )


def descent():
    sizes = np.geomspace(0.003, 1, 30)
    runs = {
        method: optimize.minimize(
            lambda x: (x @ (sizes * x) / 2, sizes * x), np.ones(30), jac=True, method=method
        )
        for method in ("gradient", "accelerated")
    }
    plot.convergence(runs, minimum=0)


def learning():
    plot.learning_curve(linear.RidgeClassifier(), *load_digits(return_X_y=True))


def losses():
    X, y = load_fashion()[:2]
    plot.loss_curves(
        neural.MLPClassifier(128, early_stopping=True, random_state=0).fit(X[:20_000], y[:20_000])
    )


def grid():
    rewards = -1 - 4 * (np.random.default_rng(0).random(160) < 0.25)
    plot.grid_policy(
        mdp.solve(mdp.MDP(slippery_moves(10, 16), rewards, 0.99, terminal=[159])),
        (10, 16),
        moves=list(MOVES),
    )


def inventory():
    shop = inventory_model()
    solution = mdp.solve(shop)
    left, right = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")[1]
    ticks = range(0, 21, 2)
    left.bar(shop.states, [solution.action_of(stock) for stock in shop.states])
    left.set(xlabel="stock in the morning", ylabel="best order", xticks=ticks)
    right.bar(shop.actions, solution.value_of(0) - solution.action_values()[0])
    right.set(xlabel="order at an empty shelf", ylabel="loss against the best", xticks=ticks)


def words():
    vectors = embedding.Word2Vec(split="words").fit(load_imdb()[0].texts).vectors_
    near = (
        vectors.most_similar(word, 3) for word in ("awful", "superb", "mother", "french", "comedy")
    )
    plot.word_map(vectors, [word for own in near for word, _ in own])


def digits():
    X, labels = load_digits(return_X_y=True)
    plot.scatter(reduction.TSNE(random_state=0).fit(X), labels)


def topics():
    vectorizer = text.CountVectorizer(stop_words="english", min_df=10, max_df=0.1)
    model = latent.LatentDirichletAllocation(8, random_state=0).fit(
        vectorizer.fit_transform(load_imdb()[0].texts)
    )
    plot.topics(model, vectorizer.get_feature_names_out())


def samples():
    X = load_fashion()[0]
    for ax, kind in zip(pair(), (generative.VAE, generative.GAN), strict=True):
        plot.samples(kind(random_state=0).fit(X), ax=ax).set_title(kind.__name__)


def rewards():
    left, right = pair()
    plot.returns(
        {
            kind.__name__: kind(random_state=0).fit(gym.make("CartPole-v1"))
            for kind in (rl.DQN, rl.PPO)
        },
        ax=left,
    )
    runs = {
        kind.__name__: [
            rl.simulate_bandit(kind(3), [0.3, 0.5, 0.6], 5000, random_state=seed)
            for seed in range(8)
        ]
        for kind in (rl.EpsilonGreedy, rl.UCB1, rl.Exp3, rl.ThompsonSampling)
    }
    plot.regret(runs, ax=right)


if __name__ == "__main__":
    for draw in (
        reviews,
        labels,
        explanation,
        calibration,
        path,
        descent,
        learning,
        losses,
        grid,
        inventory,
        words,
        digits,
        topics,
        samples,
        rewards,
    ):
        if draw.__name__ in sys.argv or len(sys.argv) == 1:
            draw()
            plt.savefig(
                Path(__file__).parent.parent / "docs" / "img" / f"{draw.__name__}.png", dpi=80
            )
