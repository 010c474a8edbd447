"""The core methods of machine learning, fast on a CPU, behind scikit-learn's interface."""

import importlib
from typing import TYPE_CHECKING, Any

from steepest._config import __version__, config_context, get_config, set_config, show_config

if TYPE_CHECKING:
    from steepest import (
        embedding,
        generalization,
        kernels,
        latent,
        linear,
        mdp,
        neural,
        optimize,
        plot,
        reduction,
        text,
    )
    from steepest._persistence import load, save

__all__ = [
    "__version__",
    "config_context",
    "embedding",
    "generalization",
    "get_config",
    "kernels",
    "latent",
    "linear",
    "load",
    "mdp",
    "neural",
    "optimize",
    "plot",
    "reduction",
    "save",
    "set_config",
    "show_config",
    "text",
]


def __getattr__(name: str) -> Any:
    if name in ("load", "save"):
        return getattr(importlib.import_module("steepest._persistence"), name)
    if name in __all__:
        return importlib.import_module(f"steepest.{name}")
    raise AttributeError(f"module 'steepest' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
