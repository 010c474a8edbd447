"""Imports the packages that only an extra installs."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if not isinstance(error, ModuleNotFoundError):
            raise ImportError(
                f"{module} is installed, but fails to import: {error}. "
                f"pip install 'steepest[{extra}]' chooses versions that work together."
            ) from error
        raise ImportError(
            f"This needs {module}, from the extra '{extra}': pip install 'steepest[{extra}]'"
        ) from error
