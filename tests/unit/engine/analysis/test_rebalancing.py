import pytest

from scheduler_worker.contract import OperationSpec, Rule
from scheduler_worker.engine.analysis import operations
from scheduler_worker.engine.analysis.steps import Step, Survey, Task
from scheduler_worker.engine.state.rulebook import Rulebook
from tests.benchmarks.moves import clusters
from tests.support.hardware import gpu, machine, running
from tests.support.shorthand import group, rule

TWO, THREE = ({name: {} for name in names} for names in ("ab", "abc"))


def on(host, *sizes, **fields):
    """VMs named for their host, such as a0 and a1, with so many vCPUs each."""
    vms = ({"host": host, "resources": {"vcpu": size}} | fields for size in sizes)
    return {f"{host}{number}": vm for number, vm in enumerate(vms)}


def task(world, made=0, **options):
    spec = OperationSpec(kind="rebalance", **options)
    return Task(spec, spec.hosts or world.fleet.hosts.names, list(world.instances), made=made)


def items(world, kind=Step, **options):
    return [each for each in operations.plan(task(world, **options), world) if type(each) is kind]


def moves(world, **options):
    steps = items(world, **options)
    return [f"{move.instance_id}>{move.destination}" for step in steps for move in step.moves]


def test_hosts_within_the_threshold_are_left_alone(make_world):
    large = {name: {"inventory": {"vcpu": 100}} for name in "ab"}
    world = make_world(large, on("a", 50, 1, 1, 1, 1, 1) | on("b", 50))
    assert (moves(world), moves(world, threshold=2)) == ([], ["a1>b", "a2>b"])


def test_an_empty_host_is_filled_and_each_move_says_why(make_world):
    world = make_world(TWO, on("a", 2, 2, 2, 2))
    assert [step.why for step in items(world)] == [
        "evens out vcpu: a from 100% to 75%, b from 0% to 25%",
        "evens out vcpu: a from 75% to 50%, b from 25% to 50%",
    ]
    [survey] = items(world, Survey)
    assert (survey.before.deviations[0], survey.after.deviations[0]) == (0.5, 0)
    assert world.fleet.hosts.used("b", "vcpu") == 0


def test_it_evens_out_fifty_hosts_better_than_ganetis_balancer_did():
    cluster = clusters.generate(50, seed=1)
    found, _ = clusters.rebalanced(cluster)
    early, late = (sum(clusters.deviations(clusters.after(cluster, found[:n]))) for n in (10, 50))
    assert early < 42.44 and late < 10.63
    assert clusters.rebalanced(clusters.after(cluster, found))[0] == []


def test_the_limit_counts_the_moves_that_were_made(make_world):
    world = make_world(TWO, on("a", *[1] * 8))
    assert [len(moves(world, max_moves=3, made=made)) for made in (0, 2, 3)] == [3, 1, 0]
    assert items(world, Survey, max_moves=3)[0].notes == ["It stops at 3 moves, with more to do"]


def test_a_move_under_way_is_not_planned_again_and_holds_its_room(make_world):
    world = make_world(TWO, on("a", 4, 4))
    [(request, _)] = operations.next_round(task(world), world, operations.Traffic([])).requests
    operations.Planner(world).plan(request)
    assert moves(world) == []


def test_data_is_copied_only_if_allowed_and_only_where_nothing_else_will_do(make_world):
    hosts = {name: {"inventory": {"vcpu": 8, "disk_gb": 100}} for name in "ab"}
    disks = {"disk": {"host": "a", "resources": {"vcpu": 4, "disk_gb": 9}}}
    assert moves(make_world(hosts, disks | on("a", 2, 2)), copy_data=True) == ["a0>b", "a1>b"]
    world = make_world(hosts, disks | {"twin": disks["disk"]})
    assert (moves(world), moves(world, copy_data=True)) == ([], ["disk>b"])
    assert "local disk stay: 2" in items(world, Survey)[0].notes[0]


def test_a_vm_keeps_its_pool(make_world):
    pools = [{"name": name, "inventory": {"disk_gb": 99}} for name in "pq"]
    vms = on("a", 4, 4, resources={"vcpu": 4, "disk_gb": 1})
    world = make_world({"a": {"pools": ["p"]}, "b": {"pools": ["q"]}}, vms, pools=pools)
    assert (moves(world), moves(world, copy_data=True)) == ([], ["a0>b"])


@pytest.mark.parametrize(
    ("b", "fields"),
    [
        ({"inventory": {"vcpu": 8, "gpu": 1}}, {}),
        ({}, {"preferences": [rule("host", "a") | {"weight": 5}]}),
        ({}, {"groups": [group("soft-affinity")]}),
    ],
)
def test_no_vm_is_sent_where_it_is_wanted_less(make_world, b, fields):
    assert moves(make_world({"a": {}, "b": b}, on("a", 2, 2, 2, **fields))) == []


def test_vms_that_must_share_a_host_move_in_one_step(make_world):
    pair = {name: {"host": "a", "groups": [group("affinity")]} for name in "xy"}
    [step] = items(make_world(TWO, pair | on("a", 2)), skip=["a0"])
    assert [move[:3] for move in step.moves] == [("x", "a", "b"), ("y", "a", "b")]


def test_an_overfull_host_sheds_the_least_that_will_do(make_world):
    world = make_world(TWO, on("a", 5, 1, 2, 2))
    [step] = items(world, threshold=100)
    assert (step.instance_ids, step.why) == (
        ["a2"],
        "a is overfull in vcpu; b is the only host that fits",
    )


@pytest.mark.parametrize(
    ("groups", "where", "expected"),
    [
        ([group("anti-affinity")] * 3, "aab", ["v0>c"]),
        ([group("affinity")] * 3, "abb", ["v0>b"]),
        ([group("partition", partition=label) for label in "xyy"], "aaa", ["v0>b"]),
    ],
)
def test_a_broken_group_is_mended_with_the_fewest_moves(make_world, groups, where, expected):
    vms = {f"v{n}": {"host": where[n], "groups": [each]} for n, each in enumerate(groups)}
    assert moves(make_world(THREE, vms), threshold=100) == expected


def test_room_is_made_to_mend_a_site_rule_and_what_stays_broken_says_why(make_world):
    licensed = Rule(name="os", when=[rule("labels.os", "w")], require=[rule("host", "b")])
    vms = on("a", 4, labels={"os": "w"}) | on("b", 4, 4)
    world = make_world(TWO, vms, {"rulebook": Rulebook([licensed])})
    assert moves(world) == ["b0>a", "a0>b"]
    [stuck] = items(world, skip=["b0", "b1"])
    assert stuck.instance_ids == ["a0"]
    assert stuck.refusal.message.startswith("a0 is against rule os: a ")
    assert "Not enough vcpu" in stuck.refusal.message


def test_only_the_given_hosts_that_are_ready_take_part(make_world):
    world = make_world(THREE, on("a", 4, 4))
    assert moves(world, hosts=["a", "c"]) == ["a0>c"]
    world.set_cordoned(["a"], True)
    assert moves(world) == []


def test_consolidating_moves_nothing_that_empties_no_host(make_world):
    world = make_world(THREE, on("a", 5) | on("b", 1, 1) | on("c", 2, 2))
    assert moves(world, goal="consolidate") == ["b0>a", "b1>a"]
    assert moves(world, goal="consolidate", max_moves=1) == []
    assert moves(world, goal="consolidate", skip=["b1", "a0", "c0"]) == []


def test_no_vm_stops_over_on_a_fuller_host_that_is_emptied_next(make_world):
    hosts = {"a": {}, "b": {"inventory": {"vcpu": 4}}, "c": {"inventory": {"vcpu": 16}}}
    world = make_world(hosts, on("a", 1) | on("b", 2) | on("c", 6))
    assert moves(world, goal="consolidate") == ["a0>c", "b0>c"]


def test_a_device_that_adoptions_overfilled_is_mended(make_world):
    box = machine(devices=[gpu("x"), gpu("y")])
    world = make_world({"a": box, "b": box}, {name: running("a", x=0.6) for name in "vw"})
    [step] = items(world, threshold=100)
    assert [move[:3] for move in step.moves] == [("v", "a", "b")]
    assert step.why.startswith("a is overfull in device x")
