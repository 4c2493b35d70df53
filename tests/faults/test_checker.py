"""The checker finds each broken promise about events, rules, edits and operations.

test_huawei.py does so for the claims.
"""

from math import inf

import pytest

from tests.faults.small import host, request
from tests.support.checker import FAILED, SELECTED, Change, Record, check
from tests.support.governance import Edit, Operation
from tests.support.hardware import gpu, machine, node, on_node

PLACED = {
    "type": SELECTED,
    "event_id": "1",
    "request_id": "a",
    "selections": [{"instance_id": "vm-a", "host": "h1", "pools": {}}],
}
REFUSED = {"type": FAILED, "event_id": "2", "request_id": "a"}


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({"events": [PLACED], "answers": [PLACED], "heard": [PLACED, PLACED]}, []),
        ({}, ["lost_request"]),
        ({"events": [PLACED, REFUSED]}, ["two_outcomes"]),
        ({"events": [PLACED], "answers": [REFUSED]}, ["two_outcomes", "missing_event"]),
        ({"events": [REFUSED, REFUSED]}, ["two_outcomes", "repeated_event"]),
        ({"events": [PLACED], "heard": []}, ["missing_event"]),
        ({"events": [PLACED], "instances": []}, ["wrong_instance"]),
    ],
)
def test_findings(seen, expected):
    record = Record([host()], requests=[request("a")], **seen)
    assert [finding.kind for finding in check(record)] == expected


HOSTS = [host(f"h{n}") | {"attributes": {"zone": "a" if n < 5 else "b"}} for n in range(1, 6)]
IN_ZONE_B = {"require": [{"attribute": "zone", "op": "=", "value": "b"}]}
FOR_WINDOWS = {"when": [{"attribute": "labels.os", "op": "=", "value": "windows"}]}


def selected(request_id, vm, to):
    selections = [{"instance_id": f"vm-{vm}", "host": to, "pools": {}}]
    return PLACED | {"event_id": request_id, "request_id": request_id, "selections": selections}


def kinds(requests, events, **seen):
    record = Record(HOSTS, quotas={"small": {"vcpu": 1}}, requests=requests, events=events, **seen)
    return [finding.kind for finding in check(record)]


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ([Edit(0, 1, "rule", "r", IN_ZONE_B)], ["broken_rule"]),
        ([Edit(1, 2, "rule", "r", IN_ZONE_B)], []),
        ([Edit(0, inf, "rule", "r", IN_ZONE_B)], []),
        ([Edit(0, 1, "rule", "r", IN_ZONE_B), Edit(1, 2, "rule", "r", None)], []),
        ([Edit(0, 1, "rule", "r", IN_ZONE_B), Edit(2, 2, "rule", "r", None)], ["broken_rule"]),
        ([Edit(0, 1, "rule", "r", IN_ZONE_B | FOR_WINDOWS)], []),
        (
            [
                Edit(1, 1, "rule", "r", IN_ZONE_B | FOR_WINDOWS),
                Edit(1, 1, "instance", "vm-a", {"labels": {"os": "windows"}}),
            ],
            ["broken_rule"],
        ),
        (
            [
                Edit(0, 0, "rule", "r", {"keep": ["zone"]}),
                Edit(1, 1, "host", "h2", {"attributes": {"zone": None}}),
            ],
            ["broken_rule"],
        ),
        ([Edit(1, 1, "host", "h2", {"inventory": {"vcpu": 1}})], ["overcommit"]),
        ([Edit(1, 2, "host", "h2", {"inventory": {"vcpu": 1}})], []),
        ([Edit(1, 1, "host", "h1", {"inventory": {"vcpu": 0}})], []),
        ([Edit(1, 1, "host", "h2", {"cordoned": True})], ["wrong_host"]),
        ([Edit(1, 1, "instance", "vm-a", {"project": "small"})], ["overcommit"]),
        ([Edit(1, 2, "instance", "vm-a", {"project": "small"})], []),
    ],
)
def test_an_edit_binds_from_its_answer(edits, expected):
    grow = request("grow", 2, action="resize", instance_ids=["vm-a"])
    events = [selected("a", "a", "h1"), selected("grow", "a", "h2")]
    assert kinds([request("a"), grow], events, edits=edits) == expected


@pytest.mark.parametrize(
    ("bounds", "targets", "confirmed", "findings"),
    [
        ({"at_once": 2}, ["h2", "h3"], 4, 0),
        ({"at_once": 1}, ["h2", "h3"], 3, 0),
        ({"at_once": 1}, ["h2", "h3"], 4, 1),
        ({"at_once": 2, "per_host": 1}, ["h2", "h3"], 4, 1),
        ({"at_once": 2}, ["h2", "h4"], 4, 2),
        ({"at_once": 2}, ["h2"], 3, 1),
    ],
    ids=["sound", "one by one", "too many", "too many at a host", "to its own host", "left one"],
)
def test_an_operation_keeps_its_bounds_and_empties_its_hosts(bounds, targets, confirmed, findings):
    spec = {"operation_id": "op", "kind": "drain", "hosts": ["h1", "h4"], **bounds}
    events = [selected(name, name, "h1") for name in "ab"]
    events += [selected(f"op-{n}", "ab"[n], to) for n, to in enumerate(targets)]
    seen = {
        "changes": [Change(confirmed, "confirm", "vm-a"), Change(4, "confirm", "vm-b")],
        "operations": [Operation(2, 4, spec, is_finished=True)],
    }
    assert kinds([request("a"), request("b")], events, **seen) == ["operation"] * findings


def test_a_retry_goes_to_a_new_host_and_a_failed_one_frees_its_vm():
    retries = [request(name, action="retry", instance_ids=["vm-a"]) for name in "bc"]
    failed = REFUSED | {"request_id": "c", "reason": "attempts_exhausted"}
    events = [selected("a", "a", "h1"), selected("b", "a", "h1"), failed]
    listed = [{"instance_id": "vm-a", "host": "h1"}]
    found = kinds([request("a"), *retries], events, instances=listed)
    assert found == ["wrong_host", "wrong_instance"]


def on(node_id=0, cpus=(0,), device="a", page_kb=2048):
    resources = {"pcpu": 1, "memory_mb": 1024}
    held = on_node(node_id, cpus, page_kb, **resources) | {"emulator_cpus": [], "idle_cpus": []}
    return {"numa": [held], "devices": [{"id": device, "kind": "gpu", "amount": 0.6}]}


@pytest.mark.parametrize(
    ("second", "finding"),
    [
        (on(1, [100], "b"), None),
        (on(0, [0], "b"), "thread 0"),
        (on(1, [100], "a"), "device a"),
        (on(2, [200], "b"), "node 2 2048"),
        (on(1, [50], "b"), "wrong threads"),
        (on(1, [100], "b", None), "wrong pages"),
        (on(1, [100], "whole"), "wrong gpu"),
        (on(1, [100], "b") | {"numa": []}, "not on 1 nodes"),
    ],
)
def test_a_part_that_is_held_twice_or_is_not_as_asked(second, finding):
    nodes = (node(n, 1, pages={"2048": 1024 * (n < 2)}, memory_mb=4096) for n in range(3))
    box = machine(*nodes, devices=[gpu("a"), gpu("b"), gpu("whole", shareable=False)])
    vm = {"resources": {"pcpu": 1, "memory_mb": 1024, "gpu": 0.6}, "numa": {"page_kb": 2048}}
    events = [selected(name, name, "h1") for name in "ab"]
    for event, held in zip(events, (on(), second), strict=True):
        event["selections"][0] |= held
    record = Record(
        [{"name": "h1", **box}], requests=[request(n) | vm for n in "ab"], events=events
    )
    assert [finding in each.detail for each in check(record)] == [True] * bool(finding)


def named(vm, by, **fields):
    notice = {"type": "instance.preempted", "request_id": None, "instance_ids": [f"vm-{vm}"]}
    own = {"event_id": by + vm, "time": vm, "project": "default", "host": "h1", "by": by}
    return notice | own | fields


@pytest.mark.parametrize(
    ("notices", "seen", "finding"),
    [
        ([named("a", "x"), named("b", "y")], {}, None),
        ([named("a", "x"), named("b", "x")], {"changes": [Change(4, "release", "vm-a")]}, None),
        ([named("a", "x"), named("b", "x")], {}, "while vm-a is still there"),
        ([named("a", "x"), named("a", "y")], {}, "named twice"),
        ([named("c", "x")], {}, "may not preempt"),
        ([named("b", "equal")], {}, "may not preempt"),
        ([named("a", "x", project="other")], {}, "not its own"),
        ([named("a", "x", host="h2")], {}, "is not on h2"),
        ([named("a", "b")], {}, "is not waiting to preempt"),
        ([], {"owners": [{"name": "h1", "kept": {"vcpu": 1}}]}, "h1 still keeps"),
    ],
)
def test_a_wrong_victim_or_a_leftover(notices, seen, finding):
    urgent = {"x": 1, "y": 1, "equal": 0}
    requests = [request("a", preemptible=True, priority=-1), request("b", preemptible=True)]
    requests += [request("c"), *(request(n, preempt=True, priority=p) for n, p in urgent.items())]
    events = [*(selected(name, name, "h1") for name in "abc"), *notices]
    events += [REFUSED | {"event_id": name, "request_id": name} for name in urgent]
    record = Record(HOSTS, requests=requests, events=events, **seen)
    assert [finding in each.detail for each in check(record)] == [True] * bool(finding)
