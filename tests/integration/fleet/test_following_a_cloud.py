"""One export of a cloud after another."""

import json

import pytest

from conductor.clouds.openstack import placement
from tests.support.shorthand import adopt, ask, conductor, findings, group, host, result, used

APART = [group("anti-affinity")]


def node(node_id, name, status="ready"):
    resources = {"Cpu": {"CpuShares": 1000}, "Memory": {"MemoryMB": 1000}}
    return {"ID": node_id, "Name": name, "Status": status, "NodeResources": resources}


def allocation(allocation_id, node_id, status="running", memory=600):
    given = {"Tasks": {"vm": {"Memory": {"MemoryMB": memory}}}}
    return {
        "ID": allocation_id,
        "NodeID": node_id,
        "ClientStatus": status,
        "AllocatedResources": given,
    }


def one_host(host_id, name, cpu=0):
    share = f"<MAX_CPU>800</MAX_CPU><MAX_MEM>1024000</MAX_MEM><CPU_USAGE>{cpu * 100}</CPU_USAGE>"
    return (
        f"<HOST><ID>{host_id}</ID><NAME>{name}</NAME><STATE>2</STATE>"
        f"<HOST_SHARE>{share}<MEM_USAGE>0</MEM_USAGE></HOST_SHARE></HOST>"
    )


def one_vm(vm_id, on, state=3):
    return (
        f"<VM><ID>{vm_id}</ID><STATE>{state}</STATE><TEMPLATE><CPU>2</CPU><MEMORY>1</MEMORY>"
        f"</TEMPLATE><HISTORY_RECORDS><HISTORY><HOSTNAME>{on}</HOSTNAME></HISTORY>"
        "</HISTORY_RECORDS></VM>"
    )


@pytest.fixture
def run(cell, write):
    """Imports Nomad's records or OpenNebula's elements, and returns what was warned of."""

    def run(*records, options="", status=0):
        if isinstance(records[0], str):
            file = write(f"<ANY_POOL>{''.join(records)}</ANY_POOL>", "export.xml")
        else:
            file = write(json.dumps(records), "export.json")
        done = conductor(cell, f"import {file} {options}")
        assert done.exit_code == status, done.stderr
        assert findings(cell) == []
        return done.stderr

    return run


def memory(cell):
    return used(cell, "memory_mb")


def vms(cell):
    return {each["instance_id"]: each["host"] for each in cell.client.items("instances")}


def test_of_two_nodes_with_one_name_the_live_one_is_imported(cell, run):
    told = run(node("a", "worker-2", "down"), node("b", "worker-2"), allocation("x", "b"))
    assert "another node is named worker-2, so it is left out" in told
    [live] = cell.client.hosts()
    assert (live.name, live.source, live.source_id, live.state) == (
        "worker-2",
        "nomad",
        "b",
        "ready",
    )

    run(node("a", "worker-2"), node("b", "worker-2"), allocation("x", "b"))
    assert memory(cell) == {"worker-2-a": 0, "worker-2-b": 600}


def test_a_reinstalled_node_is_the_host_of_its_name(cell, run):
    run(node("a", "w"), allocation("x", "a"))
    old = (node("a", "w", "down"), allocation("x", "a", "lost"))
    assert 'host w: source_id = "b" (was "a")' in run(*old, node("b", "w"), allocation("y", "b"))
    assert vms(cell) == {"y": "w"}


def test_a_renamed_host_keeps_its_vms_its_cordon_and_its_overrides(cell, run):
    run(node("a", "old"), node("b", "other"), allocation("x", "a"))
    small = {"memory_mb": 1}
    assert result(ask(cell, "ours", on="other", resources=small, groups=APART)) == "other"
    adopt(cell, "mover", "old", small, groups=APART)
    move = ask(cell, "mover", action="resize", resources={"memory_mb": 2})["request_id"]
    cell.client.patch_host("old", {"attributes": {"rack": "r1"}})
    cell.client.cordon("old", "new fan")

    export = (node("a", "new"), node("b", "other"), allocation("x", "a"))
    assert "but --merge renames nothing" in run(*export, options="--merge")
    assert "host old: renamed, to new" in run(*export)
    now = cell.client.host("new")
    assert (now.cordon_reason, now.attributes["rack"]) == ("new fan", "r1")
    told = [(event["type"], event["host"]) for event in cell.events()[-2:]]
    assert told == [("host.removed", "old"), ("host.cordoned", "new")]
    assert memory(cell) == {"new": 602, "other": 1}
    assert cell.client.confirm("mover", move).host == "new"
    cell.client.uncordon("new")
    assert result(ask(cell, "third", resources=small, groups=APART)) == "group_rule"
    assert "renamed" in [change.action for change in cell.client.changes("old")]


@pytest.mark.parametrize("names", ["bac", "bca", "bcd", "xab"])
def test_hosts_may_take_one_anothers_names(cell, run, names):
    running = [allocation(f"on-{n}", n, memory=int(n)) for n in "123"]
    run(*map(node, "123", "abc"), *running)
    run(*map(node, "123", names), *running, options="--source nomad")
    assert memory(cell) == dict(zip(names, (1, 2, 3), strict=True))


def test_a_new_node_may_take_the_name_that_another_gives_up(cell, run):
    run(node("a", "w"), allocation("x", "a"))
    run(node("a", "w-old"), node("b", "w", "down"), allocation("x", "a"))
    assert memory(cell) == {"w": 0, "w-old": 600}
    assert [each.state for each in cell.client.hosts()] == ["cordoned", "ready"]


def test_an_allocation_that_has_ended_is_freed(cell, run):
    run(node("a", "w"), allocation("x", "a"))
    told = run(node("a", "w"), allocation("x", "a", "complete"), allocation("y", "a"))
    assert "instance x: released, ended in nomad" in told
    assert vms(cell) == {"y": "w"}
    assert next(cell.client.changes("x")).action == "released"


def test_a_vm_that_is_only_absent_is_warned_of_and_freed_by_a_sync(cell, run):
    run(one_host(0, "h", cpu=4), one_vm(1, "h"), one_vm(2, "h"))
    later = (one_host(0, "h", cpu=2), one_vm(2, "h"))
    assert "instance one-1: is not in this export of opennebula" in run(*later)
    run(*later, options="--sync --dry-run")
    assert used(cell) == {"h": 4}
    assert "instance one-1: released, gone from opennebula" in run(*later, options="--sync")
    assert (used(cell), vms(cell)) == ({"h": 2}, {"one-2": "h"})


def test_a_vm_that_was_placed_here_is_the_clouds_once_an_export_has_listed_it(cell, run):
    run(one_host(0, "h"))
    ask(cell, "one-1", resources={"vcpu": 2, "memory_mb": 1})
    run(one_host(0, "h"), one_vm(1, "h", state=1), options="--sync")
    run(one_host(0, "h", cpu=2), one_vm(1, "h"))
    assert cell.client.instance("one-1").claim is not None
    run(one_host(0, "h"), options="--sync")
    assert vms(cell) == {}


def test_a_sync_touches_nothing_of_another_source_or_under_way(cell, run):
    cell.client.put_host(host("agent", memory_mb=8))
    run(one_host(0, "one", cpu=1))
    run(*map(node, "abc", ("stays", "goes", "shared")), allocation("x", "b"), allocation("m", "a"))
    adopt(cell, "foreign", "shared", {"memory_mb": 1})
    ask(cell, "m", action="resize", resources={"memory_mb": 601}, on="stays")

    told = run(node("a", "stays"), options="--sync")
    assert "instance m: gone from nomad, but is held or moving, so it stays" in told
    assert vms(cell) == {"m": "stays", "foreign": "shared", "unexplained:host:one": "one"}
    states = {each.name: each.cordon_reason for each in cell.client.hosts()}
    assert states == {"agent": None, "one": None, "stays": None, "shared": "gone from nomad"}


def test_a_sync_lifts_the_sources_cordons_and_no_operators(cell, run):
    run(*(node(name, name, "down") for name in "ab"), node("c", "c"))
    for name in "bc":
        cell.client.cordon(name)
    back = [node(name, name) for name in "abc"]
    assert "host a: is back in service in nomad; --sync would lift its cordon" in run(*back)
    run(*back, options="--sync")
    assert [each.state for each in cell.client.hosts()] == ["ready", "cordoned", "cordoned"]


def test_a_second_opennebula_is_not_taken_for_a_renaming_of_the_first(cell, run):
    run(one_host(0, "a0", cpu=1), one_host(1, "a1"))
    second = (one_host(0, "b0"), one_host(1, "b1"))
    assert "name it with --source" in run(*second, options="--sync", status=1)
    assert "Until then they are known by name" in run(*second)
    run(*second, options="--source b")
    run(one_host(1, "b2"), options="--source b --sync")
    assert used(cell) == {"a0": 1, "a1": 0, "b2": 0}
    run(one_host(1, "a1"), options="--sync")
    assert (used(cell), vms(cell)) == ({"a1": 0, "b2": 0}, {})


def test_a_provider_in_placement_is_known_by_its_uuid(cell, monkeypatch):
    def run(name, *consumers):
        provider = placement.Provider(
            uuid="u-1",
            name=name,
            inventories={"VCPU": {"total": 8, "max_unit": 8}},
            allocations={each: {"resources": {"VCPU": 2}} for each in consumers},
        )
        snapshot = placement.Snapshot([provider], dict.fromkeys(consumers, placement.Consumer()))
        monkeypatch.setattr(placement, "fetch", lambda *_: snapshot)
        assert conductor(cell, "import --cloud any --sync").exit_code == 0

    run("cmp1", "s1", "s2")
    run("cmp1.example", "s2")
    assert (used(cell), vms(cell)) == ({"cmp1.example": 2}, {"s2": "cmp1.example"})
