"""Writes the generated parts of docs/performance.md. As a module, it sums up the tables there."""

import importlib.metadata
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks import chart
from benchmarks.report import PEER_PACKAGES, times_as_fast

_DOCS = Path(__file__).parent.parent / "docs"
_PAGE = _DOCS / "performance.md"
# The note of a row that is a mean over many cases names the worst of them.
_WORST = re.compile(r"worst ([\d.]+)x(?:, against (.*?))?: (.*)")


class Race(NamedTuple):
    ratio: float
    family: str
    work: str
    peer: str
    note: str


def write_block(name, text):
    before, start, rest = _PAGE.read_text("utf-8").partition(f"<!-- {name} -->\n")
    assert start, f"{_PAGE} has no place for {name}"
    _PAGE.write_text(f"{before}{start}{text}\n{rest[rest.index('<!-- end -->') :]}", "utf-8")


def write_versions():
    names = ["scikit-learn", "SciPy", *PEER_PACKAGES.values()]
    versions = (f"{name} {importlib.metadata.version(name)}" for name in names)
    write_block("versions", f"The versions are {', '.join(versions)}.")


def _races():
    """Yield each row with a ratio. Its family is the heading of its section."""
    for line in _PAGE.read_text("utf-8").splitlines():
        if line.startswith("## "):
            family = line.removeprefix("## ")
        elif "x** |" in line:
            work, _, _, peer, _, ratio, note = (cell.strip() for cell in line.split("|")[1:-1])
            worst = _WORST.search(note)
            yield Race(float(ratio.strip("*x")), family, work, peer, "" if worst else note)
            if worst:
                yield Race(float(worst[1]), family, f"{work}: {worst[3]}", worst[2] or peer, "")


def _slower_table(races):
    lines = ["| ratio | family | work | fastest peer | note |", "|---" * 5 + "|"]
    for ratio, family, *cells in sorted(race for race in races if race.ratio < 1):
        link = f"[{family}](#{family.lower().replace(' ', '-')})"
        lines.append(f"| {' | '.join([times_as_fast(ratio), link, *cells])} |")
    return "\n".join(lines)


def summarise():
    races = list(_races())
    write_block("slower", _slower_table(races))
    ratios = {}
    for race in races:
        ratios.setdefault(race.family, []).append(race.ratio)
    chart.draw(ratios, _DOCS / "img" / "speed.png")


if __name__ == "__main__":
    summarise()
