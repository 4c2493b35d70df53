"""Prints pip constraints that hold each dependency at the lowest version allowed."""

import re
import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        found = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
        assert found, f"{requirement} needs a lower bound"
        print(*found.groups(), sep="==")
