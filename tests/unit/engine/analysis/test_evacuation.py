from scheduler_worker.engine.analysis.evacuation import evacuate

TOGETHER = [{"name": "app", "policy": "affinity", "scope": "rack"}]


def steps(world, host, together=False):
    """For each step, where its VMs go or why they cannot."""
    residents = [name for name, vm in world.instances.items() if vm["site"]["host"] == host]
    return [
        {move.instance_id: move.destination for move in step.moves}
        or dict.fromkeys(step.instance_ids, step.refusal.reason)
        for step in evacuate([host], residents, world, together=together)
    ]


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
    assert steps(world, "old", together=True) == [{"x": "new", "y": "new"}]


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
    assert steps(world, "old") == [{"x": "new"}]
