"""Prints the project's requirements and those of one extra, so that pip needs no build for them.

The extra may be "none". With a second argument, "oldest", the project's own requirements are pinned
to their lower bounds.
"""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path


def requirements(extras: dict[str, list[str]], name: str) -> Iterator[str]:
    for requirement in extras[name]:
        if requirement.startswith("steepest["):
            others, _, marker = requirement.removeprefix("steepest[").partition("]")
            for other in others.split(","):
                yield from (each + marker for each in requirements(extras, other))
        else:
            yield requirement


if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for own in project["dependencies"]:
        print(own.replace(">=", "==") if sys.argv[2:] == ["oldest"] else own)
    extras = project["optional-dependencies"] | {"none": []}
    print(*requirements(extras, sys.argv[1]), sep="\n")
