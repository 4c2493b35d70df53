"""What is too costly is refused before the work is done; what real users send is not."""

import pytest

from scheduler_worker.contract import Host, OperationSpec, Request
from scheduler_worker.engine.analysis.evacuation import drain
from scheduler_worker.engine.analysis.steps import Task
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.rules import conditions
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World

HOSTS = {f"host-{number:04}": {} for number in range(1000)}


def patterns(count, text):
    return [{"attribute": "host", "op": "regex", "value": f"{text}{n}"} for n in range(count)]


def soft_groups(count):
    return [{"name": f"g{n}", "policy": "soft-anti-affinity"} for n in range(count)]


@pytest.mark.parametrize("field", ["constraints", "preferences"])
@pytest.mark.parametrize("rules", [patterns(256, "x"), patterns(1, "(?:.?){1000}")])
def test_costly_tests_are_refused_by_name_and_never_run(
    make_world, plan, monkeypatch, field, rules
):
    monkeypatch.setattr(conditions, "predicate", pytest.fail)
    weight = {"weight": 1} if field == "preferences" else {}
    outcome = plan(make_world(HOSTS), **{field: [rule | weight for rule in rules]})
    assert (outcome["reason"], outcome["retryable"]) == ("invalid_request", False)
    assert outcome["summary"].startswith("The request is too costly")
    assert outcome["summary"].endswith("is testing host")


def test_the_answer_does_not_depend_on_what_is_cached(make_world, plan):
    world, rules = make_world(HOSTS), patterns(100, "x")
    for half in (rules[:50], rules[50:]):
        assert plan(world, constraints=half)["reason"] == "never_fits"
    assert plan(world, constraints=rules)["reason"] == "invalid_request"


def test_instances_and_groups_are_counted_too(make_world, plan):
    world, ids = make_world(HOSTS), [f"vm{n}" for n in range(1000)]
    assert plan(world, instance_ids=ids, groups=soft_groups(2))["host"]
    outcome = plan(world, instance_ids=ids, groups=soft_groups(16))
    assert outcome["summary"].endswith("for each instance, under all its groups and constraints")


def test_a_vm_adopted_with_costly_rules_blocks_only_its_own_move(make_world):
    vms = {"costly": {"constraints": patterns(256, "x")}, "plain": {}}
    world = make_world(HOSTS, {name: vm | {"host": "host-0000"} for name, vm in vms.items()})
    spec = OperationSpec(kind="drain", hosts=["host-0000"])
    costly, plain = drain(Task(spec, spec.hosts, list(vms)), world)
    assert "too costly" in costly.refusal.summary
    assert [move.destination for move in plain.moves] == ["host-0001"]


def test_an_ordinary_pattern_on_the_names_of_100_000_hosts_is_affordable():
    fleet, host = Fleet(), Host(name="any", inventory={"vcpu": 8})
    fleet.define({f"compute-{n:06}.dc1.example.com": host for n in range(100_000)}, {})
    rule = {"attribute": "host", "op": "regex", "value": r"^compute-0[0-4]\d+\.dc[12]\."}
    request = Request(instance_ids=["vm"], resources={"vcpu": 1}, constraints=[rule])
    assert len(demands(request, World(fleet))) == 1
