import pytest

from scheduler_worker.engine.analysis.headroom import Headroom

ZONES = {f"{zone}{n}": {"attributes": {"zone": zone}} for zone in "ab" for n in range(4)}


def test_vms_that_differ_only_in_the_zone_they_keep_are_counted_apart(make_world):
    vms = {"x": {"host": "a0", "keep": ["zone"]}, "y": {"host": "lone", "keep": ["zone"]}}
    headroom = Headroom(make_world(ZONES | {"lone": {"attributes": {"zone": "c"}}}, vms))
    assert headroom.surely_absorbs({"a0"}, ["x"])
    assert not headroom.surely_absorbs({"lone"}, ["y"])


@pytest.mark.parametrize(
    ("policy", "sure"), [("anti-affinity", False), ("soft-anti-affinity", True)]
)
def test_two_members_of_a_hard_group_are_left_to_the_planner(make_world, policy, sure):
    vm = {"host": "a0", "groups": [{"name": "g", "policy": policy, "scope": "zone"}]}
    headroom = Headroom(make_world(ZONES, {"x": vm, "y": vm}))
    assert headroom.surely_absorbs({"a0"}, ["x", "y"]) is sure


def test_hosts_that_would_share_one_pool_for_a_local_disk_count_for_nothing(make_world):
    hosts = {name: {"pools": ["nfs"]} for name in ZONES} | {"a0": {"inventory": {"disk_gb": 20}}}
    vms = {name: {"host": "a0", "resources": {"disk_gb": 10}} for name in "xy"}
    world = make_world(hosts, vms, pools=[{"name": "nfs", "inventory": {"disk_gb": 15}}])
    assert not Headroom(world).surely_absorbs({"a0"}, ["x", "y"])
