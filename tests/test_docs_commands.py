"""Runs the manual's commands, and the pages whose examples need a download."""

import io
import re
import shlex
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from examples import imdb
from steepest import _cli
from tests.test_docs import run_session

DOCS = Path(__file__).parent.parent / "docs"
BLOCK = re.compile(r"```(console|python|pycon)\n(.*?)```", re.S)
COMMAND = re.compile(r"^\$ (.*)\n", re.M)
NUMBER = re.compile(r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")
# A fit stops at a tolerance, so another CPU may move a last digit, or a few rows of many.
FIGURE_MARGIN = 0.005
COUNT_MARGIN = 0.03


def matches(shown, printed):
    """The words must be the same, and the numbers close."""
    if NUMBER.sub("#", shown).split() != NUMBER.sub("#", printed).split():
        return False
    for first, second in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True):
        expected, found = (float(number.replace(",", "")) for number in (first, second))
        margin = FIGURE_MARGIN if "." in first else COUNT_MARGIN * abs(expected)
        if abs(found - expected) > margin:
            return False
    return True


def run_command(command, shown):
    match shlex.split(command):
        case ["cat", name]:  # how a page gives its reader a file
            Path(name).write_text(shown, "utf-8")
            print(shown)
        case ["python", "-m", "examples.imdb"]:
            try:
                imdb.main()
            except subprocess.CalledProcessError as error:
                pytest.skip(f"the reviews cannot be downloaded: {error}")
        case ["steepest", *arguments]:
            assert _cli.main(arguments) == 0
        case _:
            pytest.fail(f"this test cannot run {command!r}")


def check_commands(block):
    _, *pieces = COMMAND.split(block)
    for command, shown in zip(pieces[::2], pieces[1::2], strict=True):
        terminal = io.StringIO()
        with redirect_stdout(terminal), redirect_stderr(terminal):
            run_command(command, shown)
        assert matches(shown, terminal.getvalue()), f"$ {command}\n{terminal.getvalue()}"


def check_page(page):
    blocks = BLOCK.findall((DOCS / page).read_text("utf-8"))
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "console":
            check_commands(code)
        elif language == "python":
            exec(code, names)
        else:
            differences = run_session(code, names, page)
            assert not differences, "".join(differences)


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", ["tutorial-reviews.md", "command-line.md", "review-files.md", "from-fasttext.md"]
)
def test_the_commands_print_what_the_page_shows(page):
    check_page(page)


def test_the_encoders_examples_print_what_they_show():
    from tests.text.encoders import real_encoder  # which skips without the extra

    real_encoder()
    check_page("encoder.md")


def test_another_word_or_figure_does_not_match():
    assert matches("accuracy 0.918 on 3,988", "accuracy  0.917 on 3,990")
    assert not matches("accuracy 0.918", "accuracy 0.908")
    assert not matches("6 rows", "7 rows")
    assert not matches("6 rows", "6 texts")
