"""The products of dense and convolutional layers in Numba. The other layers are the reference's."""

import numpy as np

from steepest._backends.compiled import compiled
from steepest._backends.neural import reference
from steepest._base.types import Floats


@compiled
def _add_product(a: Floats, b: Floats, c: Floats) -> None:
    """C += a b. Four rows of b at a time share each load and store of c."""
    depth = len(b) - len(b) % 4
    for i in range(len(c)):
        for k in range(0, depth, 4):
            a0, a1, a2, a3 = a[i, k], a[i, k + 1], a[i, k + 2], a[i, k + 3]
            for j in range(c.shape[1]):
                c[i, j] += a0 * b[k, j] + a1 * b[k + 1, j] + a2 * b[k + 2, j] + a3 * b[k + 3, j]
        for k in range(depth, len(b)):
            for j in range(c.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def _product(a: Floats, b: Floats) -> Floats:
    c = np.zeros((len(a), b.shape[1]), a.dtype)
    _add_product(np.ascontiguousarray(a), np.ascontiguousarray(b), c)
    return c


class Engine(reference.Engine):
    product = staticmethod(_product)
