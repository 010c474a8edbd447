"""Holds BLAS to one thread, in tasks and in the client, which may share their cores.

BLAS's threads spin after a call, and so slow the other workers. Dask limits them only in workers
that a nanny starts, and only if the environment does not name a number.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = contextlib.ExitStack()
_n_holders = 0


@functools.cache
def _libraries() -> ThreadpoolController:
    """Finding them takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it lasts until the last thread has left."""
    global _n_holders
    with _lock:
        if _n_holders == 0:
            _limit.enter_context(_libraries().limit(limits=1))
        _n_holders += 1
    try:
        yield
    finally:
        with _lock:
            _n_holders -= 1
            if _n_holders == 0:
                _limit.close()
