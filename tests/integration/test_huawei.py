"""The main job on a real fleet, with the real commands, and proof that its judge can fail."""

import json
import subprocess
import sys
from hashlib import sha1

import msgpack
import pytest

from conductor import Client
from conductor.local.children import Child
from scheduler_worker.bus import Delivery
from scheduler_worker.bus.connect import MSGPACK
from scheduler_worker.ledger import connection
from scheduler_worker.ledger.scripts import Script, script
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import decode
from tests.support.cells import clean_env
from tests.support.checker import SELECTED, Record, check
from tests.support.servers import free_port, wait_until

CONDUCTOR = [sys.executable, "-m", "conductor"]


def records(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture(params=["redis", "rabbit"])
def dev_env(request, shared_data, tmp_path):
    """The environment for clients of a running `conductor dev`."""
    port, log = free_port(), tmp_path / "dev.log"
    env = clean_env() | {"SCHEDULER_URL": f"http://127.0.0.1:{port}"}
    if request.param == "rabbit":
        env["SCHEDULER_BROKER_URL"] = request.getfixturevalue("rabbit_server").url
    options = ["--workers", "4", "--port", str(port), "--data-dir", str(tmp_path), "--quiet"]
    dev = Child([*CONDUCTOR, "dev", *options], env, log)
    try:
        wait_until(lambda: "Ready" in log.read_text() or not dev.is_alive(), 150)
        assert dev.is_alive(), log.read_text()
        yield env
    finally:
        dev.stop()


@pytest.mark.slow
def test_four_workers_place_a_real_sequence(dev_env, shared_data):
    hosts, requests = (shared_data / "huawei" / f"{n}.jsonl" for n in ("hosts", "requests-c1"))

    def run(*words):
        return subprocess.run([*CONDUCTOR, *words], env=dev_env, capture_output=True, text=True)

    imported = run("import", hosts)
    assert imported.returncode == 0, imported.stderr
    placing = run("place", "--file", requests, "--json")
    record = Record(records(hosts.read_text()), requests=records(requests.read_text()))
    record.answers = records(placing.stdout)
    with Client(dev_env["SCHEDULER_URL"]) as client:
        after = None
        while (page := client.call("GET", "events", after=after))["items"]:
            record.events, after = record.events + page["items"], page["next"]
        record.instances = list(client.items("instances"))
        assert client.call("GET", "audit")["findings"] == []

    assert len(record.answers) == len(record.events) == 4998, placing.stderr
    assert check(record) == []
    placed = sum(event["type"] == SELECTED for event in record.events)
    print(f"{placed:,} placed")
    assert placed >= 4900
    assert placing.returncode == (placed < 4998)


def take_out(monkeypatch, check_name):
    """Have the commit script skip one of its checks."""
    source = script("commit").source
    head = next(line for line in source.splitlines() if f"local function {check_name}(" in line)
    source = source.replace(head, f"{head} do return false end")
    unguarded = Script(source, sha1(source.encode()).hexdigest())
    monkeypatch.setattr(connection, "script", lambda n: unguarded if n == "commit" else script(n))


@pytest.mark.parametrize(
    ("check_name", "expected"),
    [(None, []), ("overfilled", ["overcommit"]), ("breaks_a_group", ["broken_group"])],
)
def test_the_checker_fails_without_the_commits_guard(start_cell, monkeypatch, check_name, expected):
    if check_name:
        take_out(monkeypatch, check_name)
    cell, hosts = start_cell(workers=0), [{"name": "h1", "inventory": {"vcpu": 8, "gpu": 1}}]
    cell.add_hosts(*hosts)
    apart = {"resources": {"vcpu": 1}, "groups": [{"name": "db", "policy": "anti-affinity"}]}
    requests = [
        {"request_id": name, "instance_ids": [name], **wants}
        for worker in "ab"
        for name, wants in ((f"{worker}-db", apart), (f"{worker}-ml", {"resources": {"gpu": 1}}))
    ]

    # Two workers plan on the same state before either commits.
    racers = []
    for batch in (requests[:2], requests[2:]):
        cycle = Cycle(cell.ledger, WorkerMetrics())
        progress = Progress(decode(Delivery(msgpack.packb(batch), MSGPACK)))
        racers.append((cycle, cycle.plan(progress.items), progress))
    for cycle, planned, progress in racers:
        cycle.commit(planned, progress)
        cycle.run(progress)

    found = check(Record(hosts, requests=requests, events=cell.events()))
    assert [finding.kind for finding in found] == expected
