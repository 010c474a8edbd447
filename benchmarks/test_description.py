"""What the self-supervised encoder's description is worth with few labels."""

import numpy as np

from steepest.linear import LogisticRegression
from steepest.neural import SGD, SelfSupervisedEncoder


def accuracy_from_100_labels(describe, fashion, seed):
    X, labels, held_out, answers = fashion
    rng = np.random.default_rng(seed)
    rows = np.concatenate(
        [rng.choice(np.flatnonzero(labels == c), 10, replace=False) for c in range(10)]
    )
    model = LogisticRegression().fit(describe(X[rows]), labels[rows])
    return model.score(describe(held_out), answers)


def test_a_linear_model_on_100_labels(record, fashion):
    def scores(optimizer, max_iter):
        found = []
        for seed in range(3):
            encoder = SelfSupervisedEncoder(
                optimizer=optimizer, max_iter=max_iter, random_state=seed
            )
            found.append(accuracy_from_100_labels(encoder.fit(fashion[0]).transform, fashion, seed))
        return found

    def summary(values):
        return f"{np.mean(values):.3f} ± {np.std(values):.3f}"

    trained = scores(None, "auto")
    untrained = scores(SGD(1e-30), 1)  # too slow a rate to move a weight
    raw = [accuracy_from_100_labels(np.asarray, fashion, seed) for seed in range(3)]
    assert np.mean(trained) >= np.mean(raw) + 0.02
    record(
        "accuracy from 100 labels, on the default `SelfSupervisedEncoder`",
        summary(trained),
        "",
        "raw pixels",
        summary(raw),
        note=f"three seeds; {summary(untrained)} with the filters left untrained",
    )
