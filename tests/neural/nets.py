"""Small networks that together use every layer in every kind of place."""

import numpy as np

from steepest.neural import (
    GELU,
    AvgPool2D,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    Embedding,
    Flatten,
    GlobalAvgPool,
    GlobalMaxPool,
    LayerNorm,
    LeakyReLU,
    MaxPool2D,
    Parallel,
    ReLU,
    Residual,
    Sigmoid,
    Tanh,
)
from steepest.neural._stages import takes_ids

N_WORDS = 11


def samples_for(layers, shape, rng, dtype=np.float64):
    """Return normal numbers, or ids in texts of every length from none to the whole row."""
    if not takes_ids(layers):
        return rng.normal(size=shape).astype(dtype)
    is_word = rng.random(shape) < np.resize([1, 0.7, 0, 0.3], (shape[0], 1))
    return rng.integers(1, N_WORDS, shape) * is_word


NETS = {
    "dense": ([Dense(7), ReLU(), Dense(17), Tanh(), Dense(3)], (5,)),
    "activations alone": ([Tanh(), Dense(4), LeakyReLU(0.2), Sigmoid(), Dense(3), Tanh()], (3,)),
    "normalised": (
        [BatchNorm(), Dense(18), BatchNorm(0.3, 0.01), Tanh(), Dropout(0.3), Dense(3)],
        (4,),
    ),
    "valid": ([Conv2D(3, 3), ReLU(), MaxPool2D(2), Flatten(), Dense(3)], (7, 6, 1)),
    "same": (
        [Conv2D(17, (2, 3), padding="same"), Tanh(), Conv2D(2, 3, 2, "same"), Flatten(), Dense(3)],
        (4, 5, 2),
    ),
    "strided": (
        [
            Conv2D(4, 2, (3, 1), (1, 2)),
            BatchNorm(),
            AvgPool2D((2, 3), 1),
            Sigmoid(),
            Flatten(),
            Dense(3),
        ],
        (6, 3, 3),
    ),
    "pooled first": (
        [
            MaxPool2D(3, 1),
            Tanh(),
            Dropout(0.2),
            Conv2D(16, 1),
            AvgPool2D(2),
            Flatten(),
            ReLU(),
            Dense(3),
        ],
        (5, 6, 2),
    ),
    "a window past the image": ([Conv2D(2, 3, padding=1), Flatten(), Dense(3)], (1, 1, 3)),
    "layer norm and GELU": (
        [
            LayerNorm(),
            Dense(18),
            GELU(),
            Residual([LayerNorm(0.01), GELU()]),
            LayerNorm(),
            Tanh(),
            Dense(3),
        ],
        (5,),
    ),
    "layer norm of images": (
        [GELU(), Conv2D(3, 2), Sigmoid(), Residual([LayerNorm()]), Flatten(), Dense(3)],
        (3, 4, 2),
    ),
    "residual": (
        [
            Dense(18),
            Tanh(),
            Residual([Dense(5), Tanh(), Dropout(0.2), Dense(18)]),
            Sigmoid(),
            Dense(3),
        ],
        (4,),
    ),
    "residual within residual": (
        [
            Residual([[Dense(3), Tanh()], Residual([Dense(3), Sigmoid()])]),
            [[Residual([BatchNorm()])]],
        ],
        (3,),
    ),
    "residual images": (
        [
            Residual([Conv2D(4, 3, padding="same"), BatchNorm(), Tanh(), Conv2D(2, 1)]),
            Tanh(),
            Residual([Conv2D(2, 3, padding=1)]),
            Flatten(),
            Dense(3),
        ],
        (4, 5, 2),
    ),
    "parallel": (
        [
            Dense(6),
            Tanh(),
            Parallel([[Dropout(0.3), Dense(17), Sigmoid()], [], [Dropout(0.3)], Dense(2)]),
            Tanh(),
            Residual([Parallel([Dense(30), Dense(1)])]),
            Dense(3),
        ],
        (4,),
    ),
    "parallel images": (
        [
            Parallel([[Conv2D(3, 2), Tanh()], [MaxPool2D(2, 1)]]),
            Parallel([[Flatten(), Dense(2)], [Conv2D(1, 3), Flatten()]]),
        ],
        (4, 4, 2),
    ),
    "text": ([Embedding(N_WORDS, 16), Conv1D(17, 3), ReLU(), GlobalMaxPool(), Dense(3)], (9,)),
    "bag of words": ([Embedding(N_WORDS, 3), Tanh(), GlobalAvgPool()], (5,)),
    "deep text": (
        [
            Embedding(N_WORDS, 5),
            Dropout(0.2),
            Residual([Conv1D(18, 4, padding="same"), BatchNorm(), Tanh(), Dense(5)]),
            Conv1D(4, 3, stride=2, padding="same", dilation=2),
            Sigmoid(),
            Conv1D(3, 2, stride=2),
            GlobalAvgPool(),
        ],
        (14,),
    ),
    "normalised text": (
        [Embedding(N_WORDS, 6), LayerNorm(0.01), Dense(5), GELU(), GlobalMaxPool(), Dense(3)],
        (7,),
    ),
    "text in branches": (
        [
            Parallel([Embedding(N_WORDS, 17), Embedding(N_WORDS + 1, 2)]),
            Parallel(
                [
                    [Conv1D(3, 2, dilation=3), Sigmoid(), GlobalMaxPool()],
                    [Residual([Conv1D(19, 2, padding="same")]), GlobalMaxPool()],
                    [Conv1D(2, 1), Dropout(0.3), GlobalMaxPool(), Tanh()],
                ]
            ),
            Dense(3),
        ],
        (8,),
    ),
    "signals": (
        [Conv1D(18, 4, 2, "same"), Tanh(), Conv1D(5, 2, dilation=2), GlobalMaxPool(), Dense(3)],
        (19, 2),
    ),
    "flattened signals": ([Dense(4), Conv1D(2, 3), Tanh(), Flatten(), Dense(3)], (5, 3)),
    "pooled images": (
        [Conv2D(4, 2), Tanh(), Parallel([GlobalMaxPool(), GlobalAvgPool()]), Dense(3)],
        (4, 3, 2),
    ),
}
