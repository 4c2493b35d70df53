"""The ledger goes back in time, or loses everything, under workers that remember more."""

import json
import shutil

import pytest

from scheduler_worker.bus import open_bus
from tests.faults.small import findings, host, listening, request
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


def restart(server, meanwhile):
    server.stop()
    meanwhile()
    server.start()


def test_workers_follow_a_ledger_restored_from_an_older_copy(
    own_redis, start_cell, rabbit_or_none, tmp_path
):
    cell = start_cell(2, redis_url=own_redis.url, broker_url=rabbit_or_none, resend_after_s=1)
    live, copy = own_redis.folder / "appendonlydir", tmp_path / "copy"
    cell.add_hosts(host())
    cell.client.place(request("kept", 4))
    restart(own_redis, lambda: shutil.copytree(live, copy))
    cell.wait_ready()
    cell.add_hosts(host("later", 64))
    cell.client.release("vm-kept")
    for name in ("lost-1", "lost-2"):
        assert cell.client.place(request(name, 8)).selections

    restart(own_redis, lambda: (shutil.rmtree(live), copy.rename(live)))
    cell.wait_ready()
    assert cell.http.get("/v1/placements/lost-1").status_code == 404
    fits, one_too_many = request("fits", 4), request("one-too-many", 1)
    assert cell.client.place(fits).selections[0].host == "h1"
    refused = cell.client.place(one_too_many)
    assert (refused.reason, refused.hosts_total) == ("no_capacity", 1)
    assert findings(cell, [host()], [request("kept", 4), fits, one_too_many]) == []


def test_workers_and_subscribers_follow_a_flushed_ledger(own_redis, start_cell, rabbit_or_none):
    cell = start_cell(2, redis_url=own_redis.url, broker_url=rabbit_or_none)
    cell.add_hosts(host("gone"))
    with listening(cell) as hear:
        cell.client.place(request("before"))
        hear(1)
        own_redis.client.flushall()
        hear(1)  # an idle subscriber binds its queue again
        requests = [request("no-hosts"), request("after")]
        assert cell.client.place(requests[0]).reason == "hosts_unavailable"
        cell.add_hosts(host())
        assert cell.client.place(requests[1]).selections[0].host == "h1"
        assert findings(cell, [host()], requests, heard=hear(3)[1:]) == []


def test_a_queued_request_that_the_ledger_forgot_claims_nothing(own_redis, start_cell, broker_url):
    cell = start_cell(0, redis_url=own_redis.url, broker_url=broker_url)
    cell.client.submit(request("a"))
    bus = open_bus(cell.settings)
    wait_until(bus.backlog)
    bus.close()
    own_redis.client.flushall()
    cell.add_hosts(host())
    sample = cell.add_worker().metrics.registry.get_sample_value
    wait_until(lambda: sample("scheduler_dropped_requests_total", {"cause": "forgotten"}))
    assert cell.events() == []
    assert cell.http.get("/v1/placements/a").status_code == 404
    assert cell.client.place(request("a")).selections[0].host == "h1"


def test_the_documented_steps_recover_from_an_export(own_redis, start_cell, tmp_path):
    cell = start_cell(redis_url=own_redis.url)
    export, missed = tmp_path / "ledger.jsonl", tmp_path / "missed.jsonl"
    cell.add_hosts(host())
    first = cell.client.place(request("kept", 2))
    cell.client.place(request("deleted", 1))
    assert cell.run("export", export).returncode == 0
    cell.client.release("vm-deleted")
    cell.client.place(request("booted", 4))
    own_redis.client.flushall()

    cell.stop_workers()
    assert cell.run("import", export).returncode == 0
    cell.client.heartbeat("h1", instances=["vm-kept", "vm-booted"])
    drift = json.loads(cell.run("audit", "--grace", 0, "--json").stdout)["findings"]
    assert {each["subject"]: each["kind"] for each in drift} == {
        "vm-booted": "unknown_vm",
        "vm-deleted": "missing_vm",
    }
    missed.write_text(
        '{"kind": "instance", "instance_id": "vm-booted", "host": "h1", "resources": {"vcpu": 4}}'
    )
    assert cell.run("import", missed).returncode == 0
    assert cell.run("audit", "--grace", 0, "--repair", "--yes").returncode == 0
    cell.add_worker()

    assert cell.client.host("h1").used == {"vcpu": 6}
    assert cell.client.place(request("kept", 2)) == first
    assert cell.client.place(request("too-big", 3)).reason == "no_capacity"
