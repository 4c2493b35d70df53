"""What both commands check of Redis before they work."""

import re

import pytest

from scheduler_worker.ledger.server import FORMAT
from tests.faults.forks import ForkedCell
from tests.faults.relay import Relay
from tests.faults.small import host, refusal, request
from tests.support.servers import wait_until


def complaints(cell):
    """What a conductor and a worker say as they refuse to start."""
    children = cell.add_conductor(), cell.add_worker()
    wait_until(lambda: not any(child.is_alive() for child in children))
    assert [child.process.exitcode for child in children] == [1, 1]
    return [" ".join(child.log.read_text().split()) for child in children]


def warnings(cell):
    """What a conductor and a worker warn of, if they start and then place a VM."""
    cell.start().add_hosts(host())
    assert cell.client.place(request("a")).selections
    logs = map(cell.logs, (*cell.conductors, *cell.workers))
    return [[line["event"] for line in log if line["level"] != "info"] for log in logs]


def test_an_old_redis_is_refused(own_redis, tmp_path):
    def as_version_6(_, reply):
        return re.sub(rb"redis_version:\d", b"redis_version:6", reply)

    with Relay(own_redis) as relay, ForkedCell(relay.url, tmp_path) as cell:
        relay.edit = as_version_6
        for said in complaints(cell):
            assert re.fullmatch(r"Error: Redis 6\S+ is too old: 7.0 or later is needed", said)


@pytest.mark.parametrize("policy", ["allkeys-lru", "volatile-ttl"])
def test_a_redis_that_evicts_is_refused(own_redis, forked_cell, policy):
    own_redis.client.config_set("maxmemory-policy", policy)
    own_redis.client.execute_command("ACL SETUSER default -config")
    for said in complaints(forked_cell):
        assert said.endswith(f"set maxmemory-policy to noeviction, not {policy}")


def test_a_newer_ledger_is_refused(own_redis, forked_cell):
    own_redis.client.set(forked_cell.ledger.key("format"), FORMAT + 1)
    for said in complaints(forked_cell):
        assert f"The ledger has format {FORMAT + 1}" in said


def test_a_redis_that_comes_late_is_still_checked(own_redis, forked_cell):
    cell = forked_cell
    own_redis.stop()
    cell.add_conductor(cell.port)
    worker = cell.add_worker()
    wait_until(lambda: cell.http.get("/healthz").is_success, ignoring=Exception)
    own_redis.options = ("--maxmemory-policy", "allkeys-lru")
    own_redis.start()
    assert "noeviction" in refusal(cell.http.get("/readyz"))
    wait_until(lambda: worker.process.exitcode == 1)


def test_a_redis_without_persistence_is_warned_of(own_redis, forked_cell):
    own_redis.client.config_set("appendonly", "no")
    warning = "Redis has no append-only file: a restart loses claims. Set appendonly yes"
    assert warnings(forked_cell) == [[warning]] * 2


def test_config_is_not_needed(own_redis, forked_cell):
    own_redis.client.execute_command("ACL SETUSER default -config")
    assert warnings(forked_cell) == [[], []]


def test_without_info_the_operator_is_told_what_to_check(own_redis, forked_cell):
    own_redis.client.execute_command("ACL SETUSER default -config -info")
    warning = "Redis forbids INFO: make sure of version 7, noeviction and the append-only file"
    assert warnings(forked_cell) == [[warning]] * 2
