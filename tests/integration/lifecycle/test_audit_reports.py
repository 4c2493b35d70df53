"""What an operator is told when hosts and the ledger disagree, or a rule stands broken."""

from conductor.service import auditing
from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    group,
    hosts,
    lines,
    request,
)


def measured(cell, kind):
    auditing.record(cell.conductor.cell, auditing.run_audit(cell.conductor.cell, 0))
    return cell.metrics()[f"scheduler_audit_findings{{kind={kind}}}"]


def test_a_host_that_lost_every_vm_is_pointed_out_and_each_release_is_on_record(cell):
    cell.add_hosts(*hosts(2))
    for name, on in (("a", "h1"), ("b", "h1"), ("c", "h2"), ("d", "h2"), ("e", "h2")):
        adopt(cell, name, on, project="web")
    cell.client.heartbeat("h1", instances=[])
    cell.client.heartbeat("h2", instances=["e"])

    shown = lines(conductor(cell, "audit --grace 0 --repair --yes"))
    notes = [line for line in shown if line.startswith("note")]
    assert notes == ["note h1 reports none of its 2 VMs: check its agent before you release them"]
    [event] = cell.events()
    assert (event["type"], event["instance_ids"]) == ("audit.repaired", list("abcd"))
    assert event["released"][0] == {"instance_id": "a", "host": "h1", "project": "web"}
    assert lines(conductor(cell, "explain a"))[-1].startswith("An audit released a, b, c, d, which")


def test_a_vm_that_runs_on_two_hosts_is_named_and_measured(cell):
    cell.add_hosts(*hosts(2))
    adopt(cell, "a", "h1")
    cell.client.confirm("a", ask(cell, "a", action="move")["request_id"])
    cell.client.heartbeat("h1", instances=["a"])
    assert (findings(cell), measured(cell, "duplicate_vm")) == ([("unknown_vm", "a")], 0)

    cell.client.heartbeat("h2", instances=["a"])
    done = conductor(cell, "audit")
    assert "drift a runs on both h1 and h2" in " ".join(lines(done))
    assert (done.exit_code, measured(cell, "duplicate_vm")) == (1, 1)


def test_a_broken_group_is_measured_and_fails_a_strict_audit(cell):
    cell.add_hosts(*hosts(1))
    adopt(cell, "a", "h1", groups=[group("anti-affinity")])
    assert (conductor(cell, "audit --strict").exit_code, measured(cell, "group")) == (0, 0)
    adopt(cell, "b", "h1", groups=[group("anti-affinity")])
    assert (conductor(cell, "audit --strict").exit_code, measured(cell, "group")) == (1, 1)
    assert conductor(cell, "audit").exit_code == 0


def test_explain_tells_an_expired_decision_from_a_typo(start_cell):
    def why(name):
        return " ".join(conductor(cell, f"explain {name}").stderr.split())

    cell = start_cell(max_events=1)
    cell.add_hosts(*hosts(1))
    assert "No VM or request has that ID, and none has expired" in why("typo")
    adopt(cell, "old", "h1")
    ask(cell, "a", request_id="first")
    ask(cell, "b")
    wait_until(lambda: len(cell.events()) == 1)
    cell.stop_workers()

    assert "The VM is on h1, by the request first, which has expired" in why("a")
    assert "The request ended as placement.selected, but decisions up to 20" in why("first")
    assert "where it was adopted" in why("old")
    assert "queued for a worker" in why(cell.client.submit(request("c")))
    assert "No VM or request has that ID now, and decisions up to 20" in why("typo")
