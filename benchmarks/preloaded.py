"""What each heat's child process inherits, so that it is imported and compiled only once."""

import contextlib

import sklearn.linear_model
import sklearn.svm  # noqa: F401

from benchmarks.decision_peers import compile_quantecon

with contextlib.suppress(ModuleNotFoundError):
    compile_quantecon()
