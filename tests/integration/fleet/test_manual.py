"""The page on governing the fleet, replayed."""

import re
from pathlib import Path

from tests.support.shorthand import conductor, lines

PAGE = (Path(__file__).parents[3] / "docs" / "governing.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_each_command_prints_what_the_page_shows(cell, tmp_path):
    fleet, rules = tmp_path / "fleet.yaml", tmp_path / "rules.yaml"
    for file, text in zip((fleet, rules), blocks("yaml"), strict=True):
        file.write_text(text)
    conductor(cell, f"import {fleet}")
    examples = "".join(blocks("console")).split("$ conductor ")[1:]
    assert examples
    for example in examples:
        command, *shown = example.splitlines()
        done = conductor(cell, command)
        printed = lines(done) + done.stderr.splitlines()
        assert printed == [" ".join(line.split()) for line in shown if line], command

    offline = conductor(None, f"plan ci --vcpu 1 --project ci --fleet {fleet} --fleet {rules}")
    assert lines(offline)[0] == "Would place ci on b2"
