"""The programs in docs/examples, each with no more than its role's token."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from conductor import Client
from conductor.local.children import Child
from tests.support.access import SECRETS, TOKENS
from tests.support.servers import wait_until

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
HOSTS = [{"name": f"h{i}", "inventory": {"vcpu": 4, "memory_mb": 4096}} for i in range(1, 5)]


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def command(name, *words):
    return [sys.executable, str(EXAMPLES / f"{name}.py"), *words]


def as_role(cell, role):
    return cell.env | {"SCHEDULER_TOKEN": SECRETS[role]}


@pytest.fixture
def guarded(start_cell):
    cell = start_cell(tokens=TOKENS)
    cell.client.close()
    cell.client = Client(cell.url, SECRETS["operator"], retry_s=0)
    return cell


def test_the_upstream_service_retries_a_failed_boot_elsewhere(guarded):
    guarded.add_hosts(*HOSTS)
    boot = ["sh", "-c", 'echo "booting $1 on $0"; test "$0" != h1']
    words, env = command("upstream_service", "vm-1", *boot), as_role(guarded, "service")

    printed = subprocess.check_output(words, env=env, text=True).splitlines()

    assert printed == ["booting vm-1 on h1", "booting vm-1 on h2", "vm-1 is active on h2"]
    assert [host.used["vcpu"] for host in guarded.client.hosts()] == [0, 1, 0, 0]


def test_the_upstream_service_gives_up_holding_nothing(cell):
    cell.add_hosts(*HOSTS)
    tried = []

    failure = example("upstream_service")["create"](cell.client, "vm-1", tried.append)

    assert (failure.reason, tried) == ("attempts_exhausted", ["h1", "h2", "h3"])
    assert [host.instances for host in cell.client.hosts()] == [0] * 4


def test_the_host_agent_registers_and_reports(guarded, tmp_path):
    words = command("host_agent", "own", "printf", r"stray vm\n\n")
    agent = Child(words, as_role(guarded, "agent"), tmp_path / "log")
    try:
        wait_until(lambda: any(host.free for host in guarded.client.hosts()))
    finally:
        agent.stop()

    host = guarded.client.host("own")
    assert host.capacity["vcpu"] == 4 * os.cpu_count()
    assert host.free["disk_gb"] <= host.capacity["disk_gb"]
    assert "stray vm" in str(guarded.client.call("GET", "audit", grace_s=0)["findings"])


def test_the_host_agent_keeps_an_operators_changes(cell):
    cell.client.put_host(HOSTS[0] | {"attributes": {"rack": "r7"}})
    example("host_agent")["report"](cell.client, "h1", [])
    host = cell.client.host("h1")
    assert (host.attributes["rack"], list(host.free)) == ("r7", ["disk_gb"])


def test_the_host_agent_stops_when_it_is_refused(guarded, monkeypatch):
    monkeypatch.setenv("SCHEDULER_URL", guarded.url)
    monkeypatch.setenv("SCHEDULER_TOKEN", SECRETS["agent"])
    with pytest.raises(SystemExit, match="only for its own host"):
        example("host_agent")["main"]("other", ["true"])


def test_plain_kombu_places_through_the_broker(start_cell, broker_url):
    cell = start_cell(broker_url=broker_url)
    cell.add_hosts(HOSTS[0])
    cell.client.place({"instance_ids": ["vm-0"], "resources": {"vcpu": 1}})

    event = example("plain_kombu")["place"](broker_url, cell.settings.cell, "vm-1")

    assert event["selections"] == [{"instance_id": "vm-1", "host": "h1", "pools": {}}]
    assert cell.client.instance("vm-1").claim == event["request_id"]


def resize_by_preempting(client, name):
    client.put_host({"name": "gpus", "inventory": {"gpu": 2}})
    client.adopt(name, {"host": "gpus", "resources": {"gpu": 1}})
    client.adopt("spot", {"host": "gpus", "resources": {"gpu": 1}, "preemptible": True})
    resize = {"action": "resize", "instance_ids": [name], "resources": {"gpu": 2}}
    request_id = client.submit(resize | {"priority": 1, "preempt": True, "wait_s": 600})
    wait_until(lambda: client.instance("spot").preempted_by)
    client.release("spot")
    assert client.outcome(request_id, timeout=60).cause == "preemption"


def test_the_mover_aborts_a_move_that_fails_and_confirms_the_next(guarded, tmp_path):
    guarded.add_hosts(*HOSTS)
    guarded.client.adopt("vm-1", {"host": "h1", "resources": {"vcpu": 1}})
    migrate = ["sh", "-c", 'test "$0 $1 $2 $3" = "drain vm-1 h1 h3"']
    mover = Child(command("mover", *migrate), as_role(guarded, "service"), tmp_path / "log")
    try:
        wait_until(mover.log.read_text)
        resize_by_preempting(guarded.client, "grows")
        name = guarded.client.start_operation({"kind": "drain", "hosts": ["h1"]}).operation_id
        wait_until(lambda: guarded.client.operation(name).state == "finished")
    finally:
        mover.stop()
    assert guarded.client.operation(name).aborted == {"vm-1": ["h2"]}
    assert guarded.client.instance("vm-1").host == "h3"
    assert guarded.client.instance("grows").state == "moving", "that is for its caller to finish"
