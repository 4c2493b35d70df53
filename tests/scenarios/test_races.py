"""Workers plan on the same view and commit one after another. Nothing is locked meanwhile."""

from collections import Counter

import msgpack

from tests.support.shorthand import (
    PausedWorker,
    ask,
    ask_at_once,
    findings,
    group,
    host,
    hosts,
    request,
    result,
    used,
)

APART = [group("anti-affinity")]


def test_anti_affinity_holds_between_separate_requests_and_across_a_restart(start_cell):
    cell = start_cell()
    cell.add_hosts(host("h1"))
    assert result(ask(cell, "a", groups=APART)) == "h1"
    assert result(ask(cell, "b", groups=APART)) == "group_rule"

    cell.stop()
    event = ask(start_cell(cell=cell.settings.cell), "b", groups=APART)
    assert result(event) == "group_rule"
    assert event["closest"] == [{"host": "h1", "rule": "anti-affinity g", "blocked_by": ["a"]}]


def test_anti_affinity_holds_between_workers_at_the_same_instant(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1"))
    workers = [PausedWorker(cell, request(name, groups=APART)) for name in "ab"]

    assert [worker.intended for worker in workers] == [["h1"], ["h1"]]
    assert [worker.finish() for worker in workers] == [["h1"], ["group_rule"]]


def test_anti_affinity_holds_within_one_batch(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1"))
    worker = PausedWorker(cell, request("a", groups=APART), request("b", groups=APART))
    assert worker.finish() == ["h1", "group_rule"]


def test_three_workers_with_one_view_of_two_hosts_place_two_anti_affine_vms(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(2))
    workers = [PausedWorker(cell, request(name, groups=APART)) for name in "abc"]

    assert [worker.intended for worker in workers] == [["h1"]] * 3
    assert [worker.finish() for worker in workers] == [["h1"], ["h2"], ["group_rule"]]


def test_exactly_one_of_two_workers_gets_a_hosts_last_slot(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1", vcpu=1))
    first, second = (PausedWorker(cell, request(name)) for name in "ab")

    assert first.intended == second.intended == ["h1"]
    assert (first.finish(), second.finish()) == (["h1"], ["no_capacity"])
    assert (second.count("claim_conflicts"), used(cell)) == (1, {"h1": 1})


def test_two_workers_that_both_fit_on_one_host_both_win_at_the_first_try(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h1", vcpu=2))
    workers = [PausedWorker(cell, request(name)) for name in "ab"]

    assert [worker.finish() for worker in workers] == [["h1"], ["h1"]]
    assert [worker.progress.rounds for worker in workers] == [1, 1]


def test_one_cycle_puts_many_vms_on_a_host(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(2))
    worker = PausedWorker(cell, *(request(f"vm{n}") for n in range(16)))

    assert worker.finish() == ["h1", "h2"] * 8
    assert worker.progress.rounds == 1


def test_four_workers_place_all_of_a_burst_that_fits(start_cell):
    cell = start_cell(workers=4, batch_size=32)
    cell.add_hosts(*hosts(52, vcpu=7))
    events = ask_at_once(cell, [request(f"vm{n}") for n in range(400)])

    full = {f"h{n + 1}": 7 for n in range(52)}
    assert Counter(map(result, events)) == full | {"no_capacity": 400 - 52 * 7}
    assert (used(cell), findings(cell)) == (full, [])


def test_a_host_that_the_commit_always_refuses_is_passed_over_and_counted(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(2))
    # The engine reads the definition, and the commit this copy of the limit.
    redis, accounts = cell.ledger.client, cell.ledger.key("accounts")
    account = msgpack.unpackb(redis.hget(accounts, "host/h1"))
    account["limits"]["vcpu"] = 0
    redis.hset(accounts, "host/h1", msgpack.packb(account))

    worker = PausedWorker(cell, request("vm"))
    assert (worker.intended, worker.finish(), worker.progress.rounds) == (["h1"], ["h2"], 2)
    assert (worker.count("claim_disagreements"), worker.count("claim_conflicts")) == (1, 0)


def test_a_host_cordoned_between_planning_and_commit_is_not_used(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(host("h2"), host("h3"))
    worker = PausedWorker(cell, request("vm"))
    cell.client.cordon("h2")

    assert (worker.intended, worker.finish()) == (["h2"], ["h3"])
    assert used(cell) == {"h2": 0, "h3": 1}


def test_parallel_requests_for_different_hosts_cannot_pass_a_quota(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(5))
    cell.client.put_quota("ci", {"instances": 2})
    PausedWorker(cell, request("old", project="ci")).finish()
    workers = [PausedWorker(cell, request(f"vm{n}", f"h{n}", project="ci")) for n in range(1, 6)]

    assert [worker.intended for worker in workers] == [[f"h{n}"] for n in range(1, 6)]
    assert [worker.finish() for worker in workers] == [["h1"]] + [["quota_exceeded"]] * 4
    assert cell.client.call("GET", "quotas", "ci")["used"]["instances"] == 2


def test_two_anti_affine_vms_cannot_both_move_to_the_one_empty_host(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(3))
    assert PausedWorker(cell, request("a b", groups=APART)).finish() == ["h1 h2"]
    workers = [PausedWorker(cell, request(name, action="move")) for name in "ab"]

    assert [worker.intended for worker in workers] == [["h3"], ["h3"]]
    assert [worker.finish() for worker in workers] == [["h3"], ["group_rule"]]
    assert [cell.client.instance(name).state for name in "ab"] == ["moving", "active"]
    assert used(cell) == {"h1": 1, "h2": 1, "h3": 1}
