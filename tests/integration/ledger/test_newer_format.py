"""A release leaves alone a ledger that a later one has written."""

import json
import subprocess
import sys

import pytest

from conductor import ApiError
from conductor.clouds import read_fleet
from conductor.files.report import BadInput
from scheduler_worker.ledger.server import FORMAT
from tests.support.cells import ThreadCell
from tests.support.servers import free_port

NEWER = FORMAT + 1


def stored(ledger):
    return {key: ledger.client.dump(key) for key in ledger.client.keys(ledger.key("*"))}


@pytest.mark.parametrize(
    "words", [["scheduler_worker", "--metrics-port"], ["conductor", "serve", "--port"]], ids=str
)
def test_a_process_refuses_to_start(redis_server, words):
    cell = ThreadCell(redis_server.url)
    cell.ledger.client.set(cell.ledger.key("format"), NEWER)
    before = stored(cell.ledger)
    command = [sys.executable, "-m", *words, str(free_port())]
    run = subprocess.run(command, env=cell.env, capture_output=True, text=True, timeout=200)
    assert run.returncode == 1
    assert f"has format {NEWER}, and this release knows only {FORMAT}: upgrade it" in run.stderr
    assert "Traceback" not in run.stderr
    assert stored(cell.ledger) == before


def test_a_running_process_stops_writing(start_cell):
    cell = start_cell(workers=0)
    cell.ledger.client.set(cell.ledger.key("format"), NEWER)
    with pytest.raises(ApiError, match=f"newer format {NEWER}") as refusal:
        cell.client.put_host({"name": "h1", "inventory": {"vcpu": 1}})
    assert refusal.value.status == cell.http.get("/readyz").status_code == 503
    assert list(cell.client.hosts()) == []


def test_a_newer_export_is_not_imported(tmp_path):
    path = tmp_path / "export.jsonl"
    path.write_text(json.dumps({"saved": "format", "format": NEWER}))
    with pytest.raises(BadInput, match=f"line 1: .* is {NEWER}, and this release knows only"):
        read_fleet([path])
