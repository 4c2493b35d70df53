from scheduler_worker.contract import Request
from scheduler_worker.engine.analysis.making_room import Adviser
from scheduler_worker.engine.explain.outcome import Change
from tests.support.shorthand import group
from tests.unit.engine.analysis.test_rebalancing import THREE, TWO, on


def room(outcome):
    return next((each for each in outcome["remedies"] if "moves" in each["change"]), None)


def moves(outcome):
    return [f"{each['instance_id']}>{each['to']}" for each in room(outcome)["change"]["moves"]]


def test_scattered_gpus_are_brought_together_by_one_move(make_world, plan):
    hosts = {name: {"inventory": {"gpu": 8}} for name in "ab"}
    vms = {f"{h}{n}": {"host": h, "resources": {"gpu": n}} for h in hosts for n in (4, 2)}
    assert room(plan(make_world(hosts, vms), resources={"gpu": 4})) == {
        "text": "fits after this move",
        "change": {
            "moves": [{"instance_id": "a2", "from": "a", "to": "b", "copies": {}}],
        },
        "reserve_on": ["a"],
    }


def test_the_host_is_the_one_that_the_fewest_moves_clear(make_world, plan):
    world = make_world(THREE, on("a", 1, 1, 1) | on("b", 4) | on("c", 4))
    assert moves(plan(world, resources={"vcpu": 8})) == ["b0>c"]


def test_room_is_made_for_a_vm_that_is_in_the_way(make_world, plan):
    vms = on("a", 4) | on("b", 4, 2) | on("c", 6)
    for name in ("b0", "c0"):
        vms[name]["constraints"] = [{"attribute": "host", "op": "=", "value": name[0]}]
    assert moves(plan(make_world(THREE, vms), resources={"vcpu": 8})) == ["b1>c", "a0>b"]


def test_every_instance_of_a_request_gets_room(make_world, plan):
    hosts = {name: {} for name in "abcd"}
    world = make_world(hosts, on("a", 4) | on("b", 4) | on("c", 4) | on("d", 4))
    found = room(plan(world, instance_ids=["x", "y"], resources={"vcpu": 8}))
    assert (found["text"], len(set(found["reserve_on"]))) == ("fits after these 2 moves", 2)


def test_no_move_is_proposed_that_a_rule_forbids_or_that_cannot_help(make_world, plan):
    apart = [group("anti-affinity")]
    world = make_world(TWO, on("a", 4, groups=apart) | on("b", 4, groups=apart))
    assert room(plan(world, resources={"vcpu": 8})) is None
    assert room(plan(make_world(TWO, on("a", 4, 2) | on("b", 4, 3)), resources={"vcpu": 4})) is None


def test_a_remedy_says_if_it_copies_data(make_world, plan):
    hosts = {name: {"inventory": {"vcpu": 8, "disk_gb": 99}} for name in "ab"}
    vms = {name: {"host": name, "resources": {"vcpu": 4, "disk_gb": 5}} for name in "ab"}
    found = room(plan(make_world(hosts, vms), resources={"vcpu": 8}))
    assert found["text"] == "fits after this move, with data to copy"


def test_the_refusals_of_a_batch_share_one_bound_on_the_search(make_world):
    world = make_world(TWO, on("a", 4) | on("b", 4))
    adviser = Adviser(world, 10_000)

    def is_advised(vcpu):
        request = Request(instance_ids=["vm"], resources={"vcpu": vcpu})
        remedies = adviser.plan(request).refusal.remedies
        return Change.MOVES in [each.change for each in remedies]

    assert all(is_advised(5) for _ in range(50))
    varied = [is_advised(5 + number / 100) for number in range(1, 50)]
    assert 0 < sum(varied) < 10 and not varied[-1]
