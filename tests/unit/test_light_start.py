"""The client and the commands start without the servers' libraries."""

import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from conductor.cli import app

HEAVY = {"numpy", "kombu", "redis", "fastapi", "lark", "structlog", "prometheus_client"}


@pytest.mark.parametrize("statement", ["from conductor import Client", "import conductor.cli"])
def test_nothing_heavy_is_loaded(statement):
    program = f"{statement}; import sys; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "httpx" in loaded
    assert loaded & HEAVY == set()


def test_the_command_tells_its_version():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"conductor {version('vm-scheduler')}\n")
