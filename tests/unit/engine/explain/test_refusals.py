"""What a refusal says, in the words that people read."""

import pytest

KVM = {"attribute": "hypervisor", "op": "=", "value": "kvm"}
APART = {"name": "db", "policy": "anti-affinity"}


def remedies(outcome):
    return [each["text"] for each in outcome["remedies"]]


def using(host, vcpu):
    return {"host": host, "resources": {"vcpu": vcpu}}


def test_lack_of_room_lists_those_that_lack_least_and_what_would_fit(make_world, plan):
    hosts = {name: {"attributes": {"hypervisor": "kvm"}} for name in "abcd"} | {"xen": {}}
    vms = {"1": using("a", 7), "2": using("b", 5), "3": using("c", 6), "4": using("d", 8)}
    outcome = plan(make_world(hosts, vms), resources={"vcpu": 4}, constraints=[KVM])
    assert outcome["summary"] == "No suitable host has enough vcpu free"
    assert outcome["message"] == (
        "Not enough vcpu: needs 4; closest are b (3 free), c (2 free), a (1 free); "
        "6 vcpu are free in all, but at most 3 on one host"
    )
    assert remedies(outcome) == [
        "fits with vcpu 3",
        "fits without `hypervisor = kvm`",
        "fits after this move",
    ]


@pytest.mark.parametrize(
    ("needs", "free", "words", "remedy"),
    [
        (6144, 4096, "needs 6 GiB; closest is a (4 GiB free)", "4 GiB"),
        (4096, 4095, "needs 4 GiB; closest is a (3.999 GiB free)", "4095 MiB"),
        (4097, 4096, "needs 4097 MiB; closest is a (4 GiB free)", "4 GiB"),
        (1536, 512, "needs 1.5 GiB; closest is a (512 MiB free)", "512 MiB"),
    ],
)
def test_sizes_have_units_and_rounding_hides_no_lack(make_world, plan, needs, free, words, remedy):
    vms = {"old": {"host": "a", "resources": {"memory_mb": 8192 - free}}}
    world = make_world({"a": {"inventory": {"memory_mb": 8192}}}, vms)
    outcome = plan(world, resources={"memory_mb": needs})
    assert outcome["message"] == f"Not enough memory_mb: {words}"
    assert remedies(outcome) == [f"fits with memory {remedy}"]
    assert outcome["closest"] == [
        {"host": "a", "rule": "memory_mb", "needed": needs, "available": free}
    ]


def test_overcommit_admits_no_vm_larger_than_its_host(make_world, plan):
    world = make_world({"a": {"inventory": {"vcpu": {"total": 8, "ratio": 4}}}})
    outcome = plan(world, resources={"vcpu": 9})
    assert (outcome["reason"], outcome["retryable"]) == ("never_fits", False)
    assert outcome["message"] == (
        "Not enough vcpu on any host, even if empty: needs 9; closest is a (at most 8 for one VM)"
    )


def test_a_failed_constraint_shows_what_the_hosts_have(make_world, plan):
    world = make_world({"a": {"attributes": {"hypervisor": "xen"}}, "b": {}})
    assert plan(world, constraints=[KVM])["message"] == (
        "No host gets past `hypervisor = kvm`; "
        "closest are a (has hypervisor xen), b (has no hypervisor)"
    )


def test_a_cordoned_host_that_would_do_is_the_remedy(make_world, plan):
    world = make_world({"full": {}, "idle": {}}, {"1": using("full", 8)}, cordons={"idle": ""})
    outcome = plan(world)
    assert outcome["reason"] == "no_capacity"
    assert outcome["remedies"] == [
        {"text": "fits if idle is uncordoned", "change": {"uncordon": "idle"}}
    ]


def test_a_group_refusal_names_the_member_in_the_way(make_world, plan):
    outcome = plan(
        make_world({"a": {}}, {"db-1": {"host": "a", "groups": [APART]}}), groups=[APART]
    )
    assert outcome["message"] == (
        "The group rule `anti-affinity db` forbids every host that has room; "
        "closest is a (blocked by db-1)"
    )
    assert remedies(outcome) == ["fits without `anti-affinity db`"]


def test_several_instances_are_told_how_many_fit(make_world, plan):
    outcome = plan(make_world({"a": {}, "b": {}}), instance_ids=["x", "y", "z"], groups=[APART])
    assert outcome["summary"].startswith("Only 2 of 3 instances fit. ")
    assert remedies(outcome) == ["fits with 2 of the instances", "fits without `anti-affinity db`"]


@pytest.mark.parametrize(("used", "advice"), [(3, ["fits with a quota of vcpu 5"]), (7, [])])
def test_a_larger_quota_is_advised_only_if_a_host_has_room(make_world, plan, used, advice):
    quotas = {"default": {"limits": {"vcpu": 4}}}
    outcome = plan(
        make_world({"a": {}}, {"1": using("a", used)}, quotas=quotas), resources={"vcpu": 2}
    )
    assert outcome["summary"] == (
        f"Project default is at its quota: vcpu needs 2 more, with {used} of 4 used"
    )
    assert remedies(outcome) == advice


def test_no_remedy_is_given_when_one_change_is_not_enough(make_world, plan):
    world = make_world({"a": {}}, cordons={"a": ""})
    assert remedies(plan(world, resources={"vcpu": 9}, constraints=[KVM])) == []


def test_a_search_that_reaches_its_bound_does_not_claim_that_nothing_fits(make_world, plan):
    # There are 16 racks and 16 feeds, yet no 15 hosts differ in both.
    pairs = [(f"r{i}", f"f{j}") for i in range(12) for j in range(12)]
    pairs += [("wide", f"g{n}") for n in range(3)] + [(f"s{n}", "long") for n in range(3)]
    hosts = {f"{r}-{f}": {"attributes": {"rack": r, "feed": f}} for r, f in pairs}
    groups = [APART | {"name": scope, "scope": scope} for scope in ("rack", "feed")]
    outcome = plan(make_world(hosts), instance_ids=[f"vm{n}" for n in range(15)], groups=groups)
    assert (outcome["reason"], outcome["retryable"]) == ("search_exhausted", True)
    assert "fits with 14 of the instances" in remedies(outcome)


def test_the_funnel_tells_a_host_that_is_too_small_from_one_that_is_full(make_world, plan):
    large = {"inventory": {"vcpu": 64}}
    vms = {"1": using("b", 60), "2": using("c", 60)}
    world = make_world({"small": {}, "b": large, "c": large}, vms, cordons={"b": ""})
    outcome = plan(world, resources={"vcpu": 32})
    assert outcome["funnel"] == [
        {"rule": "vcpu", "stage": "size", "hosts": 1},
        {"rule": "cordoned", "stage": "ready", "hosts": 1},
        {"rule": "vcpu", "stage": "room", "hosts": 1},
    ]
    assert outcome["rejected"] == [{"rule": "vcpu", "hosts": 2}, {"rule": "cordoned", "hosts": 1}]


def test_a_resource_is_not_taken_for_the_rule_whose_text_it_shares(make_world, plan):
    world = make_world({"a": {"inventory": {"cordoned": 1}}}, cordons={"a": ""})
    assert remedies(plan(world, resources={"cordoned": 2})) == []
