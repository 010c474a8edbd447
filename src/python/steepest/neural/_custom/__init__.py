"""Layers that a user writes, with ``forward`` and ``backward`` in Python."""

from steepest.neural._custom.adapter import as_planned

__all__ = ["as_planned"]
