"""Ruff checks the form of docstrings, but takes each name in a private module to be private.

So the public names that are defined in such modules are checked here.
"""

import importlib
import inspect
import re

import pytest

import steepest
from tests.core.test_public_names import public_objects

MODULES = [name for name in steepest.__all__ if inspect.ismodule(getattr(steepest, name))]
DESCRIBED_SECTIONS = {"Parameters", "Attributes", "Returns", "Yields"}


def described_names(docstring):
    """Return the names that head the entries of the numpydoc sections."""
    sections = re.split(r"^-{3,}$", docstring, maxsplit=1, flags=re.M)[1:]
    heads = re.findall(r"^([\w*][\w*, ]*?) :", "".join(sections), re.M)
    return {name.strip(" *") for head in heads for name in head.split(",")}


def bare_entries(docstring):
    """Yield the entries of parameters, attributes and results that have no description."""
    _, *parts = re.split(r"^(.+)\n-{3,}$", docstring, flags=re.M)
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title in DESCRIBED_SECTIONS:
            yield from re.findall(r"^(\S.*)$(?!\n +\S)", body, re.M)


def faults_of(name, value):
    if not (callable(value) or isinstance(value, property)):
        return
    docstring = inspect.getdoc(value)
    if not docstring or (inspect.isclass(value) and not value.__doc__):
        yield f"{name} has no docstring"
        return
    for entry in bare_entries(docstring):
        yield f"{name} has no description under {entry!r}"
    if callable(value):
        arguments = inspect.signature(getattr(value, "py_func", value)).parameters
        if missing := arguments.keys() - described_names(docstring) - {"self"}:
            yield f"{name} does not describe {sorted(missing)}"


@pytest.mark.parametrize("module", [*MODULES, "capi"])
def test_each_public_name_has_a_docstring_that_describes_its_arguments(module):
    found = public_objects(module, importlib.import_module(f"steepest.{module}"))
    assert [fault for name, value in found for fault in faults_of(name, value)] == []


def test_the_functions_at_the_top_describe_their_arguments():
    names = set(steepest.__all__) - set(MODULES)
    assert [fault for name in names for fault in faults_of(name, getattr(steepest, name))] == []


def test_an_argument_that_is_only_mentioned_is_not_described():
    def scale(X, factor):
        """Multiply X by factor.

        Parameters
        ----------
        X : array
            The numbers.
        """

    assert list(faults_of("scale", scale)) == ["scale does not describe ['factor']"]


def test_an_entry_needs_more_than_a_name_and_a_type():
    def scale(X, factor):
        """Multiply X by factor.

        Parameters
        ----------
        X : array
        factor : float
            Any number.

        Attributes
        ----------
        n_calls : int

        Returns
        -------
        ndarray

        Examples
        --------
        >>> scale(2, 3)
        6
        """

    assert list(faults_of("scale", scale)) == [
        "scale has no description under 'X : array'",
        "scale has no description under 'n_calls : int'",
        "scale has no description under 'ndarray'",
    ]
