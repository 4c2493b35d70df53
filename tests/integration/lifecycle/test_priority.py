"""Room is kept for a waiting request, and preemptible VMs make way for it."""

import re
from pathlib import Path

from scheduler_worker.contract import Preempted, parse_event
from tests.support.servers import wait_until
from tests.support.shorthand import (
    GIB,
    adopt,
    ask,
    conductor,
    findings,
    host,
    hosts,
    lines,
    outcome,
    park,
    result,
    status,
    used,
)

SMALL, LARGE = {"memory_mb": 4 * GIB}, {"memory_mb": 12 * GIB}


def pending(cell):
    [item] = cell.client.items("pending")
    return item


def reserved(cell):
    return [each["host"] for each in pending(cell)["reserved"]]


def notices(cell):
    return [each for each in cell.events() if each["type"] == "instance.preempted"]


def test_small_requests_cannot_starve_a_large_one_that_reserves(cell):
    cell.add_hosts(host("h1", memory_mb=16 * GIB))
    ask(cell, "a b c d", resources=SMALL)
    large = park(cell, "large", resources=LARGE, reserve=True)
    for name in "ab":
        cell.client.release(name)
        refusal = ask(cell, "small", resources=SMALL)
        assert refusal["message"].endswith("room on h1 is kept for waiting requests")

    [h1] = cell.client.hosts()
    assert (h1.used, h1.kept) == ({"memory_mb": 8 * GIB}, LARGE)
    assert "Keeps room on h1 for large: memory 12 GiB" in lines(conductor(cell, "pending"))
    metrics = cell.metrics()
    assert metrics["scheduler_kept{resource=memory_mb}"] == 12 * GIB
    assert metrics["scheduler_fleet_used{owner=host,resource=memory_mb}"] == 8 * GIB
    assert findings(cell) == []
    assert status(cell, "PUT", "hosts/h1", cell.client.call("GET", "hosts", "h1")) == 200

    cell.client.release("c")
    assert result(outcome(cell, large)) == "h1"
    assert (cell.client.host("h1").kept, cell.metrics()["scheduler_reservations"]) == ({}, 0)


def test_a_victim_that_asks_again_does_not_get_its_room_back(cell):
    cell.add_hosts(host("h1", vcpu=2))
    ask(cell, "spot-1 spot-2", project="batch", priority=-1, preemptible=True)
    preview = lines(conductor(cell, "plan db --vcpu 2 --priority 5 --preempt"))
    assert preview[-2:] == ["Would keep room on h1 for db: vcpu 2", "Would preempt spot-1, spot-2"]
    urgent = park(cell, "db", project="shop", resources={"vcpu": 2}, priority=5, preempt=True)
    [notice] = notices(cell)
    event = parse_event(notice)
    assert isinstance(event, Preempted)
    assert (event.instance_ids, event.project) == (["spot-1", "spot-2"], "batch")
    assert (event.host, event.by, event.grace_s) == ("h1", urgent, 30)
    assert "shop" not in str(notice)
    assert (used(cell), cell.client.instance("spot-1").preempted_by) == ({"h1": 2}, urgent)

    cell.client.release("spot-1")
    assert result(ask(cell, "spot-1", project="batch", preemptible=True)) == "no_capacity"
    assert pending(cell)["victims"] == ["spot-2"]
    cell.client.release("spot-2")
    placed = outcome(cell, urgent)
    assert (result(placed), placed["cause"]) == ("h1", "preemption")
    assert lines(conductor(cell, "explain spot-2"))[-3:] == [
        "Preempted spot-1 (priority -1), spot-2 (priority -1) on h1, with 30 s to stop",
        f"By the request {urgent} of project shop, at priority 5",
        "It asked to place db with vcpu 2, and no host could take that",
    ]


def test_a_preemptor_whose_victim_is_never_released_names_no_other_and_leaves_nothing(cell):
    cell.add_hosts(*hosts(2, vcpu=1))
    ask(cell, "a b", preemptible=True)
    urgent = park(cell, "urgent", priority=1, preempt=True)
    [(victim, on)] = [(each["instance_ids"][0], each["host"]) for each in notices(cell)]

    cell.client.cordon(on)
    wait_until(lambda: reserved(cell) != [on], what="the reservation to leave a cordoned host")
    assert (len(notices(cell)), pending(cell)["victims"]) == (1, [victim])

    cell.client.cancel(urgent)
    assert cell.client.instance(victim).preempted_by is None
    assert [each.kept for each in cell.client.hosts()] == [{}, {}]
    assert findings(cell) == []


def test_a_reservation_ends_at_its_request_s_deadline(cell):
    cell.add_hosts(host("h1", vcpu=2))
    adopt(cell, "spot", "h1", preemptible=True)
    large = ask(cell, "large", resources={"vcpu": 2}, priority=1, preempt=True, wait_s=0.5)
    assert result(large) == "no_capacity"
    assert result(ask(cell, "small")) == "h1"


def test_a_project_that_loses_its_standing_loses_what_it_kept(cell):
    cell.add_hosts(host("h1", vcpu=1))
    adopt(cell, "spot", "h1", preemptible=True)
    urgent = park(cell, "urgent", priority=1, preempt=True)
    assert "priority_projects shop" in lines(conductor(cell, "policy --priority-project shop"))
    assert outcome(cell, urgent)["message"].startswith("Project default may not preempt")
    assert (cell.client.host("h1").kept, cell.client.instance("spot").preempted_by) == ({}, None)


def test_a_vm_that_becomes_preemptible_is_named_by_a_request_that_was_waiting(cell):
    cell.add_hosts(host("h1", vcpu=1))
    adopt(cell, "vm", "h1", priority=3)
    park(cell, "urgent", priority=2, preempt=True)
    assert pending(cell)["note"].startswith("No VM is preempted")

    conductor(cell, "edit vm --priority 1 --preemptible")
    wait_until(lambda: notices(cell), what="the notice")
    # A source that knows no priorities does not erase them.
    vm = adopt(cell, "vm", "h1")
    assert (vm.priority, vm.preemptible) == (1, True)


def test_an_export_carries_priorities_and_reservations(start_cell, tmp_path):
    before, after = start_cell(), start_cell()
    before.add_hosts(host("h1", vcpu=2))
    ask(before, "spot", priority=-3, preemptible=True)
    urgent = park(before, "urgent", resources={"vcpu": 2}, preempt=True)
    conductor(before, f"export {tmp_path}/ledger.jsonl")
    assert conductor(after, f"import {tmp_path}/ledger.jsonl").exit_code == 0

    assert after.client.instance("spot") == before.client.instance("spot")
    assert (pending(after), findings(after)) == (pending(before), [])
    after.client.release("spot")
    assert result(outcome(after, urgent)) == "h1"


def test_a_host_that_has_only_reservations_can_be_removed(cell):
    cell.add_hosts(*hosts(2, vcpu=1))
    adopt(cell, "vm", "h2")
    park(cell, "a b", reserve=True)
    assert status(cell, "DELETE", "hosts/h1") == 204
    assert ("h1" not in reserved(cell), findings(cell)) == (True, [])


def test_room_is_kept_only_for_a_request_that_waits(cell):
    done = conductor(cell, "place vm --vcpu 1 --preempt")
    assert "preempt needs wait_s" in str(done.stderr)


def test_each_command_prints_what_the_manual_shows(cell, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "priority.md").read_text()
    (tmp_path / "fleet.yaml").write_text(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0])
    conductor(cell, f"import {tmp_path}/fleet.yaml")
    reserving, preempting = re.findall(r"```console\n(.*?)```", page, re.DOTALL)

    def replay(block):
        for example in block.split("$ conductor ")[1:]:
            command, *shown = (" ".join(line.split()) for line in example.splitlines())
            if "--timeout" in command:  # so that it is waiting by the time the command looks
                conductor(cell, command.replace("--timeout 2", "--timeout 0"))
                wait_until(lambda: pending(cell)["reserved"], what="its reservation")
            pattern = "\n".join(".*" if each == "..." else re.escape(each) for each in shown)
            printed = "\n".join(lines(conductor(cell, command.replace("timeout 2", "timeout 0.1"))))
            assert re.fullmatch(pattern, printed, re.DOTALL), printed

    replay(reserving)
    assert result(outcome(cell, "req-1")) == "h1"
    conductor(cell, "release large d")
    replay(preempting)
