"""Prints the project's requirements and those of one extra, so that pip needs no build for them.

With a second argument, "oldest", the project's own are pinned to their lower bounds.
"""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path


def requirements(extras: dict[str, list[str]], name: str) -> Iterator[str]:
    for requirement in extras[name]:
        if requirement.startswith("steepest["):
            for other in requirement.removeprefix("steepest[").removesuffix("]").split(","):
                yield from requirements(extras, other)
        else:
            yield requirement


if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for own in project["dependencies"]:
        print(own.replace(">=", "==") if sys.argv[2:] == ["oldest"] else own)
    print(*requirements(project["optional-dependencies"], sys.argv[1]), sep="\n")
