"""What subscribers hear of hosts and repairs."""

import subprocess
import sys

from scheduler_worker.ledger import owners
from scheduler_worker.ledger.connection import pack, unpack
from scheduler_worker.ledger.unfinished import unfinished
from tests.support.by_hand import ByHand
from tests.support.cells import ThreadCell
from tests.support.commits import RELEASED, unpacked
from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    host,
    lines,
    rejected,
    result,
    status,
)

RELEASED_READER = """
from conductor import Subscriber

with Subscriber("old") as subscriber:
    print("listening", flush=True)
    for event in subscriber.events(idle_s=60):
        print(event.type, event.cell, event.request_id, event.instance_ids)
        if event.type == "host.removed":
            break
"""


def heard(cell):
    return [f"{each['type']} {each['host']}" for each in cell.events() if "host" in each]


def test_each_change_of_state_is_told_once_whatever_the_conductors(start_cell):
    cell = start_cell(workers=0)
    with ThreadCell(**cell.options).start(workers=0):
        cell.add_hosts(host("h1", heartbeat_s=0.05), host("h2"))
        wait_until(lambda: heard(cell))
        assert owners.announce_silent(cell.ledger, 10) == []
        for reason in ("fan", "fan", "disk"):
            cell.client.cordon("h1", reason)
        cell.client.uncordon("h1")
        assert heard(cell) == ["host.stale h1", "host.cordoned h1"]

        cell.client.heartbeat("h1")
        wait_until(lambda: len(heard(cell)) == 4)
        cell.client.put_host(host("h1"))
        wait_until(lambda: len(heard(cell)) == 5)
        cell.client.cordon("h2")
        cell.client.uncordon("h2")
        for _ in range(2):
            status(cell, "DELETE", "hosts/h2")
    assert heard(cell)[2:] == [
        *("host.ready h1", "host.stale h1", "host.ready h1"),
        *("host.cordoned h2", "host.ready h2", "host.removed h2"),
    ]
    assert len({event["event_id"] for event in cell.events()}) == 8


def test_silence_while_nobody_listened_is_not_announced(redis_server):
    rig = ByHand(redis_server.url)
    rig.define(host("h1", heartbeat_s=3600))
    client, key = rig.ledger.client, rig.ledger.key
    account = unpack(client.hget(key("accounts"), "host/h1"))
    client.hset(key("accounts"), "host/h1", pack(account | {"seen": 0}))

    def watch():
        client.zadd(key("heartbeats_due"), {"host/h1": 0})
        return owners.announce_silent(rig.ledger, 10)

    assert watch() == []
    client.decrby(key("listening"), 3_601_000)
    assert watch() == ["h1"]


def test_an_unhealthy_host_takes_no_vm_until_it_is_healthy(cell):
    cell.add_hosts(host("h1", heartbeat_s=600))
    adopt(cell, "unlisted", "h1")
    for _ in range(2):
        cell.client.heartbeat("h1", instances=[], healthy=False, reason="libvirt hangs")
    refused = ask(cell, "a")
    assert (result(refused), rejected(refused)) == ("hosts_unavailable", {"unhealthy": 1})
    assert "Not silent yet: h1" in conductor(cell, "evacuate h1 --dry-run").output
    assert "stale, unhealthy: libvirt hangs" in " ".join(lines(conductor(cell, "hosts")))
    assert findings(cell, grace_s=0) == []

    cell.client.heartbeat("h1")
    assert result(ask(cell, "a")) == "h1"
    assert heard(cell) == ["host.unhealthy h1", "host.ready h1"]
    assert cell.events()[0]["reason"] == "libvirt hangs"


def test_the_first_releases_subscriber_reads_every_type(start_cell, tmp_path):
    cell = start_cell(workers=0)
    env = cell.env | {"PYTHONPATH": str(unpacked(RELEASED, tmp_path))}
    command = [sys.executable, "-Pc", RELEASED_READER]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "listening\n"
        cell.add_hosts(host("h1"), host("h2", heartbeat_s=0.05))
        wait_until(lambda: heard(cell))
        adopt(cell, "gone", "h1")
        cell.client.heartbeat("h1", healthy=False)
        cell.client.heartbeat("h1", instances=[])
        conductor(cell, "audit --repair --yes")
        cell.client.cordon("h1")
        wait_until(lambda: unfinished(cell.ledger).unpublished is None)
        status(cell, "DELETE", "hosts/h1")
        read = reader.communicate(timeout=100)[0].splitlines()

    name = cell.settings.cell
    kinds = ("stale", "unhealthy", "ready", "cordoned", "removed")
    expected = [
        f"audit.repaired {name} None ['gone']",
        *(f"host.{k} {name} None []" for k in kinds),
    ]
    assert (reader.returncode, sorted(read)) == (0, sorted(expected))
