"""Which host is chosen, and how a success is explained."""

from tests.support.shorthand import (
    PausedWorker,
    adopt,
    ask,
    group,
    host,
    hosts,
    rejected,
    request,
    result,
    rule,
    used,
)


def test_a_soft_groups_score_owes_nothing_to_an_earlier_larger_group(cell):
    cell.add_hosts(*hosts(3, vcpu=16))
    in_a, in_b = ([group("soft-affinity", name)] for name in "AB")
    assert [result(ask(cell, f"a{n}", groups=in_a)) for n in range(6)] == ["h1"] * 6
    assert result(ask(cell, "b1", groups=in_b, resources={"vcpu": 12})) == "h2"
    on_a_fresh_worker = PausedWorker(cell, request("b2", groups=in_b)).intended

    assert result(ask(cell, "b2", groups=in_b)) == "h2" == on_a_fresh_worker[0]
    best = cell.client.explain("b2")[0]["choices"][0]["best"]
    assert {e["host"]: e["scores"]["soft_groups"] for e in best} == {"h2": 1, "h1": 0, "h3": 0}
    assert min(best, key=lambda each: each["scores"]["strategy"])["host"] == "h2"


def test_a_success_shows_what_each_constraint_met_and_a_dry_run_agrees(cell):
    sizes = {"h1": "m4.2xlarge", "h2": "m4.2xlarge", "h3": "t2.micro"}
    cell.add_hosts(*(host(n, {"instance_type": kind, "cores": 32}) for n, kind in sizes.items()))
    fields = {
        "constraints": [rule("instance_type", "m4.2xlarge"), rule("cores", 16, ">=")],
        "groups": [group("anti-affinity")],
    }
    plan = cell.client.plan(request("a b", **fields))
    assert (used(cell), cell.events()) == (dict.fromkeys(sizes, 0), [])
    assert [v["rule"] for v in plan["hosts"]] == [None, None, "instance_type = m4.2xlarge"]

    assert result(ask(cell, "a b", **fields)) == result(plan["outcome"]) == "h1 h2"
    choices = cell.client.explain("b")[0]["choices"]
    assert choices == plan["choices"]
    for choice in choices:
        assert choice["constraints"] == [
            {"rule": "instance_type = m4.2xlarge", "values": {"instance_type": "m4.2xlarge"}},
            {"rule": "cores >= 16", "values": {"cores": 32}},
        ]
    scores = [[(e["host"], e["scores"]["strategy"]) for e in each["best"]] for each in choices]
    assert scores == [[("h1", 0.875), ("h2", 0.875)], [("h2", 0.875)]]


def test_a_misspelt_attribute_is_pointed_out_in_any_outcome(cell):
    cell.add_hosts(host("h1", {"instance_type": "m4.2xlarge", "zone": "a"}))
    warning = "No host has the attribute instance_typ; the nearest is instance_type"
    for op, expected in (("=", "never_fits"), ("!=", "h1")):
        event = ask(cell, "vm", constraints=[rule("instance_typ", "m4.2xlarge", op)])
        assert (result(event), event["warnings"]) == (expected, [warning])


def test_naming_a_host_does_not_get_a_project_onto_one_that_it_is_barred_from(cell):
    cell.add_hosts(host("h1", projects=["ci"]), host("h2"))
    event = ask(cell, "vm", on="h1", project="web")

    assert (result(event), event["retryable"]) == ("never_fits", False)
    assert rejected(event) == {"reserved for other projects": 1, "host = h1": 1}
    assert result(ask(cell, "vm", on="h1", project="ci")) == "h1"


def test_versions_compare_by_their_numbers_and_an_unreadable_one_is_reported(cell):
    versions = ["8.2.0", "8.9.0", "8.10.0-rc1", "n/a"]
    cell.add_hosts(*(host(f"h{n}", {"qemu": each}) for n, each in enumerate(versions)))
    cell.add_hosts(host("linux", {"kernel": "5.15.0-91-generic"}))

    recent = {"constraints": [rule("qemu", ">=8.9", "version")]}
    plan = cell.client.plan(request("vm", **recent))
    assert [each["host"] for each in plan["hosts"] if each["fits"]] == ["h1", "h2"]
    event = ask(cell, "a b", **recent)
    assert result(event) == "h1 h2"
    assert event["warnings"] == ["qemu is unreadable as a version on 1 host"]
    assert result(ask(cell, "c", constraints=[rule("kernel", ">=5.4", "version")])) == "linux"


def test_affine_vms_all_go_to_the_host_that_fits_them_all_and_not_the_best(cell):
    cell.add_hosts(host("best", vcpu=2), host("other", vcpu=100))
    adopt(cell, "old", "other", {"vcpu": 97})
    assert result(cell.client.plan(request("one"))["outcome"]) == "best"
    assert result(ask(cell, "a b c", groups=[group("affinity")])) == "other other other"


def test_a_gpu_host_is_kept_for_vms_that_need_a_gpu(cell):
    cell.add_hosts(host("a-gpu", vcpu=2, gpu=1), host("b-plain", vcpu=2))
    assert [result(ask(cell, name)) for name in "abc"] == ["b-plain", "b-plain", "a-gpu"]
    assert result(ask(cell, "d", resources={"vcpu": 1, "gpu": 1})) == "a-gpu"
