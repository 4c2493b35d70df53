"""Reservations and victims through a worker's cycle and the commit, step by step."""

import pytest

from conductor.service.auditing import run_audit
from scheduler_worker.contract import Policy, Pool, Quota, limits
from scheduler_worker.engine.state.reservations import hosts_of
from scheduler_worker.ledger import instances, owners, requests, reservations, site
from scheduler_worker.ledger.connection import unpack
from scheduler_worker.ledger.instances import Release
from scheduler_worker.worker.cycle import Cycle, Progress
from tests.support.by_hand import ByHand
from tests.support.hardware import devices_of, gpu, machine, node, nodes_of, on_node, running
from tests.support.shorthand import group, host, hosts, request, result


@pytest.fixture
def hand(redis_server):
    hand = ByHand(redis_server.url)
    yield hand
    assert hand.drift() == []


def vm(on, vcpu=1, priority=0, **fields):
    spot = {"priority": priority, "preemptible": True}
    return {"host": on, "resources": {"vcpu": vcpu}, **spot, **fields}


def waiting(ids, vcpu=1, **fields):
    how = {} if "reserve" in fields else {"preempt": True, "priority": 5}
    size = {"resources": {"vcpu": vcpu}, "request_id": ids.split()[0], "wait_s": 600}
    return request(ids, **size | how | fields)


def victims(events):
    named = (each for each in events if each["type"] == "instance.preempted")
    return sorted(name for each in named for name in each["instance_ids"])


def kept(hand):
    found = reservations.read_all(hand.ledger)
    return {name: " ".join(hosts_of(each).values()) for name, each in found.items()}


def release(hand, *names):
    instances.release(hand.ledger, list(map(Release, names)))


def answer(hand, ids, vcpu=1, **fields):
    return result(hand.ask(request(ids, resources={"vcpu": vcpu}, **fields))[0])


@pytest.mark.parametrize(
    ("vms", "expected"),
    [
        ({"a": vm("h1", 4, 2), "b": vm("h2", 2, 1), "c": vm("h2", 2, 1)}, ["b", "c"]),
        ({"a": vm("h1", 4), "b": vm("h2", 2), "c": vm("h2", 2)}, ["a"]),
        ({"a": vm("h1", 4, 5), "b": vm("h2", 2), "c": vm("h2", 2, preemptible=False)}, []),
    ],
    ids=["the least important", "then the fewest", "none unless it would fit"],
)
def test_the_victims_are(hand, vms, expected):
    hand.define(*hosts(2, vcpu=4))
    hand.adopt(vms)
    assert victims(hand.ask(waiting("big", 4))) == expected
    assert bool(kept(hand)) == bool(expected)


def test_each_project_is_told_only_of_its_own_victims(hand):
    hand.define(host("h1", vcpu=2))
    hand.adopt({"a": vm("h1", project="one"), "b": vm("h1", project="two")})
    _, *notices = hand.ask(waiting("big", 2))
    assert [(e["project"], e["instance_ids"]) for e in notices] == [("one", ["a"]), ("two", ["b"])]


def test_a_request_cannot_cut_its_victim_s_grace_short(hand):
    hand.define(host("h1", vcpu=1))
    hand.adopt({"a": vm("h1")})
    site.store(hand.ledger, Policy(grace_s=900), "operator")
    assert hand.ask(waiting("big", wait_s=600))[-1]["grace_s"] == 900


def test_a_victim_may_have_been_placed_in_the_same_batch(hand):
    hand.define(host("h1", vcpu=2))
    hand.adopt({"old": vm("h1", priority=1)})
    assert victims(hand.ask(request("new", preemptible=True), waiting("urgent"))) == ["new"]


def test_a_victim_s_spare_room_serves_the_next_request_too(hand):
    hand.define(*hosts(2, vcpu=4))
    hand.adopt({"a": vm("h1", 4), "b": vm("h2", 4, 1)})
    assert victims(hand.ask(waiting("x", 2), waiting("y", 2))) == ["a"]
    assert kept(hand) == {"x": "h1", "y": "h1"}


def test_a_victim_may_be_on_another_host_that_shares_a_pool_or_a_domain(hand):
    owners.define(hand.ledger, {"pool/nfs": Pool(name="nfs", inventory={"disk_gb": 10})})
    hand.define(*hosts(3, attributes={"rack": "r1"}, pools=["nfs"]))
    apart = [group("anti-affinity", scope="rack")]
    disk = {"resources": {"disk_gb": 8}}
    hand.adopt({"disk": vm("h2", **disk), "peer": vm("h3", groups=apart), "idle": vm("h2")})
    assert victims(hand.ask(waiting("big", on="h1", groups=apart, **disk))) == ["disk", "peer"]
    release(hand, "peer")
    assert answer(hand, "peer", groups=apart) == "group_rule"


@pytest.mark.parametrize(("policy", "expected"), [("anti-affinity", 2), ("affinity", 1)])
def test_the_requests_of_one_group_reserve_by_its_rule(hand, policy, expected):
    hand.define(*hosts(2, vcpu=2))
    hand.adopt({name: vm(name, 2, preemptible=False) for name in ("h1", "h2")})
    hand.ask(*(waiting(name, reserve=True, groups=[group(policy)]) for name in "xy"))
    assert len(set(kept(hand).values())) == expected


def test_a_higher_priority_takes_kept_room_only_if_nothing_else_fits(hand):
    hand.define(host("h1", vcpu=4), host("h2", vcpu=1))
    hand.adopt({"a": vm("h1")})
    hand.ask(waiting("big", 4, reserve=True))
    assert [answer(hand, name, priority=1) for name in "xy"] == ["h2", "h1"]
    assert answer(hand, "z") == "no_capacity"


def test_the_older_of_two_reservations_on_a_host_is_served_first(hand):
    hand.define(host("h1", vcpu=4))
    hand.adopt({"a": vm("h1", 2), "b": vm("h1", 2)})
    older, younger = hand.accept(*(waiting(name, 2, reserve=True) for name in ("z", "y")))
    hand.decide([older, younger])
    release(hand, "a")
    assert [(e["request_id"], result(e)) for e in hand.decide([younger, older])] == [("z", "h1")]


def test_a_reservation_moves_to_a_host_that_lacks_less(hand):
    hand.define(*hosts(2, vcpu=3))
    hand.adopt({f"{on}-{n}": vm(on) for on in ("h1", "h2") for n in range(3)})
    free, bound = hand.accept(
        waiting("x", 2, reserve=True), waiting("y", reserve=True, reserve_on=["h1"], priority=-1)
    )
    hand.decide([free, bound])
    release(hand, "h2-0")
    hand.decide([free, bound])
    assert kept(hand) == {"x": "h2", "y": "h1"}


def test_a_resize_keeps_only_what_it_adds(hand):
    hand.define(host("h1", vcpu=4))
    hand.adopt({"grows": vm("h1", 2), "spot": vm("h1"), "other": vm("h1", priority=1)})
    [item] = hand.accept(waiting("grows", 3, action="resize"))
    assert victims(hand.decide([item])) == ["spot"]
    release(hand, "spot")
    assert answer(hand, "spot") == "no_capacity"
    assert result(hand.decide([item])[0]) == "h1"


def test_a_reservation_keeps_the_numa_node_that_lacks_least(hand):
    hand.define({"name": "h1", **machine(node(0, vcpu=4), node(1, vcpu=4))})
    hand.adopt({"a": running("h1", on_node(0, vcpu=2)), "b": running("h1", on_node(1, vcpu=1))})
    [item] = hand.accept(waiting("big", 4, reserve=True, numa={}))
    hand.decide([item])
    assert nodes_of(hand.ask(request("small", numa={}))[0]["selections"][0]) == [0]
    release(hand, "b")
    assert nodes_of(hand.decide([item])[0]["selections"][0]) == [1]


def test_a_reservation_of_an_odd_number_of_sibling_threads_keeps_whole_cores(hand):
    hand.define({"name": "h1", **machine(node(0, cores=2))})
    hand.ask(request("a", resources={"pcpu": 4}, numa={}))
    threads = {"resources": {"pcpu": 3}, "numa": {"threads": "require"}}
    [item] = hand.accept(waiting("big", reserve=True, **threads))
    hand.decide([item])
    release(hand, "a")
    assert result(hand.ask(request("small", resources={"pcpu": 1}, numa={}))[0]) == "no_capacity"
    assert result(hand.decide([item])[0]) == "h1"


def test_the_victims_are_those_that_share_the_device(hand):
    hand.define({"name": "h1", **machine(devices=[gpu("g0"), gpu("g1")])})
    shares = {"a": {"g0": 0.25}, "b": {"g0": 0.25}, "fixed": {"g1": 0.25}, "c": {"g1": 0.5}}
    hand.adopt(
        {n: running("h1", **each) | {"preemptible": n != "fixed"} for n, each in shares.items()}
    )
    [item] = hand.accept(waiting("big", resources={"gpu": 1}))
    assert victims(hand.decide([item])) == ["a", "b"]
    release(hand, "a", "b")
    assert result(hand.ask(request("a", resources={"gpu": 0.5}))[0]) == "no_capacity"
    assert devices_of(hand.decide([item])[0]["selections"][0]) == ["g0"]


def test_what_is_kept_counts_against_the_quota(hand):
    hand.define(*hosts(2, vcpu=2), host("h3", vcpu=1))
    hand.adopt({name: vm(name, 2, project="other") for name in ("h1", "h2")})
    owners.define(hand.ledger, {"project/default": Quota(limits={"vcpu": 2})})
    events = hand.ask(waiting("x", 2), waiting("y", 2))
    assert (len(victims(events)), list(kept(hand))) == (1, ["x"])
    assert answer(hand, "small") == "quota_exceeded"


def test_one_project_reserves_on_only_so_many_hosts(hand):
    hand.define(*hosts(12, vcpu=2))
    hand.adopt({f"h{n + 1}": vm(f"h{n + 1}") for n in range(12)})
    events = hand.ask(*(waiting(f"big-{n}", 2, reserve=True) for n in range(12)))
    assert len(kept(hand)) == 8
    assert events[-1]["warnings"] == ["No room is kept: a project may reserve on at most 8 hosts"]

    site.store(hand.ledger, Policy(max_reserved_hosts=0), "operator")
    assert victims(hand.ask(waiting("urgent", 2, project="other"))) == []


def test_a_project_gains_no_hosts_by_reserving_at_several_priorities(hand):
    hand.define(*hosts(4, vcpu=2))
    hand.adopt({f"h{n + 1}": vm(f"h{n + 1}") for n in range(4)})
    site.store(hand.ledger, Policy(max_reserved_hosts=1), "operator")
    asked = (waiting(f"p{n}", 2, reserve=True, priority=n, on=f"h{n}") for n in range(1, 5))
    items = hand.accept(*asked)
    hand.decide(items)
    hand.decide(items)  # as a conductor has it done within a second
    assert kept(hand) == {"p4": "h4"}


def test_all_projects_together_reserve_on_half_of_the_hosts(hand):
    hand.define(*hosts(20, vcpu=2))
    hand.adopt({f"h{n + 1}": vm(f"h{n + 1}") for n in range(20)})
    events = hand.ask(*(waiting(f"big-{n}", 2, reserve=True, project=f"p{n}") for n in range(11)))
    assert len(kept(hand)) == 10
    assert events[-1]["warnings"] == ["No room is kept: the cell may reserve on at most 10 hosts"]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"project": "shop", "priority": 1, "preempt": True}, "h1"),
        ({"priority": 0, "reserve": True}, "h1"),
        ({"priority": 1}, "invalid_request"),
        ({"preempt": True}, "invalid_request"),
        ({"instance_ids": ["ours"], "action": "resize", "preempt": True}, "h1"),
        ({"instance_ids": ["theirs"], "action": "resize", "preempt": True}, "invalid_request"),
    ],
)
def test_the_policy_says_which_projects_may_go_ahead_of_others(hand, fields, expected):
    hand.define(host("h1"))
    hand.adopt({"ours": vm("h1", project="shop"), "theirs": vm("h1")})
    site.store(hand.ledger, Policy(priority_projects=["shop"]), "operator")
    [event] = hand.ask(request("vm", resources={"vcpu": 2}, wait_s=600) | fields)
    assert result(event) == expected


def test_reservations_have_only_so_many_entries(hand, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESERVED_BY_PROJECT", 2)
    monkeypatch.setattr(limits, "MAX_RESERVED", 3)
    hand.define(host("h1"))
    hand.adopt({"all": vm("h1", 8)})
    hand.ask(
        *(waiting(name, reserve=True, project=name[0]) for name in ["a1", "a2", "a3", "b1", "b2"])
    )
    assert list(kept(hand)) == ["a1", "a2", "b1"]


def test_only_the_likeliest_hosts_of_a_large_cell_are_read(hand):
    hand.define(*hosts(300, vcpu=2))
    vms = {f"vm-{n}-{i}": vm(f"h{n + 1}", priority=2) for n in range(300) for i in range(2)}
    hand.adopt(vms | {"vm-250-1": vm("h251", priority=-7)})
    assert victims(hand.ask(waiting("x"))) == ["vm-250-1"]
    assert len(hand.cycle.mirror._world.instances) < 100


def racing(hand, body, meanwhile):
    """The events of a request that another worker has planned when `meanwhile` happens."""
    cycle, progress = Cycle(hand.ledger, hand.metrics), Progress(hand.accept(body))
    planned = cycle.plan(progress.items)
    meanwhile()
    cycle.commit(planned, progress)
    cycle.run(progress)
    return list(map(unpack, progress.events))


def test_a_claim_that_was_planned_before_a_reservation_does_not_get_its_room(hand):
    hand.define(host("h1", vcpu=2))
    hand.adopt({"a": vm("h1")})
    [event] = racing(hand, request("small"), lambda: hand.ask(waiting("big", 2, reserve=True)))
    assert result(event) == "no_capacity"


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda hand: answer(hand, "filler"),
        lambda hand: release(hand, "fixed"),
        lambda hand: hand.ask(waiting("rival", 2)),
        lambda hand: requests.cancel(hand.ledger, "big"),
    ],
    ids=["room is taken", "room is freed", "another names it", "it is cancelled"],
)
def test_no_victim_is_named_in_vain_if_meanwhile(hand, meanwhile):
    hand.define(host("h1", vcpu=3))
    hand.adopt({"spot": vm("h1"), "fixed": vm("h1", preemptible=False)})
    later = racing(hand, waiting("big", 2), lambda: meanwhile(hand))
    assert (victims(later), "big" in kept(hand)) == ([], False)


def test_the_audit_ends_a_reservation_whose_request_is_gone(hand):
    hand.define(host("h1", vcpu=1))
    hand.adopt({"a": vm("h1")})
    hand.ask(waiting("x"))
    hand.ledger.client.hdel(hand.ledger.key("pending"), "x")
    [finding] = hand.drift()
    run_audit(hand.cell, repair=[(finding.kind, "reservation of x")])
    assert kept(hand) == {}
