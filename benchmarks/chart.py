"""Draws the README's chart from the tables in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
# A label, and the start of its row.
ROWS = {
    "score reviews": "`ReviewScorer().fit` |",
    "count words": "`CountVectorizer.fit_transform`: words |",
    "ridge on text": "`Ridge().fit` |",
    "logistic regression on text": "IMDB, C 10, no intercept |",
    "softmax on images": "20,000 Fashion-MNIST images, C 0.1, float64",
    "small net": "784-100-10, batch 32",
    "wide net": "784-1024-1024-10, batch 256",
    "grid MDP": "slippery 500 x 500 grid",
    "queueing MDP": "queues |",
    "random MDP": "garnet |",
    "word vectors": "`cbow`",
    "PCA": "`PCA(50).fit`, Fashion-MNIST",
    "t-SNE": "`TSNE`, 20,000",
    "hidden Markov model": "16 states",
    "VAE": "an epoch of the default VAE",
    "PPO": "`PPO()`",
}

if __name__ == "__main__":
    page = (DOCS / "performance.md").read_text("utf-8")
    lines = [line for line in page.splitlines() if "x** |" in line]
    bars = []
    for label, start in ROWS.items():
        cells = next(line for line in lines if line.startswith(f"| {start}")).split(" | ")
        peer = re.split(r",| `", cells[3])[0].replace("TF-IDF", "scikit-learn")
        bars.append((float(cells[5].strip("*x")), f"{label} ({peer})"))
    ratios, labels = zip(*sorted(bars), strict=True)
    _, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    ax.bar_label(ax.barh(labels, ratios), [f"{ratio:g}x" for ratio in ratios], padding=3)
    ax.axvline(1, color="grey", linewidth=0.8)
    ax.set(xlabel="times as fast as the peer, on two threads", xlim=(0, 1.1 * max(ratios)))
    ax.spines[["top", "right"]].set_visible(False)
    plt.savefig(DOCS / "img" / "speed.png", dpi=100)
