"""Tells from a test's code, without running it, whether it could build one of some classes."""

import functools
import inspect
from types import CodeType, FunctionType

from sklearn.base import BaseEstimator


def _words(code):
    """The names and strings of a function and of those inside it."""
    words = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            words |= _words(constant)
        elif isinstance(constant, str):
            words.add(constant)
    return words


def _parts(value, module):
    """Return what a value holds or mentions. Only the test module's own code is read."""
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, BaseEstimator):
        return [type(value), *vars(value).values()]
    if isinstance(value, type):
        members = vars(value).values() if value.__module__ == module.__name__ else []
        return [value.__name__, *value.__bases__, *members]
    if isinstance(value, FunctionType):
        function = inspect.unwrap(value)
        if function.__module__ == module.__name__:
            words = _words(function.__code__)
            closure = inspect.getclosurevars(function).nonlocals
            return [*words, *map(vars(module).get, words), function.__defaults__, closure]
    return []


def mentions(values, names, module):
    """Say whether any of the names can be reached from the values."""
    waiting = list(values)
    seen = {}  # keeps each value alive, so that no id is used twice
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            if value in names:
                return True
        elif id(value) not in seen:
            seen[id(value)] = value
            waiting += _parts(value, module)
    return False
