"""No result depends on earlier requests, except through the state that they left."""

from dataclasses import replace

from hypothesis import given, settings

from scheduler_worker.contract import Request
from scheduler_worker.engine.analysis.making_room import Adviser
from scheduler_worker.worker.rendering import render_outcome
from tests.property import generators, reference
from tests.property.engine import Follower, fresh, plan
from tests.property.generators import seeds
from tests.support.examples import examples

HOSTS = 48
"""Enough that the cached scores are patched for a few changed hosts, not worked out again."""


def after_some_change(rng, state, catalogue, step):
    name = rng.choice([*state.hosts, f"h{step}-new", f"a{step}-new"])
    busy = {vm["host"] for vm in state.vms}
    match rng.choice(["arrive", "leave"] * 3 + ["status", "define", "remove", "pool", "quota"]):
        case "arrive":
            return generators.with_vm(rng, state, f"came{step}", catalogue)
        case "leave":
            return replace(state, vms=tuple(vm for vm in state.vms if vm["host"] != name))
        case "status":
            return generators.with_status(rng, state)
        case "define":
            return replace(state, hosts=state.hosts | {name: generators.host(rng, name)})
        case "remove":
            gone = {name, rng.choice(list(state.hosts))} - busy
            return replace(state, hosts={n: h for n, h in state.hosts.items() if n not in gone})
        case "pool":
            name = rng.choice(generators.POOLS)
            return replace(state, pools=state.pools | {name: generators.pool(rng, name)})
        case "quota":
            return replace(state, quotas={rng.choice(generators.PROJECTS): generators.quota(rng)})


@settings(max_examples=examples(15))
@given(seeds)
def test_a_long_used_fleet_answers_as_a_fresh_one(rng):
    catalogue = rng.sample(generators.GROUPS, 4)
    state, follower = generators.fleet(rng, HOSTS, catalogue), Follower()
    # The same few come again and again, so that their cached results are used.
    requests = [generators.request(rng, "abc"[:count], catalogue) for count in (1, 1, 1, 3)]
    for step in range(25):
        state = after_some_change(rng, state, catalogue, step)
        used = follower.world(state)
        for request in rng.sample(requests, 2):
            assert plan(used, request) == plan(fresh(state), request)


@settings(max_examples=examples(100))
@given(seeds)
def test_a_batch_is_decided_as_its_requests_would_be_singly(rng):
    catalogue = rng.sample(generators.GROUPS, 3)
    state = generators.fleet(rng, 5, catalogue)
    planner = Adviser(fresh(state))
    first, second = (generators.request(rng, [], catalogue) for _ in range(2))
    for step in range(12):
        # Requests that differ in one field are those that a cache could take for each other.
        field = rng.choice(list(second))
        ids = [f"vm{step}-{number}" for number in range(rng.choice([1, 1, 2]))]
        request = first | {field: second[field], "instance_ids": ids}
        decision = planner.plan(Request(**request))
        alone, _ = plan(fresh(state), request)
        assert render_outcome(decision) | {"warnings": decision.warnings} == alone
        for each in alone.get("selections", ()):
            state = reference.placed(state, request, each["instance_id"], each["host"])
