"""A script that uses every family. It must work with none of the extras installed."""

import importlib.util
import tempfile

import numpy as np
from numpy.testing import assert_raises_regex

import steepest as s

if __name__ == "__main__":
    assert importlib.util.find_spec("numba") is None
    X, y = np.random.default_rng(0).random((50, 4)), np.arange(50) % 2
    mdp = s.mdp.MDP([[[0.5, 0.5], [0.5, 0.5]]], [1, 0], 0.99)
    models = [
        s.text.ReviewScorer().fit(["good film", "good", "bad film", "bad"], [1, 1, 0, 0]),
        s.embedding.Word2Vec(4, min_count=1, sample=0).fit(["a b c"] * 9),
        s.linear.LogisticRegression().fit(X, y),
        s.neural.MLPClassifier(max_iter=2, tol=None).fit(X, y),
        s.reduction.PCA(2).fit(X),
        s.latent.GaussianMixture().fit(X),
        s.generative.VAE(max_iter=1).fit(X),
        s.mdp.solve(mdp),
        s.rl.QLearning().fit(mdp, 100),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            s.save(model, f"{folder}/model")
            assert type(s.load(f"{folder}/model")) is type(model)
    for extra, call in {
        "plot": lambda: s.plot.loss_curves(models[3]),
        "onnx": lambda: s.neural.to_onnx(models[3]),
        "rl": lambda: s.rl.PPO().fit(mdp),
        "dask": lambda: s.dask.Ridge().fit(X, y),
        "encoder": lambda: s.text.SentenceEncoder("Xenova/all-MiniLM-L6-v2").fit(),
        "jit": lambda: importlib.import_module("steepest.capi"),
    }.items():
        assert_raises_regex(ImportError, f"extra '{extra}'", call)
    assert_raises_regex(ImportError, "extra 'onnx'", s.register_onnx_converters)
    print("Every family works with no extras.")
