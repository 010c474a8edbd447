"""Runs the tests that ship with scikit-learn and hmmlearn, on steepest's classes.

    python -m tests.upstream [FILE ...] [PYTEST OPTIONS]

A file is the end of a module's name, as ``test_ridge``. Only tests that build one of our classes
count. The run fails if one of those fails with no cause on record.
"""

import collections
import functools
import importlib.util
import itertools
import os
import sys
from pathlib import Path

import pytest
import sklearn

from tests.upstream.peers import FILES, MAIN_FILES, shared_classes
from tests.upstream.reach import mentions
from tests.upstream.recorded import CAUSES, cause_of, read_failures

_CACHE = Path(__file__).parents[2] / ".pytest_cache" / "upstream"
_UNEXPLAINED = "no cause"
_COLUMNS = ("passed", "failed", *CAUSES, _UNEXPLAINED)
_ERROR_WIDTH = 200


def _parameters(item):
    return list(item.callspec.params.values()) if hasattr(item, "callspec") else []


class Substitution:
    """A pytest plugin that gives the peers' public names to our classes, and keeps the score."""

    def __init__(self):
        self.pairs = shared_classes()
        self.classes = tuple(pair.ours for pair in self.pairs.values())
        self.has_built = False
        self.counts = collections.defaultdict(collections.Counter)
        self.unexplained = []

    def pytest_sessionstart(self):
        for name, pair in self.pairs.items():
            pair.ours.__init__ = self._noticed(pair.ours.__init__)
            setattr(pair.peer_module, name, pair.ours)

    def _noticed(self, constructor):
        @functools.wraps(constructor)
        def construct(*args, **kwargs):
            self.has_built = True
            constructor(*args, **kwargs)

        return construct

    def _may_build(self, item):
        definitions = itertools.chain(*item._fixtureinfo.name2fixturedefs.values())
        fixtures = [definition.func for definition in definitions]
        starts = [item.function, item.cls, *fixtures, *_parameters(item)]
        return mentions(starts, self.pairs, item.module)

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(self._may_build, items)

    def pytest_runtest_logstart(self):
        self.has_built = False

    def pytest_runtest_makereport(self, item, call):
        is_given = any(isinstance(value, self.classes) for value in _parameters(item))
        module = item.module.__name__
        if not (self.has_built or is_given) or call.when == "teardown":
            return
        if call.excinfo is None:
            self.counts[module]["passed"] += call.when == "call"
        elif not _is_excused(item, call.excinfo):
            self._count_failure(module, item.nodeid.partition("::")[2], call.excinfo)

    def _count_failure(self, module, test, error):
        cause = cause_of(test, _failures_of(module)) or _UNEXPLAINED
        self.counts[module].update(["failed", cause])
        if cause == _UNEXPLAINED:
            message = " ".join(error.exconly().split())[:_ERROR_WIDTH]
            self.unexplained.append(f"{module.rpartition('.')[2]}: {test}: {message}")


_failures_of = functools.cache(read_failures)


def _is_excused(item, error):
    """Say whether upstream itself skips the test, or expects it to fail."""
    if error.errisinstance((pytest.skip.Exception, pytest.xfail.Exception)):
        return True
    return any(not mark.args or mark.args[0] for mark in item.iter_markers("xfail"))


def _print_counts(counts):
    rows = dict(counts)
    if counts.keys() >= set(MAIN_FILES):
        main = (counts[module] for module in MAIN_FILES)
        rows[f"the first {len(MAIN_FILES)} files"] = sum(main, collections.Counter())
    if len(counts) > 1:
        rows["all"] = sum(counts.values(), collections.Counter())
    width = max(map(len, FILES))
    print(" " * width, "share", *_COLUMNS, sep="  ")
    for name, count in rows.items():
        share = count["passed"] / max(count["passed"] + count["failed"], 1)
        cells = [f"{count[column]:{len(column)}}" for column in _COLUMNS]
        print(f"{name:{width}}", f"{share:5.0%}", *cells, sep="  ")


def _module_named(name):
    for module in FILES:
        if f".{module}".endswith(f".{name}"):
            return module
    sys.exit("\n".join([f"{name} is none of these files:", *FILES]))


def main(arguments):
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
    modules = [_module_named(name) for name in names] or FILES
    paths = [importlib.util.find_spec(module).origin for module in modules]
    packages = Path(sklearn.__file__).parents[1]
    # Our own settings, which turn warnings into errors, are not the ones these tests expect.
    settings = ["-c", os.devnull, f"--rootdir={packages}", f"--confcutdir={packages}"]
    settings += ["-o", f"cache_dir={_CACHE}", "--continue-on-collection-errors"]
    output = ["--quiet", "--tb=no", "-rE", "--disable-warnings"]
    plugin = Substitution()
    status = pytest.main([*paths, *settings, *output, *arguments[len(names) :]], [plugin])
    if plugin.unexplained:
        print("\nFailures with no cause on record:", *plugin.unexplained, sep="\n")
    print()
    _print_counts(plugin.counts)
    silent = [module for module in modules if module not in plugin.counts]
    if silent:
        print("No test ran in", ", ".join(silent))
    has_finished = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return 0 if has_finished and not plugin.unexplained and not silent else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
