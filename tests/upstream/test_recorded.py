from pathlib import Path

import pytest

from tests.upstream.peers import FILES
from tests.upstream.recorded import CAUSES, FOLDER, covers, read_failures

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("module", sorted(path.stem for path in FOLDER.glob("*.toml")))
def test_each_failure_has_a_known_cause_and_each_difference_a_page(module):
    assert module in FILES
    for failure in read_failures(module):
        assert failure["cause"] in CAUSES
        assert failure["tests"]
        if failure["cause"] == "difference":
            assert failure["why"]
            assert (DOCS / failure["page"].partition("#")[0]).is_file()


def test_a_name_covers_its_parameters_and_no_longer_name():
    assert covers("test_fit", "test_fit[sag-0.5]")
    assert covers("test_fit[*sag*]", "test_fit[1-saga]")
    assert not covers("test_fit", "test_fit_twice")
    assert not covers("test_fit[sag]", "test_fit[s]")
