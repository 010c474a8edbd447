"""Skips, by name, the tests that need an extra which has no release for the versions under test.

The need shows in many ways: in an import, a docstring, a page of the manual or a child process.
All of them leave Python's own words in the report of the failure.
"""

import importlib.util
import sys

import pytest

LAGGING = ("numba", "onnxruntime", "skl2onnx")


def forget_module(path):
    """pytest keeps a module whose import stopped halfway, which hides the cause from others."""
    for name, module in list(sys.modules.items()):
        if getattr(getattr(module, "__spec__", None), "origin", None) == str(path):
            del sys.modules[name]


class Skipper:
    def __init__(self):
        self.absent = [name for name in LAGGING if importlib.util.find_spec(name) is None]

    def excused(self, report):
        for name in self.absent:
            if report.failed and f"No module named '{name}'" in report.longreprtext:
                report.outcome = "skipped"
                report.longrepr = (report.fspath, 0, f"{name} is not installed")
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        report = self.excused((yield))
        if report.skipped:
            forget_module(collector.path)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        return self.excused((yield))
