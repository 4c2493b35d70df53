"""A mirror stays true to the ledger when what it follows is cut short."""

import pytest

from scheduler_worker.ledger import groups, instances, mirror, owners
from scheduler_worker.ledger.constants import MOST_READERS, MOST_TOMBSTONES
from scheduler_worker.ledger.instances import Release
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.worker.cycle import Progress
from tests.support.shorthand import group, host, hosts, request, result

KEY = "default/g"
WIDE = [group("soft-anti-affinity")]


def test_it_learns_of_removals_whose_tombstones_were_dropped(rig):
    rig.define(*hosts(3))
    ledger, behind = rig.ledger, Mirror(rig.ledger)
    behind.look()
    owners.remove(ledger, "host/h1")
    long_gone = {f"host/old-{number}": 0 for number in range(MOST_TOMBSTONES)}
    for name in ("removed", "changes"):
        ledger.client.zadd(ledger.key(name), long_gone)

    owners.remove(ledger, "host/h2")
    assert ledger.client.zrange(ledger.key("removed"), 0, -1) == [b"host/h2"]
    assert ledger.client.zcard(ledger.key("changes")) == 2
    assert list(behind.look().fleet.hosts.names) == ["h3"]


def test_a_worker_whose_bookmark_was_dropped_plans_again(rig):
    rig.define(host("h1", vcpu=1))
    jobs, ledger = rig.accept(request("a"), request("b")), rig.ledger
    planned = rig.cycle.plan(jobs)
    ledger.client.hset(ledger.key("readers"), mapping=dict.fromkeys(range(MOST_READERS), 0))
    Mirror(ledger).look()
    assert ledger.client.hlen(ledger.key("readers")) == 1

    progress = Progress([])
    rig.cycle.commit(planned, progress)
    assert (progress.events, progress.items) == ([], jobs)
    assert list(map(result, rig.decide(jobs))) == ["h1", "no_capacity"]


@pytest.mark.parametrize("alone", [True, False])
def test_a_worker_reads_its_own_claims_back_only_if_another_changed_an_account(rig, alone):
    rig.define(host("h1", vcpu=4), host("h2", vcpu=2))
    planned, own = rig.cycle.plan(rig.accept(request("a"))), rig.cycle.mirror
    if not alone:
        rig.adopt({"other": {"host": "h1", "resources": {"vcpu": 2}}})
    rig.cycle.commit(planned, Progress([]))
    unread = rig.ledger.client.zrangebyscore(rig.ledger.key("changes"), f"({own.cursor}", "+inf")
    assert unread == ([] if alone else [b"host/h1"])
    assert own.look().fleet.hosts.used("h1", "vcpu") == (1000 if alone else 3000)


def join(rig, on, *names):
    rig.adopt({name: {"host": on, "resources": {"vcpu": 1}, "groups": WIDE} for name in names})


def members(reader):
    found = reader.look(groups=[KEY]).groups[KEY]
    return found.size, {domain: set(names) for domain, names in found.domains.items()}


@pytest.fixture
def large_group(rig):
    rig.define(*hosts(3, vcpu=2000))
    names = {f"vm-{number}" for number in range(1001)}
    join(rig, "h1", *names)
    return names


def test_a_large_group_is_read_once_and_then_followed(rig, large_group, monkeypatch):
    def scan_while_it_changes(ledger, key):
        monkeypatch.setattr(mirror, "scan_places", None)
        places = groups.scan_places(ledger, key)
        instances.release(ledger, [Release("vm-0")])
        return places

    reader = Mirror(rig.ledger)
    monkeypatch.setattr(mirror, "scan_places", scan_while_it_changes)
    assert members(reader) == (1000, {"h1": large_group - {"vm-0"}})

    rig.ask(request("vm-1", on="h2", action="move"), request("new", on="h3", groups=WIDE))
    assert members(reader) == (1001, {"h1": large_group - {"vm-0"}, "h2": {"vm-1"}, "h3": {"new"}})
    assert members(rig.cycle.mirror) == members(reader)


def test_a_group_is_read_again_when_its_log_has_moved_on(rig, large_group):
    reader = Mirror(rig.ledger)
    members(reader)
    join(rig, "h2", "missed")
    join(rig, "h3", "logged")
    rig.ledger.client.xtrim(rig.ledger.key("group_log"), 1, approximate=False)
    assert members(reader) == (1003, {"h1": large_group, "h2": {"missed"}, "h3": {"logged"}})


def test_a_hosts_vms_are_added_to_a_world_only_as_they_were_at_its_look(rig):
    rig.define(*hosts(2))
    join(rig, "h1", "stays", "named", "moves")
    rig.adopt({"plain": {"host": "h1", "resources": {"vcpu": 1}}})
    join(rig, "h2", "elsewhere")
    world = Mirror(rig.ledger).look(["plain"])
    world.set("plain", None)
    rig.ask(request("moves", action="move"), request("late", on="h1"))

    assert world.residents(["h1"]) == ["named", "stays"]
    assert world.groups[KEY].members["elsewhere"] == ("h2",)
    world.set("named", None)
    assert (world.residents(["h1"]), world.fleet.hosts.used("h1", "vcpu")) == (["stays"], 2000)
