"""Skips, by name, the tests that need an extra which has no release for this Python or NumPy.

The need shows in many ways: in an import, a docstring, a page of the manual or a child process.
All of them leave Python's own words in the report of the failure.
"""

import importlib.util

import pytest

LAGGING = ("numba", "onnxruntime")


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
    def pytest_make_collect_report(self):
        return self.excused((yield))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        return self.excused((yield))
