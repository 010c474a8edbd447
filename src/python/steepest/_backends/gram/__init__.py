"""The Gram matrix of a dense matrix, which is shifted and weighted as it is read."""

from typing import Protocol

from steepest._backends.dispatch import Dispatcher
from steepest._base.types import Block, Vector


class Kernels(Protocol):
    def shifted_gram(
        self, X: Block, shift: Vector, roots: Vector | None, extra: Block | None, /
    ) -> Block: ...


_dispatcher: Dispatcher[Kernels] = Dispatcher("gram")


def shifted_gram(
    X: Block, shift: Vector, roots: Vector | None = None, extra: Block | None = None
) -> Block:
    """Return ``B.T @ B`` for ``B = roots[:, None] * [[X, extra] - shift, 1]``.

    The products have the type of ``shift``, which is no narrower than that of X. ``roots``,
    ``extra`` and the result are float64. A NaN or an infinity reaches the diagonal.
    """
    if not X.flags.aligned:
        X = X.copy()
    if extra is not None and not extra.flags.aligned:
        extra = extra.copy()
    return _dispatcher.active().shifted_gram(X, shift, roots, extra)
