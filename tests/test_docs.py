import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import steepest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S) for page in PAGES
}


@pytest.mark.parametrize("page", [page for page, examples in EXAMPLES.items() if examples])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before, names = steepest.get_config(), {}
    try:
        exec("\n".join(EXAMPLES[page]), names)
    finally:
        steepest.set_config(**before)
        plt.close("all")
    assert len(names) > 1


def test_the_surveys_table_names_public_things():
    names = re.findall(r"`(\w+)\.(\w+)`", (ROOT / "docs" / "survey.md").read_text("utf-8"))
    assert len(names) > 40
    assert [name for module, name in names if name not in getattr(steepest, module).__all__] == []


def test_the_readme_links_every_page():
    assert set(re.findall(r"\(docs/(.*?md)\)", PAGES[0].read_text("utf-8"))) == {
        p.name for p in PAGES[1:]
    }
