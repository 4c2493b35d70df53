"""A move keeps a VM near its data, and a resize leaves it where it is."""

import pytest

from tests.support.shorthand import rejected, rule

DISK = {"vcpu": 2, "disk_gb": 500}


def on(zone, *pools, vcpu=8):
    return {"attributes": {"zone": zone}, "pools": list(pools), "inventory": {"vcpu": vcpu}}


@pytest.fixture
def two_zones(make_world):
    """The VM is on a1. Its neighbour a2 shares its pool, and b1 is far emptier."""

    def make(a2=None, policy=None, **vm):
        hosts = {"a1": on("a", "ceph-a"), "a2": a2 or on("a", "ceph-a", vcpu=3)}
        return make_world(
            hosts | {"b1": on("b", "ceph-b", vcpu=64)},
            {"vm": {"host": "a1", "resources": DISK} | vm},
            policy,
            pools=[{"name": name, "inventory": {"disk_gb": 600}} for name in ("ceph-a", "ceph-b")],
        )

    return make


@pytest.mark.parametrize("weights", [None, {"strategy": 100}])
def test_a_move_keeps_its_pool_and_a_resize_its_host(two_zones, plan, weights):
    world = two_zones(policy={"weights": weights})
    [moved] = plan(world, action="move")["selections"]
    assert (moved["from_host"], moved["host"], moved["copies"]) == ("a1", "a2", {})
    for vcpu in (1, 8):
        assert plan(world, action="resize", resources={"vcpu": vcpu})["host"] == "a1"


def test_a_preference_or_a_weight_for_locality_overrides_it(two_zones, plan):
    elsewhere = [rule("zone", "b") | {"weight": 1}]
    assert plan(two_zones(), action="move", preferences=elsewhere)["host"] == "b1"
    assert plan(two_zones(policy={"weights": {"locality": 0}}), action="move")["host"] == "b1"


def test_a_move_that_cannot_keep_its_pool_says_what_is_copied_or_is_refused(two_zones, plan):
    world = two_zones(a2=on("a", "ceph-a", vcpu=1))
    [moved] = plan(world, action="move")["selections"]
    assert (moved["host"], moved["copies"]) == ("b1", {"disk_gb": 500})
    for kept in ("pools", "zone"):
        refusal = plan(world, action="move", keep=[kept])
        assert rejected(refusal) == {"current host": 1, f"keep {kept}": 1, "vcpu": 1}


def test_what_a_vm_was_placed_to_keep_binds_its_later_moves(two_zones, plan):
    refusal = plan(two_zones(a2=on("b", "ceph-a"), keep=["zone"]), action="move")
    assert refusal["reason"] == "never_fits"
    assert refusal["message"].startswith(
        "No host gets past `keep zone`; closest are a2 (has zone b)"
    )


def test_a_disk_that_outgrows_a_kept_pool_goes_to_no_other(make_world, plan):
    world = make_world(
        {"h": on("a", "small", "large")},
        {"vm": {"host": "h", "resources": DISK}},
        pools=[
            {"name": "small", "inventory": {"disk_gb": 600}},
            {"name": "large", "inventory": {"disk_gb": 9000}},
        ],
    )
    grow = {"action": "resize", "resources": {"disk_gb": 700}}
    assert plan(world, **grow)["selections"][0]["copies"] == {"disk_gb": 500}
    assert [r["text"] for r in plan(world, **grow, keep=["pools"])["remedies"]] == [
        "fits with disk 600 GiB"
    ]


def test_a_local_disk_is_copied_unless_the_vm_stays(make_world, plan):
    own = {"inventory": {"vcpu": 8, "disk_gb": 900}}
    world = make_world({"h1": own, "h2": own}, {"vm": {"host": "h1", "resources": DISK}})
    assert plan(world, action="move")["selections"][0]["copies"] == {"disk_gb": 500}
    assert plan(world, action="resize", resources={"vcpu": 4})["selections"][0]["copies"] == {}


def test_a_vm_may_shrink_on_a_host_that_would_no_longer_take_it(two_zones, plan):
    world = two_zones(resources={"vcpu": 20}, constraints=[rule("zone", "b")])
    world.set_cordoned(["a1"], True)
    shrink = {"action": "resize", "resources": {"vcpu": 12}}
    assert plan(world, **shrink)["host"] == "a1"
    assert plan(world, **shrink, constraints=[rule("host", "a1", "!=")])["host"] == "b1"
    assert plan(world, action="resize", resources={"vcpu": 21})["host"] == "b1"


def test_a_local_disk_that_keeps_its_pools_is_not_put_into_one(make_world, plan):
    own_disk = {"inventory": {"disk_gb": 50}}
    hosts = {"old": own_disk, "pooled": {"pools": ["nfs"]}, "with-disk": own_disk}
    vms = {"vm": {"host": "old", "resources": {"disk_gb": 40}}}
    world = make_world(hosts, vms, pools=[{"name": "nfs", "inventory": {"disk_gb": 900}}])
    assert list(plan(world, action="move")["scores"]) == ["pooled", "with-disk"]
    assert list(plan(world, action="move", keep=["pools"])["scores"]) == ["with-disk"]
