"""Moves, silence, drift and maintenance, in a fleet that already runs VMs."""

from tests.support.servers import wait_until
from tests.support.shorthand import (
    GIB,
    adopt,
    ask,
    conductor,
    findings,
    host,
    hosts,
    printed,
    rejected,
    result,
    status,
    used,
    within,
)


def test_a_heartbeat_that_lacks_an_inbound_vm_does_not_free_its_room(cell):
    cell.add_hosts(*hosts(2, memory_mb=16 * GIB))
    ask(cell, "mover", resources={"memory_mb": 12 * GIB})
    assert result(ask(cell, "mover", action="move")) == "h2"
    cell.client.heartbeat("h2", free={"memory_mb": 16 * GIB}, instances=[])

    event = ask(cell, "vm", on="h2", resources={"memory_mb": 8 * GIB})
    assert result(event) == "no_capacity"
    near = {"host": "h2", "rule": "memory_mb", "needed": 8 * GIB, "available": 4 * GIB}
    assert event["closest"][0] == near
    assert findings(cell, grace_s=0) == []


def test_a_late_confirm_of_an_earlier_move_leaves_the_next_move_alone(cell):
    cell.add_hosts(*hosts(3))
    ask(cell, "vm")
    first = ask(cell, "vm", action="move", on="h2")["request_id"]
    cell.client.confirm("vm", first)
    second = ask(cell, "vm", action="move", on="h3")["request_id"]

    vm = cell.client.confirm("vm", first)
    assert (vm.state, vm.host, vm.moving_to.host, vm.claim) == ("moving", "h2", "h3", second)
    assert status(cell, "POST", "instances/vm/abort", {"claim": first}) == 409
    assert used(cell) == {"h1": 0, "h2": 1, "h3": 1}


def test_a_host_that_disagrees_with_the_ledger_is_drift_and_changes_no_usage(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1"))
    adopt(cell, "vanished", "h1", {"vcpu": 3})
    cell.client.heartbeat("h1", instances=["stranger"])

    assert findings(cell) == [("missing_vm", "vanished"), ("unknown_vm", "stranger")]
    assert conductor(cell, "audit").exit_code == 1
    assert used(cell) == {"h1": 3}

    conductor(cell, "audit --repair --yes")
    assert used(cell) == {"h1": 0}
    adopt(cell, "stranger", "h1")
    assert conductor(cell, "audit").exit_code == 0


def test_a_silent_zone_takes_no_vms_keeps_its_own_and_returns_with_one_heartbeat(cell):
    cell.add_hosts(*hosts(2, attributes={"zone": "a"}, heartbeat_s=2), host("far", {"zone": "b"}))
    adopt(cell, "old", "h1")
    in_the_zone = {"constraints": [{"attribute": "zone", "op": "=", "value": "a"}]}
    wait_until(lambda: [each.state for each in cell.client.hosts()].count("stale") == 2)

    event = ask(cell, "vm", **in_the_zone)
    assert (result(event), rejected(event)) == ("hosts_unavailable", {"zone = a": 1, "stale": 2})
    assert result(ask(cell, "anywhere")) == "far"
    assert used(cell) == {"far": 1, "h1": 1, "h2": 0}

    def after_one_heartbeat():
        cell.client.release("vm")
        cell.client.heartbeat("h1")
        return result(ask(cell, "vm", **in_the_zone))

    assert within(2, after_one_heartbeat) == "h1"


def test_a_drain_forgets_a_moves_constraint_and_names_a_vms_own_as_the_blocker(cell):
    cell.add_hosts(host("h0"), host("h1"))
    assert result(ask(cell, "a")) == "h0"
    cell.client.confirm("a", ask(cell, "a", action="move", on="h1")["request_id"])
    ask(cell, "b", on="h1")

    done = conductor(cell, "drain h1 --json")
    [preview] = printed(done)
    assert preview["steps"] == [[{"instance_id": "a", "from": "h1", "to": "h0", "copies": {}}]]
    [blocked] = preview["blocked"]
    assert (blocked["instance_ids"], done.exit_code) == (["b"], 1)
    assert blocked["message"].startswith("No host gets past `host = h1`")


def test_headroom_the_drain_and_the_metric_agree_that_no_host_can_be_lost(start_cell):
    cell = start_cell(workers=0, audit_every_s=0.2)
    cell.add_hosts(*hosts(2, memory_mb=16 * GIB))
    for name in ("h1", "h2"):
        adopt(cell, f"on-{name}", name, {"memory_mb": 10 * GIB})
    wait_until(lambda: cell.metrics()["scheduler_unabsorbable_hosts"] == 2)

    [answer] = printed(conductor(cell, "capacity --memory 10GiB --json"))
    [loss] = answer["losses"]
    assert (answer["fits"], loss["absorbable"]) == (0, False)
    assert [each["domain"] for each in loss["at_risk"]] == ["h1", "h2"]
    for name in ("h1", "h2"):
        [preview] = printed(conductor(cell, f"drain {name} --dry-run --json"))
        blocked = [(each["instance_ids"], each["reason"]) for each in preview["blocked"]]
        assert (preview["steps"], blocked) == ([], [([f"on-{name}"], "no_capacity")])
