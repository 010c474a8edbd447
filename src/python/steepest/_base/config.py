"""The choice of backend, instruction set and number of threads."""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypedDict

import threadpoolctl

from steepest._base.cpus import usable_cpus
from steepest._base.extras import import_extra
from steepest._base.parameters import check_choice, check_integer
from steepest._base.version import version
from steepest._base.warn import warn

BACKENDS = ("native", "numba", "numpy")
MAX_THREADS = 1024
# The other families of kernels run their NumPy reference on the Numba backend.
NUMBA_FAMILIES = ("sparse", "dual", "sgd", "neural", "bellman", "graph")


class Config(TypedDict):
    backend: str
    n_threads: int


class _SingleThread:
    """Keeps the thread settings, to no effect, when the extension is missing."""

    def __init__(self) -> None:
        self._process = 1
        self._own = threading.local()

    def thread_count(self) -> int:
        return self.own_threads() or self._process

    def own_threads(self) -> int:
        return getattr(self._own, "count", 0)

    def set_process_threads(self, count: int) -> None:
        self._process = count

    def set_own_threads(self, count: int) -> None:
        self._own.count = count

    def run_tasks(self, n_tasks: int, task: Callable[[int], object]) -> None:
        for index in range(n_tasks):
            task(index)


class _PoolController(threadpoolctl.LibController):
    user_api = "steepest"
    internal_api = "steepest"
    filename_prefixes = ("_native",)
    check_symbols = ("steepest_get_num_threads", "steepest_set_num_threads")

    def get_num_threads(self) -> int:
        return self.dynlib.steepest_get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.steepest_set_num_threads(num_threads)

    def get_version(self) -> str:
        return version()


class _ThreadSettings(threading.local):
    backend: str | None = None


_own = _ThreadSettings()
_process_backend: str | None = None
_native_failure: ImportError | None = None
try:
    _core: Any = importlib.import_module("steepest._native")
except ImportError as error:
    _core = _SingleThread()
    _native_failure = error


@functools.cache
def _default_backend() -> str:
    if _native_failure is None:
        return "native"
    try:
        name = _checked_backend("backend", "numba")
    except ImportError:
        name = "numpy"
    warn(
        f"steepest's C++ extension did not load ({_native_failure}), so the slower {name} backend "
        "runs. Reinstall steepest to mend this.",
        RuntimeWarning,
    )
    return name


def _checked_backend(name: str, value: object) -> str:
    backend = check_choice(name, value, BACKENDS)
    if backend == "native" and _native_failure is not None:
        raise ImportError(f"{name}: the C++ extension did not load: {_native_failure}")
    if backend == "numba":
        import_extra("numba", "jit")
    return backend


def _checked(backend: object, n_threads: object) -> tuple[str | None, int | None]:
    return (
        None if backend is None else _checked_backend("backend", backend),
        None if n_threads is None else check_integer("n_threads", n_threads, 1, MAX_THREADS),
    )


def active_backend() -> str:
    return _own.backend or _process_backend or _default_backend()


def thread_count() -> int:
    return _core.thread_count()


def run_tasks(n_tasks: int, task: Callable[[int], object]) -> None:
    _core.run_tasks(n_tasks, task)


def get_config() -> Config:
    """Return the ``backend`` and ``n_threads`` in force on the calling thread.

    Returns
    -------
    dict
        The keyword arguments of `set_config`.
    """
    return {"backend": active_backend(), "n_threads": thread_count()}


def set_config(*, backend: str | None = None, n_threads: int | None = None) -> None:
    """Change the settings of the whole process. A `config_context` overrides them.

    Parameters
    ----------
    backend : {"native", "numba", "numpy"}, optional
        Which implementation of the kernels runs.
    n_threads : int, optional
        The most threads that a native kernel uses.
    """
    global _process_backend
    backend, n_threads = _checked(backend, n_threads)
    _process_backend = backend or _process_backend
    if n_threads is not None:
        _core.set_process_threads(n_threads)


@contextmanager
def config_context(*, backend: str | None = None, n_threads: int | None = None) -> Iterator[None]:
    """Apply the settings of `set_config` to the calling thread, inside a ``with`` block.

    Parameters
    ----------
    backend : {"native", "numba", "numpy"}, optional
        Which implementation of the kernels runs.
    n_threads : int, optional
        The most threads that a native kernel uses.

    Examples
    --------
    >>> with config_context(backend="numpy", n_threads=1):
    ...     get_config()
    {'backend': 'numpy', 'n_threads': 1}
    """
    backend, n_threads = _checked(backend, n_threads)
    old_backend = _own.backend
    old_threads = _core.own_threads()
    try:
        _own.backend = backend or old_backend
        _core.set_own_threads(n_threads or old_threads)
        yield
    finally:
        _own.backend = old_backend
        _core.set_own_threads(old_threads)


def show_config() -> None:
    """Print the version, backend, instruction set, number of threads and compiler."""
    backend = active_backend()
    if backend == "numba":
        backend += f" (compiled: {', '.join(NUMBA_FAMILIES)}; other kernels run their reference)"
    facts = {"version": version(), "backend": backend, "threads": thread_count()}
    if _native_failure is None:
        available = ", ".join(_core.supported_isas())
        facts["instruction set"] = f"{_core.active_isa()} (this CPU has {available})"
        facts["compiler"] = _core.compiler
    else:
        facts["extension"] = f"not loaded: {_native_failure}"
    for name, fact in facts.items():
        print(f"{name + ':':17}{fact}")


def _default_threads() -> int:
    if chosen := os.environ.get("STEEPEST_NUM_THREADS", "").strip():
        count = int(chosen) if chosen.isdecimal() else chosen
        return check_integer("STEEPEST_NUM_THREADS", count, 1, MAX_THREADS)
    # OpenMP's variable may list a count for each level of nesting. A bad one is not ours to refuse.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    limit = int(outermost) if outermost.isdecimal() and int(outermost) > 0 else MAX_THREADS
    return min(limit, usable_cpus(), MAX_THREADS)


def _read_environment() -> None:
    set_config(n_threads=_default_threads())
    if backend := os.environ.get("STEEPEST_BACKEND"):
        set_config(backend=_checked_backend("STEEPEST_BACKEND", backend))
    isa = os.environ.get("STEEPEST_ISA")
    if isa and _native_failure is None:
        _core.select_isa(check_choice("STEEPEST_ISA on this CPU", isa, _core.supported_isas()))


_read_environment()
threadpoolctl.register(_PoolController)
