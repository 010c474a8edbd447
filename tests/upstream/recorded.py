"""Reads ``causes/``, which says why each upstream test that still fails does so.

``causes/<module>.toml`` has a ``[[failure]]`` table for each reason:

- ``cause``: "wording", "private name", "seed" or "difference";
- ``tests``: their names. One with no brackets covers every parameter, and ``*`` is any text;
- ``why``: a sentence, which a difference must have;
- ``page``: for a difference, the page of the manual that gives it.
"""

import re
import tomllib
from pathlib import Path

CAUSES = ("wording", "private name", "seed", "difference")
FOLDER = Path(__file__).parent / "causes"


def read_failures(module):
    path = FOLDER / f"{module}.toml"
    return tomllib.loads(path.read_text("utf-8")).get("failure", []) if path.exists() else []


def covers(pattern, test):
    expression = ".*".join(map(re.escape, pattern.split("*")))
    return re.fullmatch(rf"{expression}(\[.*\])?", test, re.DOTALL) is not None


def cause_of(test, failures):
    for failure in failures:
        if any(covers(pattern, test) for pattern in failure["tests"]):
            return failure["cause"]
    return None
