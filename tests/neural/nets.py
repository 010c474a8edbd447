"""Small networks that together use every layer in every kind of place."""

from steepest.neural import (
    GELU,
    AvgPool2D,
    BatchNorm,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    LayerNorm,
    LeakyReLU,
    MaxPool2D,
    Parallel,
    ReLU,
    Residual,
    Sigmoid,
    Tanh,
)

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
}
