"""Operations, as the conductor carries them on. The test plays the upstream service."""

from conductor.service.operations.executor import Executor
from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    host,
    hosts,
    lines,
    outcome,
    printed,
    request,
    rule,
    status,
    used,
)

DISK = {"vcpu": 1, "disk_gb": 500}


def start(cell, *names, **options):
    spec = {"kind": "drain", "hosts": names, **options}
    return cell.client.start_operation(spec).operation_id


def waiting(cell, name, what):
    return wait_until(lambda: (found := cell.client.operation(name)).waiting_for == what and found)


def next_move(cell, vm):
    return wait_until(lambda: (found := cell.client.instance(vm)).moving_to and found)


def test_a_drain_goes_on_without_its_terminal_and_its_events_say_what_they_are(cell):
    cell.client.put_pool({"name": "ceph", "inventory": {"disk_gb": 9000}})
    cell.add_hosts(host("h1", {"rack": "r1"}, ["ceph"]), host("h2", vcpu=8, disk_gb=9000))
    for vm in "ab":
        adopt(cell, vm, "h1", DISK)

    done = conductor(cell, "drain --where 'rack = r1' --apply --at-once 1 --detach")
    assert lines(done)[2:5] == [
        "a h1 h2 copies disk 500 GiB",
        "b h1 h2 copies disk 500 GiB",
        "In all: 2 moves, disk 1000 GiB to copy, 0 VMs blocked",
    ]
    for vm in "ab":
        cell.client.confirm(vm, claim := next_move(cell, vm).claim)
    event = outcome(cell, claim)
    assert (event["action"], event["cause"]) == ("move", "drain")
    assert event["selections"] == [
        {
            "instance_id": "b",
            "host": "h2",
            "pools": {},
            "from_host": "h1",
            "copies": {"disk_gb": 500},
        }
    ]
    [operation] = cell.client.operations()
    followed = conductor(cell, f"operations {operation.operation_id} --follow --json")
    assert (followed.exit_code, printed(followed)[-1]["moved"]) == (0, 2)
    assert (used(cell), findings(cell)) == ({"h1": 0, "h2": 2}, [])


def test_a_caller_cannot_give_a_cause(cell):
    cell.add_hosts(*hosts(2))
    assert ask(cell, "vm")["action"] == "place"
    assert status(cell, "POST", "placements", request("vm", action="move", cause="drain")) == 422
    cell.publish(
        request("vm", action="move", cause="drain", request_id="stated"),
        request("vm", action="move", request_id="op-1"),
    )
    events = [outcome(cell, name) for name in ("stated", "op-1")]
    assert [(each["action"], each["cause"]) for each in events] == [("move", "request")] * 2
    assert events[0]["reason"] == "invalid_request"


def test_an_aborted_move_goes_elsewhere_and_explain_shows_how_each_ended(cell):
    cell.add_hosts(host("h1"), host("h2", vcpu=64), host("h3"))
    adopt(cell, "vm", "h1")
    name = start(cell, "h1")
    first = next_move(cell, "vm")
    cell.client.abort("vm", first.claim)
    second = next_move(cell, "vm")
    assert (first.moving_to.host, second.moving_to.host) == ("h2", "h3")
    cell.client.confirm("vm", second.claim)

    assert waiting(cell, name, None).aborted == {"vm": ["h2"]}
    assert [line for line in lines(conductor(cell, "explain vm")) if "of vm" in line] == [
        "The move of vm to h2 was aborted",
        "The move of vm to h3 was confirmed",
    ]


def test_a_later_drain_remembers_an_abort(cell):
    cell.add_hosts(host("h1"), host("h2", vcpu=64), host("h3"))
    adopt(cell, "vm", "h1")
    cell.client.abort("vm", ask(cell, "vm", action="move")["request_id"])
    assert printed(conductor(cell, "drain h1 --json"))[0]["steps"][0][0]["to"] == "h3"


def test_an_evacuation_cancels_moves_towards_its_hosts_and_lists_lost_disks(cell):
    cell.add_hosts(*hosts(2, vcpu=8, disk_gb=9000))
    adopt(cell, "local", "h1", DISK)
    adopt(cell, "inbound", "h2")
    claim = ask(cell, "inbound", action="move")["request_id"]

    assert lines(conductor(cell, "evacuate h1 --dry-run"))[1:4] == [
        "local h1 h2 loses disk 500 GiB",
        "To be cancelled: the move of inbound to h1",
        "Lost: the local disk of local on h1, disk 500 GiB",
    ]
    assert cell.client.instance("inbound").state == "moving"
    event, plan = printed(conductor(cell, "evacuate h1 --apply --json"))
    assert (event["cause"], plan["lost"][0]["instance_id"]) == ("evacuation", "local")
    assert status(cell, "POST", "instances/inbound/confirm", {"claim": claim}) == 409
    cell.client.confirm("local", event["request_id"])
    assert waiting(cell, plan["operation_id"], None).lost == {"local": {"disk_gb": 500}}
    [warning] = cell.client.call("GET", "resilience", scope="host")["warnings"]
    assert warning.startswith("VMs with a local disk lose it with their host: 1 in all")


def test_a_blocked_operation_is_measured_and_goes_on_when_room_appears(cell):
    cell.add_hosts(host("h1"))
    adopt(cell, "vm", "h1")
    assert waiting(cell, start(cell, "h1"), "room").blocked == ["vm"]
    metrics = cell.metrics()
    assert metrics["scheduler_operations"] == 1
    assert metrics["scheduler_operation_stuck_seconds"] > 0
    cell.add_hosts(host("h2"))
    assert next_move(cell, "vm").moving_to.host == "h2"


def test_cancelling_takes_back_undecided_requests_and_is_recorded(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(2))
    adopt(cell, "vm", "h1")
    [move] = waiting(cell, name := start(cell, "h1"), "workers").moves
    assert conductor(cell, f"operations {name} --cancel").exit_code == 0
    event = outcome(cell, move.claim)
    assert (event["reason"], event["action"], event["cause"]) == ("cancelled", "move", "drain")
    assert [each.action for each in cell.client.changes(name=name)] == ["cancelled", "started"]
    assert cell.client.host("h1").state == "cordoned"


def test_a_host_leaves_an_operation_when_another_takes_it_or_it_is_uncordoned(cell):
    cell.add_hosts(*hosts(2))
    for vm, on in {"a": "h1", "b": "h2"}.items():
        adopt(cell, vm, on, constraints=[rule("host", on)])
    first, second = start(cell, "h1", "h2"), start(cell, "h2")
    assert cell.client.operation(first).hosts == ["h1"]
    third = start(cell, "h1", kind="evacuation")
    assert cell.client.operation(first).note == f"Taken over by {third}"
    cell.client.uncordon("h2")
    assert waiting(cell, second, None).note == "Its hosts were uncordoned"


def test_starting_can_be_repeated_and_a_mistake_changes_nothing(cell):
    cell.add_hosts(*hosts(2))
    spec = {"operation_id": "mine", "kind": "drain", "hosts": ["h1"]}
    mistakes = {404: {"hosts": ["h1", "h9"]}, 422: {"where": [rule("host", "h1")]}}
    for expected, fields in mistakes.items():
        assert status(cell, "POST", "operations", spec | fields) == expected
    assert cell.client.host("h1").state == "ready"
    assert [status(cell, "POST", "operations", spec) for _ in range(2)] == [200, 200]
    assert status(cell, "POST", "operations", spec | {"at_once": 9}) == 409
    assert len(cell.client.operations()) == 1


def test_an_export_carries_an_operation_and_its_undecided_request(start_cell, tmp_path):
    old, new = start_cell(workers=0), start_cell()
    old.add_hosts(*hosts(2))
    adopt(old, "vm", "h1")
    waiting(old, name := start(old, "h1"), "workers")
    (saved := tmp_path / "cell.jsonl").write_bytes(b"".join(old.client.download("export")))
    assert conductor(new, f"import {saved}").exit_code == 0
    assert new.client.operation(name).requests == 1
    assert new.client.cancel(f"{name}-1").cause == "drain"


def test_one_operations_fault_holds_up_no_other(cell, monkeypatch):
    def advance(executor, name, running, real=Executor.advance):
        return 1 / 0 if name == "faulty" else real(executor, name, running)

    monkeypatch.setattr(Executor, "advance", advance)
    cell.add_hosts(*hosts(3))
    adopt(cell, "a", "h1")
    adopt(cell, "b", "h2")
    start(cell, "h1", operation_id="faulty")
    start(cell, "h2", operation_id="sound")
    assert next_move(cell, "b").moving_to.host == "h3"
