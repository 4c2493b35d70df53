"""What the commit refuses of its own accord, whatever the engine has planned."""

import pytest

from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.ledger import ConflictError, instances, owners, requests
from scheduler_worker.ledger.commit import Result, commit
from scheduler_worker.ledger.connection import pack, unpack
from scheduler_worker.ledger.constants import MOST_USED
from scheduler_worker.ledger.maintenance import backup
from tests.support.shorthand import host, request, result

TWO = {"host": "h1", "resources": {"vcpu": 2}}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (request("new"), Result.DISPUTED),
        (request("vm", action="resize", resources={"vcpu": 3}), Result.DISPUTED),
        (request("vm", action="resize", resources={"vcpu": 1}), Result.WRITTEN),
    ],
    ids=["arrive", "grow", "shrink"],
)
def test_nothing_grows_on_a_cordoned_host(rig, body, expected):
    rig.define(host("h1"))
    rig.adopt({"vm": TWO})
    owners.cordon(rig.ledger, "h1", "repair")
    mirror = rig.cycle.mirror
    mirror.look().fleet.hosts.cordoned[:] = False  # as an engine with a fault would see it
    [planned] = rig.cycle.plan(rig.accept(body))
    [(found, _)] = commit(rig.ledger, mirror, [planned.proposal], 0).results
    assert found is expected


def test_a_request_that_has_an_outcome_is_not_planned(rig, monkeypatch):
    rig.define(host("h1"))
    [twice, cancelled] = rig.accept(request("a"), request("b"))
    requests.cancel(rig.ledger, cancelled.request_id)
    planned, plan = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *a, **k: planned.append(a[1]) or plan(*a, **k))

    events = rig.decide([twice, cancelled, twice]) + rig.decide([twice])
    assert list(map(result, events)) == ["h1", "cancelled", "h1", "h1"]
    assert planned == [twice.request]


def test_a_batch_that_takes_several_scripts_still_plans_a_lost_races_refusals_again(rig, calls):
    rig.define(host("h1", vcpu=4), host("h2", vcpu=0, gpu=2000))
    many = [
        request(" ".join(f"{prefix}-{n}" for n in range(1000)), resources={"gpu": 1})
        for prefix in "ab"
    ]
    big, small = request("big", resources={"vcpu": 4}), request("small")
    planned = rig.cycle.plan(rig.accept(big, *many, small))
    rig.adopt({"first": TWO})

    committed = commit(rig.ledger, rig.cycle.mirror, [each.proposal for each in planned], 0)
    assert [each for each, _ in committed.results] == ["lost", "written", "written", "again"]
    assert calls["commit"] > 1
    assert len(committed.receipts) == 2
    assert rig.drift() == []


def test_a_release_cancels_more_requests_than_one_script_has_time_for(rig, calls):
    rig.define(host("h1"))
    rig.adopt({"vm": TWO})
    ids = " ".join(["vm", *(f"other-{number}" for number in range(999))])
    rig.accept(*(request(ids) for _ in range(5)), *(request("vm") for _ in range(250)))
    bystander = rig.accept(request("vm-2"))[0].request_id

    assert instances.release(rig.ledger, [instances.Release("vm")]) == (["released"], 255)
    assert calls["release"] > 2
    assert list(requests.list_pending(rig.ledger, 0, 10)[0]) == [bystander]
    assert rig.ledger.client.zcard(rig.ledger.key("by_instance")) == 1


def test_no_counter_grows_past_what_is_exact(rig):
    rig.define(host("h1", disk_gb={"total": 1, "enforced": False}))
    huge = {"resources": {"disk_gb": 10**9}}
    rig.adopt({"first": {"host": "h1", **huge}})
    [saved] = [line for line in backup.export(rig.ledger) if line.get("saved") == "allocation"]
    client, accounts = rig.ledger.client, rig.ledger.key("accounts")
    account = unpack(client.hget(accounts, "project/default"))
    account["used"]["disk_gb"] = MOST_USED - 10**12
    client.hset(accounts, "project/default", pack(account))

    last, refused = rig.ask(request("last", **huge), request("refused", **huge))
    assert (result(last), result(refused)) == ("h1", "quota_exceeded")
    assert "8,000,000,000,000 of one resource" in refused["summary"]
    with pytest.raises(ConflictError, match=r"Cannot adopt more: .* the most that the ledger"):
        rig.adopt({"more": {"host": "h1", **huge}})
    with pytest.raises(ConflictError, match="Cannot restore more"):
        backup.restore(rig.ledger, [saved | {"instance_id": "more"}])
    assert unpack(client.hget(accounts, "project/default"))["used"]["disk_gb"] == MOST_USED
