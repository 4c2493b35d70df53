"""The files in deploy/, and the commands and settings that they give each process."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
DOCS = DEPLOY.parent / "docs"


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def alerts():
    rules = [rule for group in load("prometheus/alerts.yml")["groups"] for rule in group["rules"]]
    return {rule["alert"]: rule for rule in rules if "alert" in rule}


def dashboard():
    return json.loads((DEPLOY / "grafana/dashboards/vm-scheduler.json").read_text())


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(
        f"needs {names[0]} on PATH"
    )


def run(name, *words, **options):
    """All that a tool printed. It must succeed."""
    command = [program(str(name)), *map(str, words)]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, text=True, timeout=200, **output, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def make_secrets(file):
    run("sh", DEPLOY / "make-secrets.sh", file)
    return dict(line.split("=") for line in file.read_text().splitlines())


def compose_services(secrets):
    def value(found):
        name, operator, default = found.groups()
        return secrets.get(name, default) if operator == "-" else secrets[name]

    text = (DEPLOY / "compose.yaml").read_text()
    return yaml.safe_load(re.sub(r"\$\{(\w+):([-?])([^}]*)\}", value, text))["services"]


def pod_container(name):
    deployment = next(yaml.safe_load_all((DEPLOY / f"kubernetes/{name}.yaml").read_text()))
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    return container


def unit_command(name):
    text = (DEPLOY / "systemd" / name).read_text()
    return shlex.split(re.search("^ExecStart=(.*)", text, re.MULTILINE)[1])


def example(page, language, holding):
    """The one block of code on a page of the docs that holds these words."""
    blocks = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    [block] = [each for each in blocks if holding in each]
    return block
