"""Keeps each file's rows in `.benchmarks/`, so that one file or one test can be run again."""

import json
from pathlib import Path

_FOLDER = Path(__file__).parent.parent / ".benchmarks"


def _write(name, rows_by_test):
    _FOLDER.mkdir(exist_ok=True)
    (_FOLDER / f"{name}.json").write_text(json.dumps(rows_by_test, indent=1), "utf-8")


def start_afresh(name, tests):
    """Forget the file's rows, as all its tests are about to run."""
    _write(name, dict.fromkeys(tests))


def keep(name, test, rows):
    """Store a test's rows. Return those of the whole file, or None while any are lacking."""
    path = _FOLDER / f"{name}.json"
    if not path.exists():
        return None
    rows_by_test = json.loads(path.read_text("utf-8")) | {test: rows}
    _write(name, rows_by_test)
    if None in rows_by_test.values():
        return None
    return [row for own in rows_by_test.values() for row in own]
