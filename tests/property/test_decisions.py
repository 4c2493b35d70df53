"""The engine decides as the reference does."""

from collections import Counter
from random import Random

from hypothesis import event, given, note, settings

from scheduler_worker.contract import Constraint
from tests.property import generators, reference
from tests.property.engine import fresh, plan
from tests.property.generators import seeds
from tests.support.examples import examples


def rule_name(objection):
    rule = objection and objection[1]
    return str(Constraint.model_validate(rule)) if isinstance(rule, dict) else rule


def decided(rng, counts):
    state, request = generators.case(rng, counts)
    note(f"{state}\n{request}")
    outcome, hosts = plan(fresh(state), request)
    event(outcome.get("reason", "selected"))
    return state, request, outcome, hosts


@settings(max_examples=examples(800))
@given(seeds)
def test_one_instance_gets_the_same_verdicts_and_reason(rng):
    state, request, outcome, hosts = decided(rng, [1])
    assert {outcome.get("reason")} == (reference.reasons(state, request) or {None})
    if outcome.get("reason") == "invalid_request":
        return
    rules = {name: rule_name(each) for name, each in reference.verdicts(state, request).items()}
    assert {name: verdict["rule"] for name, verdict in hosts.items()} == rules
    assert {name for name in hosts if hosts[name]["fits"]} == {n for n in rules if not rules[n]}
    if outcome.get("reason") in reference.REASONS:
        assert {r["rule"]: r["hosts"] for r in outcome["rejected"]} == Counter(rules.values())
        assert all(rules[near["host"]] == near["rule"] for near in outcome["closest"])
        assert not any(name in outcome["summary"] for name in state.hosts)


@settings(max_examples=examples(800))
@given(seeds)
def test_several_instances_are_placed_exactly_when_brute_force_can(rng):
    state, request, outcome, _ = decided(rng, [2, 2, 3, 3, 4])
    assert outcome.get("reason") in (reference.reasons(state, request) or {None})
    if outcome.get("reason") in reference.REASONS:
        assert sum(each["hosts"] for each in outcome["rejected"]) == len(state.hosts)
        assert outcome["hosts_total"] == len(state.hosts)
    elif "reason" not in outcome:
        assert_keeps_every_rule(state, request, outcome)


@settings(max_examples=examples(300))
@given(seeds)
def test_the_search_backs_out_of_choices_that_spoil_later_ones(rng):
    """Roomy hosts under crossing rules, where the best host for each in turn often fails."""
    scopes = {"rack": "abcd", "feed": "abcd", "zone": "aab"}
    hosts = {
        name: {
            "name": name,
            "inventory": {"vcpu": {"total": rng.randint(1, 4)}},
            "attributes": {scope: rng.choice(values) for scope, values in scopes.items()},
            "pools": rng.sample(["nfs", "ceph"], rng.randint(1, 2)),
        }
        for name in (f"h{number}" for number in range(8))
    }
    pools = {
        name: {"name": name, "inventory": {"disk_gb": {"total": rng.randint(1, 3)}}}
        for name in ("nfs", "ceph")
    }
    rules = [("anti-affinity", "rack"), ("anti-affinity", "feed"), ("affinity", "zone")]
    request = {
        "instance_ids": [f"vm{number}" for number in range(rng.randint(3, 4))],
        "project": "web",
        "resources": {"vcpu": 1, "disk_gb": rng.randint(0, 1)},
        "constraints": [],
        "groups": [{"name": s, "policy": p, "scope": s} for p, s in rules if rng.random() < 0.7],
    }
    state = reference.State(hosts, pools)
    note(f"{state}\n{request}")
    outcome, _ = plan(fresh(state), request)
    assert outcome.get("reason") in (reference.reasons(state, request) or {None})
    if "reason" not in outcome:
        assert_keeps_every_rule(state, request, outcome)


def assert_keeps_every_rule(state, request, outcome):
    assert [each["instance_id"] for each in outcome["selections"]] == request["instance_ids"]
    for each in outcome["selections"]:
        assert each["host"] in reference.fitting(state, request)
        state = reference.placed(state, request, each["instance_id"], each["host"])
        assert each["pools"] == state.vms[-1]["pools"]


def test_the_generators_reach_every_reason_and_kind_of_rule():
    reasons, rules = Counter(), set()
    for seed in range(600):
        state, request = generators.case(Random(seed))
        reasons.update(reference.reasons(state, request) or ["selected"])
        rules |= {rule_name(each) or "" for each in reference.verdicts(state, request).values()}
    assert reasons.keys() == {"selected", "invalid_request", "quota_exceeded", *reference.REASONS}
    kinds = ["reserved", "no single", "cordoned", "stale", "min_free", "builds", "disk_gb", "not ("]
    kinds += ["rule z", " or ", " and ", *reference.HARD, *(f" {op}" for op in generators.OPERANDS)]
    assert [kind for kind in kinds if not any(kind in rule for rule in rules)] == []
