"""The core methods of machine learning, fast on a CPU, behind scikit-learn's interface."""

import importlib
import os
from typing import TYPE_CHECKING

from steepest._base.config import config_context, get_config, set_config, show_config
from steepest._base.extras import import_extra as _import_extra
from steepest._base.version import version as _version

if TYPE_CHECKING:
    from steepest import (
        dask,
        embedding,
        generalization,
        generative,
        kernels,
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
    from steepest._io.models import load, save

    __version__: str

__all__ = [
    "__version__",
    "config_context",
    "dask",
    "embedding",
    "generalization",
    "generative",
    "get_config",
    "get_include",
    "kernels",
    "latent",
    "linear",
    "load",
    "mdp",
    "neural",
    "optimize",
    "plot",
    "reduction",
    "register_onnx_converters",
    "rl",
    "save",
    "set_config",
    "show_config",
    "text",
]


def get_include() -> str:
    """Return the folder of ``steepest.h`` and ``steepest_capi.pxd``, for C and Cython."""
    return os.path.join(os.path.dirname(__file__), "include")


def register_onnx_converters() -> None:
    """Let skl2onnx convert steepest's estimators. This needs the extra ``onnx``.

    Examples
    --------
    >>> import numpy as np
    >>> from skl2onnx import to_onnx
    >>> from steepest.linear import Ridge
    >>> register_onnx_converters()
    >>> X = np.eye(3, dtype=np.float32)
    >>> [output.name for output in to_onnx(Ridge().fit(X, [1, 2, 3]), X).graph.output]
    ['variable']
    """
    _import_extra("skl2onnx", "onnx")
    from steepest._onnx.converters import register

    register()


def __getattr__(name: str) -> object:
    if name == "__version__":
        return _version()
    if name in ("load", "save"):
        return getattr(importlib.import_module("steepest._io.models"), name)
    if name in __all__:
        return importlib.import_module(f"steepest.{name}")
    raise AttributeError(f"module 'steepest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
