import pytest

HOSTS = {
    "first": {"attributes": {"hypervisor": "kvm", "cores": "many", "qemu": "?", "flags": "aes"}},
    "second": {"attributes": {"cores": 8, "qemu": "?"}, "inventory": {"vcpu": 8, "memory_mb": 8}},
}


def wish(attribute, op="exists", value=None):
    return {"preferences": [{"attribute": attribute, "op": op, "value": value, "weight": 1}]}


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        (wish("Hypervizor"), "No host has the attribute Hypervizor; the nearest is hypervisor"),
        (wish("xxxx"), "No host has the attribute xxxx"),
        (
            {"groups": [{"name": "g", "policy": "affinity", "scope": "core"}]},
            "No host has the attribute core; the nearest is cores",
        ),
        (
            {"resources": {"memory": 1}},
            "No host or pool has the resource memory; the nearest is memory_mb",
        ),
        (wish("cores", ">", 4), "cores is unreadable as a number on 1 host"),
        (wish("qemu", "version", ">8"), "qemu is unreadable as a version on 2 hosts"),
        (wish("flags", "contains", "aes"), "flags is unreadable as a list on 1 host"),
        # A tenant may see a warning, so it quotes no host's name or value.
        (wish("host", ">", 1), "host is unreadable as a number on 2 hosts"),
    ],
)
def test_a_likely_slip_is_pointed_out(make_world, plan, fields, warning):
    assert plan(make_world(HOSTS), **fields)["warnings"] == [warning]


def test_what_one_host_or_pool_has_is_no_slip(make_world, plan):
    world = make_world(HOSTS, pools=[{"name": "net", "inventory": {"ip": 1}}])
    assert plan(world, resources={"ip": 1, "memory_mb": 1}, **wish("hypervisor"))["warnings"] == []


def test_warnings_are_bounded(make_world, plan):
    tests = [{"attribute": f"x{number}", "op": "exists"} for number in range(50)]
    assert len(plan(make_world(HOSTS), constraints=tests)["warnings"]) == 20
