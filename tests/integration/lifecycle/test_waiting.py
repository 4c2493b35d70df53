"""A request with `wait_s` stays in the ledger until there is room for it, or its time is up."""

from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    host,
    hosts,
    outcome,
    park,
    result,
    rule,
    waiting,
)


def test_the_line_goes_by_priority_and_then_by_age(start_cell):
    cell = start_cell(workers=2)
    cell.add_hosts(host("h1", vcpu=1))
    ask(cell, "holder")
    priorities = {"low": -1, "older": 0, "newer": 0, "urgent": 5}
    line = {name: park(cell, name, priority=each) for name, each in priorities.items()}

    holder = "holder"
    for name in ("urgent", "older", "newer", "low"):
        cell.client.release(holder)
        assert result(outcome(cell, line.pop(name))) == "h1"
        assert waiting(cell) == list(line.values())
        holder = name


def test_whatever_makes_room_wakes_a_request(cell):
    def wakes(name, change, **fields):
        request_id = park(cell, name, **fields)
        change()
        return result(outcome(cell, request_id))

    assert wakes("a", lambda: cell.add_hosts(host("h1", vcpu=1))) == "h1"
    assert wakes("b", lambda: cell.client.release("a")) == "h1"
    assert wakes("c", lambda: cell.client.put_host(host("h1", vcpu=2))) == "h1"

    cell.add_hosts(host("h2", vcpu=2))
    cell.client.cordon("h2")
    assert wakes("d", lambda: cell.client.uncordon("h2")) == "h2"

    cell.client.put_quota("ci", {"instances": 0})
    assert wakes("e", lambda: cell.client.put_quota("ci", {"instances": 1}), project="ci") == "h2"

    cell.add_hosts(host("h3", vcpu=1))
    move = ask(cell, "b", action="move")["request_id"]
    assert wakes("f", lambda: cell.client.confirm("b", move)) == "h1"

    cell.add_hosts(host("h4", vcpu=1))
    move = ask(cell, "b", action="move")["request_id"]
    assert wakes("g", lambda: cell.client.abort("b", move)) == "h4"

    cell.add_hosts(host("h5", vcpu=1, disk_gb={"total": 100, "min_free": 10}))
    cell.client.heartbeat("h5", free={"disk_gb": 1})
    disk = {"resources": {"disk_gb": 1}}
    assert wakes("h", lambda: cell.client.heartbeat("h5", free={"disk_gb": 50}), **disk) == "h5"


def test_a_hold_that_expires_makes_room(cell):
    cell.add_hosts(host("h1", vcpu=1))
    ask(cell, "unconfirmed", hold_s=0.5)
    assert result(ask(cell, "vm", wait_s=600)) == "h1"


def test_a_waiting_request_blocks_no_other_and_says_once_that_it_waits(cell):
    cell.add_hosts(host("h1", vcpu=4))
    ask(cell, "holder", resources={"vcpu": 3})
    large = park(cell, "large", resources={"vcpu": 4}, priority=9)
    assert result(ask(cell, "fresh")) == "h1"
    small = park(cell, "small")
    cell.client.release("fresh")
    assert result(outcome(cell, small)) == "h1"

    [item] = cell.client.items("pending")
    assert (item["request_id"], item["reason"]) == (large, "no_capacity")
    for name in ("holder", "small"):
        cell.client.release(name)
    outcome(cell, large)
    types = [event["type"] for event in cell.events() if event["request_id"] == large]
    assert types == ["placement.waiting", "placement.selected"]


def test_at_its_deadline_a_request_fails_for_what_kept_it_waiting(cell):
    cell.add_hosts(host("h1"))
    cell.client.cordon("h1")
    assert result(ask(cell, "vm", wait_s=0.5)) == "hosts_unavailable"
    assert list(cell.client.items("pending")) == []


def test_a_request_that_no_host_could_ever_take_does_not_wait(cell):
    cell.add_hosts(host("h1"))
    assert result(ask(cell, "vm", wait_s=600, constraints=[rule("zone", "z")])) == "never_fits"


def test_a_move_can_wait_too(cell):
    cell.add_hosts(*hosts(2, vcpu=1))
    ask(cell, "a b")
    request_id = park(cell, "a", action="move")
    cell.client.release("b")
    assert result(outcome(cell, request_id)) == "h2"


def test_the_line_survives_a_restart_of_every_process(start_cell):
    before = start_cell()
    before.add_hosts(host("h1", vcpu=1))
    adopt(before, "holder", "h1")
    second, first = park(before, "second"), park(before, "first", priority=1)
    before.stop()

    cell = start_cell(cell=before.settings.cell)
    cell.client.release("holder")
    assert result(outcome(cell, first)) == "h1"
    wait_until(lambda: waiting(cell) == [second])
