import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("steepest", "sklearn"),
        ("steepest.linear", "sklearn.linear_model"),
        ("steepest.neural", "torch"),
    ],
)
def test_import_time(race, ours, theirs):
    pytest.importorskip(theirs)

    def importer(module):
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    race(
        f"start Python and `import {ours}`",
        importer(ours),
        {f"`{theirs}`": importer(theirs)},
        lambda *_: None,
    )
