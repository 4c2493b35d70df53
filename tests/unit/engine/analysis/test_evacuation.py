import pytest

from scheduler_worker.contract import OperationSpec
from scheduler_worker.engine.analysis import operations
from scheduler_worker.engine.analysis.steps import Loss, Step, Task
from tests.support.shorthand import rule

TOGETHER = [{"name": "app", "policy": "affinity", "scope": "rack"}]


def task(world, *hosts, kind="drain", aborted=None, **options):
    residents = [name for name, vm in world.instances.items() if vm["site"]["host"] in hosts]
    return Task(OperationSpec(kind=kind, hosts=hosts, **options), hosts, residents, aborted or {})


def steps(world, *hosts, **options):
    """For each step, where its VMs go or why they cannot."""
    return [
        {move.instance_id: move.destination for move in step.moves}
        or dict.fromkeys(step.instance_ids, step.refusal.reason)
        for step in operations.plan(task(world, *hosts, **options), world)
        if isinstance(step, Step)
    ]


def requested(world, *hosts, under_way=(), elsewhere=(), **options):
    """The VMs whose moves would be requested now."""
    traffic = operations.Traffic(under_way, elsewhere)
    found = operations.next_round(task(world, *hosts, **options), world, traffic)
    return "".join(name for request, _ in found.requests for name in request.instance_ids)


def in_rack(rack, vcpu=8):
    return {"attributes": {"rack": rack}, "inventory": {"vcpu": vcpu}}


def test_the_largest_goes_first_and_each_move_counts_those_before_it(make_world, plan):
    sizes = {"small": 1, "large": 4, "medium": 3}
    vms = {name: {"host": "old", "resources": {"vcpu": size}} for name, size in sizes.items()}
    world = make_world({"old": in_rack("a", 9), "new": in_rack("a", 5)}, vms)
    before = plan(world)["scores"]
    assert steps(world, "old") == [{"large": "new"}, {"medium": "no_capacity"}, {"small": "new"}]
    assert plan(world)["scores"] == before


def test_an_affinity_group_moves_as_one_to_where_all_of_it_fits(make_world):
    vms = {name: {"host": "old", "groups": TOGETHER} for name in "xy"}
    hosts = {
        "old": in_rack("a"),
        "b1": in_rack("b", 1),
        "c1": in_rack("c", 1),
        "c2": in_rack("c", 1),
    }
    assert steps(make_world(hosts, vms), "old") == [{"x": "c1", "y": "c2"}]


def test_members_on_other_hosts_move_only_if_that_is_allowed(make_world):
    vms = {"x": {"host": "old", "groups": TOGETHER}, "y": {"host": "full", "groups": TOGETHER}}
    world = make_world({"old": in_rack("a"), "full": in_rack("a", 1), "new": in_rack("b")}, vms)
    assert steps(world, "old") == [{"x": "group_rule"}]
    assert steps(world, "old", whole_groups=True) == [{"x": "new", "y": "new"}]


def test_a_full_shared_pool_and_a_full_quota_stop_no_move(make_world):
    world = make_world(
        {name: {"pools": ["nfs"]} for name in ("old", "new")},
        {"x": {"host": "old", "resources": {"vcpu": 1, "disk_gb": 10}}},
        pools=[{"name": "nfs", "inventory": {"disk_gb": 10}}],
        quotas={"default": {"limits": {"vcpu": 1, "instances": 1}}},
    )
    assert steps(world, "old") == [{"x": "new"}]


def test_usage_that_no_vm_explains_is_not_moved(make_world):
    world = make_world(
        {"old": {}, "new": {}}, {"x": {"host": "old"}}, host_usage={"old": {"vcpu": 5}}
    )
    assert steps(world, "old") == [{"unexplained:host:old": "invalid_request"}, {"x": "new"}]


def test_an_operations_own_rules_choose_the_hosts_and_the_vms(make_world):
    hosts = {"old": in_rack("a"), "a": in_rack("a"), "b": in_rack("b", 16), "c": in_rack("c", 64)}
    world = make_world(hosts, {name: {"host": "old"} for name in "xy"})
    assert steps(world, "old", skip=["y"]) == [{"x": "c"}]
    assert steps(world, "old", skip=["y"], keep=["rack"]) == [{"x": "a"}]
    assert steps(world, "old", skip=["y"], require=[rule("rack", "c", "!=")]) == [{"x": "b"}]
    assert steps(world, "old", skip=["x"], prefer=[rule("rack", "a") | {"weight": 1}]) == [
        {"y": "a"}
    ]


def test_aborts_rule_a_host_out_for_their_vm_and_several_put_it_last_for_all(make_world):
    hosts = {"old": {}, "large": in_rack("a", 64), "small": {}}
    world = make_world(hosts, {"x": {"host": "old"}})
    assert steps(world, "old", aborted={"y": ["large"]}) == [{"x": "large"}]
    assert steps(world, "old", aborted={"y": ["large"], "z": ["large"]}) == [{"x": "small"}]
    assert steps(world, "old", aborted={"x": ["large"]}) == [{"x": "small"}]
    assert steps(world, "old", aborted={"x": ["large", "small"]}) == [{"x": "never_fits"}]
    assert steps(world, "old", aborted={"x": list("abc")}) == [{"x": "attempts_exhausted"}]


def test_dead_hosts_take_their_own_disks_and_pools_with_them(make_world):
    disk, own = {"vcpu": 1, "disk_gb": 10}, {"inventory": {"vcpu": 8, "disk_gb": 99}}
    world = make_world(
        {"a1": {"pools": ["a"]}, "a2": {"pools": ["a"]}, "a3": own, "b1": {"pools": ["b"]}},
        {"pooled": {"host": "a1", "resources": disk}, "local": {"host": "a3", "resources": disk}},
        pools=[{"name": name, "inventory": {"disk_gb": 99}} for name in "ab"],
    )
    assert steps(world, "a1", kind="evacuation") == [{"pooled": "a2"}]
    zone = ("a1", "a2", "a3")
    assert steps(world, *zone) == [{"local": "b1"}, {"pooled": "b1"}]
    assert steps(world, *zone, kind="evacuation") == [
        {"pooled": "hosts_unavailable"},
        {"local": "b1"},
    ]
    plan = operations.plan(task(world, *zone, kind="evacuation"), world)
    assert [each for each in plan if isinstance(each, Loss)] == [
        ("local", "a3", {"disk_gb": 10_000})
    ]


def test_a_round_keeps_the_bounds_in_all_and_at_both_ends_of_a_move(make_world):
    vms = {
        name: {"host": host} for host, names in {"h1": "abc", "h2": "def"}.items() for name in names
    }
    world = make_world({f"h{n}": {} for n in range(1, 9)}, vms)
    assert requested(world, "h1", "h2", at_once=5) == "abcde"
    assert requested(world, "h1", "h2", at_once=5, under_way=[("h1", "h8")] * 3) == "ab"
    assert requested(world, "h1", "h2", per_host=1) == "ad"
    assert requested(world, "h1", "h2", per_host=1, elsewhere=[("h9", "h3")]) == "bd"
    assert requested(world, "h1", "h2", per_host=1, require=[rule("host", "h3")]) == "a"


def test_a_group_that_is_larger_than_a_bound_goes_alone(make_world):
    vms = {name: {"host": "old", "groups": TOGETHER} for name in "xyz"}
    world = make_world({"old": in_rack("a"), "new": in_rack("b")}, vms)
    assert requested(world, "old", at_once=2, per_host=1) == "xyz"
    assert requested(world, "old", at_once=2, under_way=[("old", "other")]) == ""


def test_a_step_that_counts_on_an_earlier_one_waits_for_its_confirm(make_world):
    apart = [{"name": "db", "policy": "anti-affinity", "scope": "rack"}]
    hosts = {"a1": in_rack("a"), "a2": in_rack("a"), "b1": in_rack("b"), "c1": in_rack("c", 64)}
    world = make_world(
        hosts, {"x": {"host": "a1", "groups": apart}, "y": {"host": "b1", "groups": apart}}
    )
    assert steps(world, "a1", "b1") == [{"x": "c1"}, {"y": "a2"}]
    assert requested(world, "a1", "b1") == "x"


@pytest.mark.parametrize("kind", ["drain", "evacuation"])
def test_a_queued_move_leaves_alone_a_vm_that_has_gone_elsewhere_meanwhile(make_world, plan, kind):
    hosts = {"h1": {}, "h2": {}, "h3": {}}
    before, after = (make_world(hosts, {"vm": {"host": host}}) for host in ("h1", "h3"))
    found = operations.next_round(task(before, "h1", kind=kind), before, operations.Traffic([]))
    [(request, _)] = found.requests
    assert plan(before, **request.to_json())["host"] == "h2"
    refused = plan(after, **request.to_json())
    assert refused["message"] == "Instance vm is not on the host that it was to leave"
