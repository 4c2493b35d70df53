"""Remedies and capacity say what real requests then find."""

import json
from dataclasses import replace

from hypothesis import event, given, note, settings

from conductor.service import planning
from scheduler_worker.contract import Request
from scheduler_worker.engine.placement.planner import Planner
from tests.property import generators, reference
from tests.property.engine import fresh, plan
from tests.property.generators import seeds
from tests.property.reference_plans import after_a_remedy
from tests.support.examples import examples

MOST_PLACED = 40


def changed(state, request, change):
    [(kind, value)] = change.items()
    match kind:
        case "uncordon":
            return replace(state, cordoned=state.cordoned - {value}), request
        case "heartbeat":
            return replace(state, stale=state.stale - {value}), request
        case "moves":
            return after_a_remedy(state, value), request
        case "quota":
            project = request["project"]
            return replace(state, quotas={project: state.quotas[project] | value}), request
        case "resources":
            edit = {"resources": request["resources"] | value}
        case "instances":
            edit = {"instance_ids": request["instance_ids"][:value]}
        case "without_group":
            edit = {"groups": [group for group in request["groups"] if group["name"] != value]}
        case "without_constraint":
            rules = request["constraints"]
            edit = {"constraints": [c for c in rules if json.dumps(c) != json.dumps(value)]}
    return state, request | edit


@settings(max_examples=examples(800))
@given(seeds)
def test_every_remedy_works(rng):
    state, request = generators.case(rng, [1, 1, 2, 3])
    note(f"{state}\n{request}")
    outcome, _ = plan(fresh(state), request)
    for remedy in outcome.get("remedies", ()):
        event(next(iter(remedy["change"])))
        new_state, new_request = changed(state, request, remedy["change"])
        assert not reference.reasons(new_state, new_request), remedy
        assert "selections" in plan(fresh(new_state), new_request)[0], remedy


def placed_one_by_one(state, request):
    planner = Planner(fresh(state))
    for count in range(MOST_PLACED):
        if not planner.plan(Request(**request | {"instance_ids": [f"vm{count}"]})).choices:
            return count
    return MOST_PLACED


@settings(max_examples=examples(600))
@given(seeds)
def test_capacity_is_how_many_real_requests_are_placed(rng):
    state, request = generators.case(rng)
    note(f"{state}\n{request}")
    if reference.is_invalid(state, request):
        return
    answer = planning.count(Request(**request), fresh(state), by="zone")
    assert min(answer["fits"], MOST_PLACED) == placed_one_by_one(state, request)
    assert answer["exact"] or answer["fits"] > MOST_PLACED
    for part in answer["by"]:
        there = {"attribute": "zone", "op": "=", "value": part["value"]}
        if part["value"] is None:
            there = {"not": {"attribute": "zone", "op": "exists"}}
        narrowed = request | {"constraints": [*request["constraints"], there]}
        assert min(part["fits"], MOST_PLACED) == placed_one_by_one(state, narrowed)
