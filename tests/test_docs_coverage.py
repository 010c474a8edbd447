"""The manual is whole: its links lead to every page, and its pages to every estimator."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import pytest

import steepest

ROOT = Path(__file__).parent.parent.resolve()
DOCS = ROOT / "docs"
PACKAGES = [name for name in steepest.__all__ if inspect.ismodule(getattr(steepest, name))]


def links_of(page):
    """Return the file and the anchor of each link within the project."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def nodes_of(page):
    """Yield the syntax nodes of all the page's examples."""
    for language, code in re.findall(r"```(python|pycon)\n(.*?)```", page.read_text("utf-8"), re.S):
        source = doctest.script_from_examples(code) if language == "pycon" else code
        yield from ast.walk(ast.parse(source))


def names_used_in(page):
    """Return the full name of everything of steepest's that the examples use, imports aside."""
    imported = {"steepest": "steepest"}
    used = set()
    for node in nodes_of(page):
        if isinstance(node, ast.ImportFrom):
            imported |= {own.asname or own.name: f"{node.module}.{own.name}" for own in node.names}
        elif isinstance(node, ast.Name | ast.Attribute):
            first, dot, rest = ast.unparse(node).partition(".")
            if first in imported:
                used.add(imported[first] + dot + rest)
    return used


def test_every_page_can_be_reached_from_the_manuals_first():
    reached = set()
    waiting = [DOCS / "index.md"]
    while waiting:
        page = waiting.pop()
        if page.suffix == ".md" and page not in reached:
            reached.add(page)
            waiting += [target for target, _ in links_of(page)]
    assert set(DOCS.rglob("*.md")) - reached == set()
    assert DOCS / "index.md" in dict(links_of(ROOT / "README.md"))


# The site's build checks the links of the pages under docs/.
@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"])
def test_the_links_outside_the_site_lead_somewhere(page):
    links = links_of(ROOT / page)
    assert links
    for target, anchor in links:
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_every_estimator_has_an_example_in_a_guide():
    learners = {
        f"steepest.{package}.{name}"
        for package in PACKAGES
        for name, member in inspect.getmembers(getattr(steepest, package), inspect.isclass)
        if name in getattr(steepest, package).__all__
        and (hasattr(member, "fit") or hasattr(member, "select"))
    }
    assert {"steepest.latent.IndianBuffet", "steepest.rl.UCB1", "steepest.dask.PCA"} <= learners
    used = set().union(*map(names_used_in, DOCS.glob("*.md")))
    assert sorted(learners - used) == []


def test_the_api_reference_covers_every_public_name():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("api/*.md"))
    covered = set(re.findall(r"^::: steepest\.(\w+)", text, re.M))
    assert covered == {*steepest.__all__, "capi"} - {"__version__"}


def test_the_surveys_table_names_public_things():
    names = re.findall(r"`(\w+)\.(\w+)`", (DOCS / "survey.md").read_text("utf-8"))
    assert len(names) > 40
    assert [name for module, name in names if name not in getattr(steepest, module).__all__] == []
