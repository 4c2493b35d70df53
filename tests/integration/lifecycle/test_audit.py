"""The audit finds what is wrong and nothing else, and a repair spares work in progress."""

from concurrent.futures import ThreadPoolExecutor

import msgpack

from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    group,
    host,
    hosts,
    lines,
    result,
    used,
)


def test_a_wrong_counter_is_found_previewed_and_repaired(cell):
    cell.add_hosts(host("h1"))
    adopt(cell, "vm", "h1", {"vcpu": 3})
    redis, accounts = cell.ledger.client, cell.ledger.key("accounts")
    account = msgpack.unpackb(redis.hget(accounts, "host/h1"))
    account["used"]["vcpu"] = 8000
    redis.hset(accounts, "host/h1", msgpack.packb(account))

    preview = conductor(cell, "audit --repair")
    assert (preview.exit_code, used(cell)) == (1, {"h1": 8})
    finding = "drift host h1 vcpu is counted as 8, and its allocations sum to 3 set it to 3"
    assert finding in lines(preview)

    done = conductor(cell, "audit --repair --yes")
    assert (done.exit_code, lines(done)[-1]) == (0, "Repaired 1; 0 left")
    assert result(ask(cell, "next", resources={"vcpu": 5})) == "h1"


def test_a_group_that_lost_its_members_is_rebuilt_and_binds_again(cell):
    cell.add_hosts(host("h1"))
    apart = [group("anti-affinity")]
    ask(cell, "a", groups=apart)
    [members] = cell.ledger.client.keys(cell.ledger.key("occupancy:*"))
    cell.ledger.client.delete(members)

    assert "index" in dict(findings(cell))
    assert (conductor(cell, "audit --repair --yes").exit_code, findings(cell)) == (0, [])
    assert result(ask(cell, "b", groups=apart)) == "group_rule"


def test_a_repair_spares_vms_that_are_held_moving_or_may_still_be_booting(cell):
    cell.add_hosts(*hosts(2))
    adopt(cell, "gone", "h1")
    adopt(cell, "moving", "h1")
    ask(cell, "moving", action="move")
    ask(cell, "held", on="h1", hold_s=600)
    ask(cell, "booting", on="h1")
    cell.client.heartbeat("h1", instances=[])

    assert findings(cell) == [("settling", "booting"), ("missing_vm", "gone")]
    assert conductor(cell, "audit --repair --yes").exit_code == 0
    left = {vm["instance_id"] for vm in cell.client.items("instances")}
    assert left == {"moving", "held", "booting"}


def test_live_traffic_raises_no_false_alarm(start_cell):
    cell = start_cell(workers=2)
    cell.add_hosts(*hosts(6))

    def live(name):
        for _ in range(8):
            ask(cell, name, groups=[group("anti-affinity")])
            cell.client.confirm(name, ask(cell, name, action="move")["request_id"])
            cell.client.release(name)

    with ThreadPoolExecutor() as pool:
        lives = [pool.submit(live, name) for name in "abc"]
        audits = [findings(cell)]
        while not all(each.done() for each in lives):
            audits.append(findings(cell))
    assert [each.exception() for each in lives] == [None] * 3
    assert not any(audits)
