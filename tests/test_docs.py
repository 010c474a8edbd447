import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import steepest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a download or the files of their commands, so test_docs_commands.py runs them.
RUN_WITH_COMMANDS = ("tutorial-reviews.md", "encoder.md", "from-fasttext.md")
# A block of `python` must run. One of `pycon` must also print what it shows.
EXAMPLES = {
    page.name: re.findall(r"```(python|pycon)\n(.*?)```", page.read_text("utf-8"), re.S)
    for page in PAGES
    if page.name not in RUN_WITH_COMMANDS
}


def run_session(code, names, page):
    session = doctest.DocTestParser().get_doctest(code, {}, page, page, 0)
    session.globs = names
    report = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
    outcome = runner.run(session, out=report.append, clear_globs=False)
    assert outcome.attempted > 0
    return report


@pytest.mark.parametrize("page", [page for page, examples in EXAMPLES.items() if examples])
def test_the_examples_run_and_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, names, differences = steepest.get_config(), {}, []
    try:
        for language, code in EXAMPLES[page]:
            if language == "python":
                exec(code, names)
            else:
                differences += run_session(code, names, page)
    finally:
        steepest.set_config(**before)
        plt.close("all")
    assert not differences, "".join(differences)
