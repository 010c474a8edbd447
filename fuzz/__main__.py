"""Usage: python -m fuzz TARGET CORPUS [LIBFUZZER FLAGS]"""

import importlib
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

if __name__ == "__main__":
    with atheris.instrument_imports(include=["steepest"]):
        target, seeds = importlib.import_module("fuzz.targets").TARGETS[sys.argv[1]]
    for number, seed in enumerate(seeds()):
        Path(sys.argv[2], f"seed{number}").write_bytes(seed)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv[1:], lambda data: target(data, Path(folder)))
        atheris.Fuzz()
