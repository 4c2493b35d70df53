"""Nodes, threads, pages and devices through a running cell."""

import msgpack
import pytest

from conductor import ApiError
from tests.support.hardware import (
    devices_of,
    gpu,
    machine,
    node,
    nodes_of,
    on_node,
    running,
    threads_of,
)
from tests.support.servers import wait_until
from tests.support.shorthand import (
    PausedWorker,
    ask,
    conductor,
    findings,
    lines,
    request,
    result,
    rule,
    status,
)

BOX = machine(
    node(0, cores=2, memory_mb=8192, pages={"2048": 2048}),
    node(1, cores=2, memory_mb=8192),
    devices=[gpu("a", 0, model="A"), gpu("b", 1, model="B")],
)
PINNED = {
    "resources": {"pcpu": 2, "memory_mb": 2048, "gpu": 0.5},
    "numa": {"page_kb": 2048, "emulator": "isolate"},
    "devices": {"gpu": {"numa": "required"}},
}
NOTHING = ([], 0, {})


def add(cell, *names, fields=BOX):
    cell.add_hosts(*({"name": name, **fields} for name in names))


def held(cell, name):
    """A host's threads, pages and shares of devices that are in use."""
    host = cell.client.host(name)
    return (
        [thread for each in host.numa for thread in each.used_cpus],
        sum(count for each in host.numa for count in each.used_pages.values()),
        {each.id: each.used for each in host.devices if each.used},
    )


@pytest.mark.parametrize(
    ("fields", "vm"),
    [
        (machine(node(0, vcpu=6), node(1, vcpu=3)), {"resources": {"vcpu": 4}, "numa": {}}),
        (machine(node(0, cores=3), node(1, cores=1)), {"resources": {"pcpu": 4}, "numa": {}}),
        (BOX, {"resources": {"memory_mb": 3072}, "numa": {"page_kb": "large"}}),
        (BOX, {"resources": {"memory_mb": 7168}}),
        (
            BOX,
            {"resources": {"gpu": 0.6}, "devices": {"gpu": {"constraints": [rule("model", "A")]}}},
        ),
    ],
    ids=["node", "threads", "pages", "ordinary memory", "device"],
)
def test_of_two_workers_that_want_the_same_part_one_gets_it(cell, fields, vm):
    add(cell, "h1", fields=fields)
    slow = PausedWorker(cell, request("late", **vm))
    assert slow.intended == ["h1"] == [result(ask(cell, "early", **vm))]
    assert slow.finish() == ["no_capacity"]


def test_the_loser_of_a_race_for_threads_gets_others(cell):
    add(cell, "h1", fields=machine(node(0, cores=2)))
    vm = {"resources": {"pcpu": 2}, "numa": {}}
    slow = PausedWorker(cell, request("late", **vm))
    assert threads_of(ask(cell, "early", **vm)["selections"][0]) == [0, 50]
    assert slow.finish() == ["h1"]
    assert cell.client.instance("late").numa[0].cpus == [1, 51]


def test_a_pinned_vm_holds_just_its_own_through_its_life(cell):
    add(cell, "h1", "h2")
    whole = ([0, 1, 50], 1024, {"a": 0.5})
    ask(cell, "vm", **PINNED)
    assert (held(cell, "h1"), held(cell, "h2")) == (whole, NOTHING)
    assert cell.client.host("h1").used == {"pcpu": 3, "memory_mb": 2048, "gpu": 0.5}
    assert cell.client.instance("vm").resources == PINNED["resources"]

    for settle, after in (
        (cell.client.abort, (whole, NOTHING)),
        (cell.client.confirm, (NOTHING, whole)),
    ):
        move = ask(cell, "vm", action="move")
        assert held(cell, "h1") == held(cell, "h2") == whole
        settle("vm", move["request_id"])
        assert (held(cell, "h1"), held(cell, "h2")) == after

    grow = ask(cell, "vm", action="resize", resources={"pcpu": 3, "gpu": 1}, on="h2")
    assert held(cell, "h2") == ([0, 1, 50, 51], 1024, {"a": 1})
    cell.client.confirm("vm", grow["request_id"])

    cell.client.cordon("h1"), cell.client.cordon("h2")
    shrink = ask(cell, "vm", action="resize", resources={"pcpu": 1, "memory_mb": 1024, "gpu": 0.25})
    cell.client.confirm("vm", shrink["request_id"])
    assert held(cell, "h2") == ([0, 51], 512, {"a": 0.25})
    assert findings(cell) == []
    cell.client.release("vm")
    assert held(cell, "h2") == NOTHING


def test_a_resize_changes_how_a_vm_lies_only_once_it_is_confirmed(cell):
    add(cell, "h1")
    ask(cell, "vm", resources={"pcpu": 2}, numa={})
    wider = ask(cell, "vm", action="resize", resources={"pcpu": 4}, numa={"nodes": 2})
    assert sorted(nodes_of(wider["selections"][0])) == [0, 1]
    assert cell.client.instance("vm").hardware == {"numa": {}}
    assert cell.client.confirm("vm", wider["request_id"]).hardware == {"numa": {"nodes": 2}}
    odd = ask(cell, "vm", action="resize", resources={"pcpu": 3})
    assert odd["summary"] == "numa.nodes: 3 pcpu do not split evenly over 2"


def test_a_quota_counts_devices_and_the_emulator(cell):
    add(cell, "h1", "h2")
    cell.client.put_quota("default", {"pcpu": 5, "gpu": 1})
    assert [result(ask(cell, name, **PINNED)) for name in "ab"] == ["h1", "quota_exceeded"]
    used = cell.client.call("GET", "quotas", "default")["used"]
    assert (used["pcpu"], used["gpu"]) == (3, 0.5)


def test_what_is_read_back_can_be_sent_again(cell):
    add(cell, "h1")
    ask(cell, "vm", resources={"pcpu": 1, "gpu": 1}, numa={"threads": "isolate"})
    host, vm = cell.client.call("GET", "hosts", "h1"), cell.client.call("GET", "instances", "vm")
    assert [each["instances"] for each in host["numa"] + host["devices"]] == [
        {"vm": [0, 50]}, {}, {"vm": 1}, {},
    ]  # fmt: skip
    cell.client.release("vm")
    cell.client.adopt("vm", vm)
    assert cell.client.call("PUT", "hosts", "h1", body=host) == host


def test_a_source_that_knows_only_amounts_frees_no_thread(cell):
    add(cell, "h1")
    cell.client.adopt("vm", running("h1", on_node(1, [100]), b=1))
    cell.client.adopt("vm", {"host": "h1", "resources": {"pcpu": 1, "gpu": 1}})
    assert held(cell, "h1") == ([100], 0, {"b": 1})
    with pytest.raises(ApiError, match="host h1 has no thread 7 among its cores"):
        cell.client.adopt("other", running("h1", on_node(0, [7])))


def test_an_edit_and_a_retry_keep_the_hardware(cell):
    add(cell, "h1", "h2")
    ask(cell, "vm", **PINNED, hold_s=600)
    cell.client.call("PATCH", "instances", "vm", body={"project": "other"})
    assert held(cell, "h1") == ([0, 1, 50], 1024, {"a": 0.5})
    [again] = ask(cell, "vm", action="retry")["selections"]
    assert (again["host"], threads_of(again), devices_of(again)) == ("h2", [0, 50, 1], ["a"])
    assert held(cell, "h1") == NOTHING


def test_a_host_cannot_lose_a_part_that_is_held(cell):
    add(cell, "h1")
    ask(cell, "vm", **PINNED)
    first, second = BOX["numa"]
    for patch, part in (
        ({"numa": [first | {"cores": [[0, 50]]}, second]}, "thread 1"),
        ({"numa": [first | {"pages": {}}, second]}, "pages of 2048 KiB on node 0"),
        ({"devices": BOX["devices"][1:]}, "device a"),
    ):
        with pytest.raises(ApiError, match=f"Cannot redefine host h1: its {part} is in use"):
            cell.client.call("PATCH", "hosts", "h1", body=patch)
    smaller = {"numa": [first | {"cores": [[0, 50], [1], [2]]}], "devices": BOX["devices"][:1]}
    assert status(cell, "PATCH", "hosts/h1", smaller) == 200
    assert threads_of(ask(cell, "next", resources={"pcpu": 1}, numa={})["selections"][0]) == [2]


def test_a_drain_and_a_loss_go_by_nodes(cell):
    add(cell, "h1", "h2", fields=machine(node(0, vcpu=4), node(1, vcpu=4)))
    cell.client.adopt("vm", running("h1", on_node(0, vcpu=4)))
    cell.client.adopt("plain", {"host": "h1", "resources": {"vcpu": 0.5}})
    cell.client.adopt("wide", running("h2", on_node(0, vcpu=1), on_node(1, vcpu=1)))
    at_risk = cell.client.call("GET", "resilience", scope="host")["at_risk"]
    assert {each["domain"]: each["stranded"] for each in at_risk}["h1"] == ["vm"]
    assert "at most 3 free on a node" in " ".join(lines(conductor(cell, "drain h1 --dry-run")))


def test_a_rebalance_frees_a_thread_that_two_adoptions_hold(cell):
    add(cell, "h1", "h2")
    for name in "ab":
        cell.client.adopt(name, running("h1", on_node(0, [0])))
    assert findings(cell) == [("overfull", "host h1")]
    assert "h1 is overfull in thread 0" in " ".join(lines(conductor(cell, "rebalance --dry-run")))


def test_a_repair_recounts_threads_and_devices(cell):
    add(cell, "h1")
    ask(cell, "vm", **PINNED)
    before, key = held(cell, "h1"), f"{{{cell.settings.cell}}}:accounts"
    account = msgpack.unpackb(cell.ledger.client.hget(key, "host/h1"))
    account["used"] |= {"cpu/151": account["used"].pop("cpu/0"), "device/b": 300}
    cell.ledger.client.hset(key, "host/h1", msgpack.packb(account))
    assert "Repaired 3; 0 left" in lines(conductor(cell, "audit --repair --yes"))
    assert (held(cell, "h1"), findings(cell)) == (before, [])


def test_vms_of_one_request_hold_their_own_parts_until_the_hold_ends(cell):
    add(cell, "h1")
    vm = {
        "resources": {"pcpu": 2, "gpu": 0.5},
        "numa": {},
        "devices": {"gpu": {"numa": "required"}},
    }
    assert ask(cell, "a b c d e", **vm)["reason"] == "no_capacity"
    four = ask(cell, "a b c d", **vm, hold_s=0.05)["selections"]
    assert len({thread for each in four for thread in threads_of(each)}) == 8
    assert sorted(nodes_of(e) + devices_of(e) for e in four) == [[0, "a"]] * 2 + [[1, "b"]] * 2
    wait_until(lambda: held(cell, "h1") == NOTHING, what="the holds to end")


def test_an_export_restores_what_is_held(start_cell, tmp_path):
    old, new = start_cell(), start_cell()
    add(old, "h1", "h2")
    ask(old, "vm", **PINNED)
    ask(old, "vm", action="move")
    (saved := tmp_path / "cell.jsonl").write_text(conductor(old, "export").stdout)
    assert conductor(new, f"import {saved}").exit_code == 0
    assert new.client.instance("vm") == old.client.instance("vm")
    assert held(new, "h2") == held(old, "h2") != NOTHING
    assert findings(new) == []


def test_the_commands_ask_for_hardware_and_show_it(cell):
    add(cell, "h1")
    size = "--resource pcpu=2 --resource gpu=0.5 --memory 2GiB"
    lie = "--numa 1,page_kb=2MiB,emulator=isolate --device 'gpu: model = A' --device gpu:required"
    assert lines(conductor(cell, f"capacity {size} {lie} --no-loss"))[0].startswith("1 more fit")
    assert lines(conductor(cell, f"place vm {size} {lie}")) == [
        "Placed vm on h1",
        "node 0: memory 2 GiB, pcpu 2; in pages of 2 MiB; on threads 0,50; emulator on 1",
        "gpu: 0.5 of a",
    ]
    assert "vm holds gpu: 0.5 of a" in lines(conductor(cell, "instances vm"))
    shown = lines(conductor(cell, "hosts h1"))
    assert "0 2/8 GiB memory, 3/4 pcpu 1024/2048 of 2 MiB 0-1,50 vm" in shown
    assert "a gpu, shareable 0 0.5 model = A vm" in shown
    for flags, complaint in (
        ("--numa two", "takes a number of nodes"),
        ("--device gpu", "KIND:RULE"),
    ):
        assert complaint in conductor(cell, f"plan {size} {flags}").stderr
