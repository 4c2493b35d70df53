"""Holds, moves, resizes and retries. Every call may be repeated, or arrive late."""

from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    findings,
    group,
    host,
    hosts,
    outcome,
    park,
    request,
    result,
    rule,
    status,
    used,
)


def test_a_confirmed_hold_stays_and_an_unconfirmed_one_expires_with_an_event(cell):
    cell.add_hosts(host("h1"))
    kept = ask(cell, "kept", hold_s=600)["request_id"]
    assert cell.client.instance("kept").state == "held"
    assert status(cell, "POST", "instances/kept/confirm", {"claim": "other"}) == 409
    vm = cell.client.confirm("kept", kept)
    assert (vm.state, vm.expires, cell.client.confirm("kept", kept)) == ("active", None, vm)

    lost = ask(cell, "lost", hold_s=0.05)["request_id"]
    [event] = wait_until(lambda: [e for e in cell.events() if e["type"] == "allocation.expired"])
    assert (event["instance_ids"], event["host"], event["request_id"]) == (["lost"], "h1", lost)
    assert status(cell, "POST", "instances/lost/confirm", {"claim": lost}) == 409
    assert (status(cell, "GET", "instances/lost"), used(cell)) == (404, {"h1": 1})


def test_a_move_holds_both_hosts_until_it_is_confirmed_or_aborted(cell):
    cell.add_hosts(*hosts(2))
    ask(cell, "vm")
    aborted = ask(cell, "vm", action="move")["request_id"]
    assert used(cell) == {"h1": 1, "h2": 1}
    assert result(ask(cell, "vm", action="move")) == "invalid_request"

    for _ in range(2):
        assert cell.client.abort("vm", aborted).state == "active"
        assert used(cell) == {"h1": 1, "h2": 0}
    assert status(cell, "POST", "instances/vm/confirm", {"claim": aborted}) == 409

    confirmed = ask(cell, "vm", action="move")["request_id"]
    for _ in range(2):
        assert cell.client.confirm("vm", confirmed).host == "h2"
        assert used(cell) == {"h1": 0, "h2": 1}
    assert status(cell, "POST", "instances/vm/abort", {"claim": confirmed}) == 409


def test_a_move_keeps_the_vms_own_rules_and_changes_nothing_if_it_fails(cell):
    cell.add_hosts(host("h1", {"zone": "a"}), host("h2", {"zone": "b"}))
    ask(cell, "vm", constraints=[rule("zone", "a")])
    before = cell.client.instance("vm")

    assert ask(cell, "vm", action="move")["type"] == "placement.failed"
    assert (cell.client.instance("vm"), used(cell)) == (before, {"h1": 1, "h2": 0})
    assert status(cell, "POST", "placements", request("vm", action="move", hold_s=5)) == 422


def test_an_affinity_group_moves_together_or_not_at_all(cell):
    cell.add_hosts(*hosts(2))
    ask(cell, "a b", groups=[group("affinity")])
    assert result(ask(cell, "a", action="move")) == "group_rule"

    event = ask(cell, "a b", action="move")
    for name in "ab":
        cell.client.confirm(name, event["request_id"])
    assert (result(event), used(cell), findings(cell)) == ("h2 h2", {"h1": 0, "h2": 2}, [])


def test_a_move_charges_the_quota_and_a_shared_pool_once(cell):
    cell.client.put_pool({"name": "nfs", "inventory": {"disk_gb": 100}})
    cell.add_hosts(*hosts(2, pools=["nfs"]))
    cell.client.put_quota("default", {"vcpu": 1, "instances": 1})
    ask(cell, "vm", resources={"vcpu": 1, "disk_gb": 100})

    assert result(ask(cell, "vm", action="move")) == "h2"
    assert cell.client.call("GET", "pools", "nfs")["used"] == {"disk_gb": 100}
    quota = cell.client.call("GET", "quotas", "default")
    assert quota["used"] == {"vcpu": 1, "disk_gb": 100, "instances": 1}


def test_a_resize_in_place_holds_the_larger_of_each_amount(cell):
    def usage():
        return cell.client.host("h1").used

    cell.add_hosts(host("h1", vcpu=8, memory_mb=100, disk_gb=10))
    ask(cell, "vm", resources={"vcpu": 6, "memory_mb": 80, "disk_gb": 10})
    change = {"action": "resize", "resources": {"vcpu": 8, "memory_mb": 20}}

    claim = ask(cell, "vm", **change)["request_id"]
    assert usage() == {"vcpu": 8, "memory_mb": 80, "disk_gb": 10}
    cell.client.abort("vm", claim)
    assert usage() == {"vcpu": 6, "memory_mb": 80, "disk_gb": 10}
    vm = cell.client.confirm("vm", ask(cell, "vm", **change)["request_id"])
    assert usage() == vm.resources == {"vcpu": 8, "memory_mb": 20, "disk_gb": 10}


def test_a_resize_that_outgrows_its_host_claims_another_within_the_quota(cell):
    cell.add_hosts(host("small", vcpu=2), host("large", vcpu=8))
    adopt(cell, "vm", "small", {"vcpu": 2})
    cell.client.put_quota("default", {"vcpu": 4})

    assert result(ask(cell, "vm", action="resize", resources={"vcpu": 5})) == "quota_exceeded"
    assert result(ask(cell, "vm", action="resize", resources={"vcpu": 4})) == "large"
    assert used(cell) == {"small": 2, "large": 4}


def test_a_late_retry_or_release_cannot_hit_a_newer_claim(cell):
    cell.add_hosts(*hosts(3))
    first = ask(cell, "vm", hold_s=600)["request_id"]
    retry = request("vm", action="retry", claim=first, hold_s=600)
    for _ in range(2):
        assert result(outcome(cell, cell.client.submit(retry))) == "h2"

    assert result(ask(cell, "vm", action="retry", claim=first)) == "invalid_request"
    assert status(cell, "DELETE", f"instances/vm?claim={first}") == 409
    assert cell.client.instance("vm").tried == ["h1"]
    assert used(cell) == {"h1": 0, "h2": 1, "h3": 0}


def test_a_release_frees_both_ends_of_a_move_and_its_place_in_a_group(cell):
    cell.add_hosts(*hosts(2))
    apart = [group("anti-affinity")]
    ask(cell, "vm", groups=apart)
    ask(cell, "vm", action="move")
    assert result(ask(cell, "next", groups=apart)) == "group_rule"

    assert [status(cell, "DELETE", "instances/vm") for _ in range(2)] == [204, 204]
    assert used(cell) == {"h1": 0, "h2": 0}
    assert result(ask(cell, "vm next", groups=apart)) == "h1 h2"


def test_a_cancel_ends_a_request_unless_an_outcome_came_first(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1", vcpu=1))
    queued = cell.client.submit(request("queued"))
    assert cell.client.cancel(queued).reason == "cancelled"

    cell.add_worker()
    placed = ask(cell, "placed")
    assert cell.client.cancel(placed["request_id"]).event_id == placed["event_id"]
    waiting = park(cell, "waiting")
    assert cell.client.cancel(waiting) == cell.client.cancel(waiting)
    assert [vm["instance_id"] for vm in cell.client.items("instances")] == ["placed"]
    finals = [result(e) for e in cell.events() if e["type"] != "placement.waiting"]
    assert finals == ["cancelled", "h1", "cancelled"]


def test_adoption_takes_a_vm_as_it_runs_even_past_every_limit(cell):
    cell.add_hosts(host("h1", vcpu=2))
    cell.client.put_quota("default", {"instances": 1})
    apart = [group("anti-affinity")]
    for name in "aab":
        assert adopt(cell, name, "h1", {"vcpu": 2}, groups=apart).state == "active"

    assert used(cell) == {"h1": 4}
    assert {kind for kind, _ in findings(cell)} == {"overfull", "group"}
    assert result(ask(cell, "c")) == "quota_exceeded"
    assert status(cell, "PUT", "instances/a", {"host": "h1", "resources": {"vcpu": 1}}) == 409
    assert status(cell, "PUT", "instances/c", {"host": "h9", "resources": {"vcpu": 1}}) == 422


def test_a_quota_binds_its_own_project_and_counts_what_ran_before_it(cell):
    cell.add_hosts(host("h1"))
    ask(cell, "old", project="ci", resources={"vcpu": 2})
    assert cell.client.put_quota("ci", {"vcpu": 3}).used["vcpu"] == 2

    event = ask(cell, "a b", project="ci")
    assert (result(event), event["retryable"], used(cell)) == ("quota_exceeded", True, {"h1": 2})
    assert result(ask(cell, "a b", project="web")) == "h1 h1"
    cell.client.call("DELETE", "quotas", "ci")
    assert result(ask(cell, "c d", project="ci")) == "h1 h1"
