"""The chosen host is the best in the contract's order.

The contract gives no formula for `growth` or `strategy`, so those scores are the engine's own,
held to their place in the order and to their direction.
"""

import math
from itertools import permutations

from hypothesis import given, note, settings

from tests.property import generators, reference
from tests.property.engine import fresh, plan
from tests.property.generators import seeds
from tests.property.operators import meets
from tests.support.examples import examples


def soft_standing(state, request, group, host):
    where = reference.domain(host, group)
    count = sum(at == where for at, _ in reference.members(state, request["project"], group))
    if group["policy"] == "soft-affinity":
        return count
    return -math.inf if where is None else -count


def wasted(state, request, host):
    """How many of a host's resources are unusual, missing elsewhere, and not asked for."""
    spare = host["inventory"].keys() - {*reference.USUAL, *reference.needs(request)}
    return sum(
        has(host, resource) and not all(has(other, resource) for other in state.hosts.values())
        for resource in spare
    )


def has(host, resource):
    return reference.capacity(host["inventory"].get(resource, {"total": 0})) > 0


def standing(state, request, name, scores):
    host = state.hosts[name]
    soft = [group for group in request["groups"] if group["policy"] not in reference.HARD]
    wishes = [wish for rule in reference.site_rules(state, request) for wish in rule["prefer"]]
    met = [w for w in (*request["preferences"], *wishes) if meets(w, reference.attributes(host))]
    return (
        name not in state.penalised,
        [soft_standing(state, request, group, host) for group in soft],
        sum(wish["weight"] for wish in met),
        scores.get("growth", 0),
        -wasted(state, request, host),
        scores["strategy"],
    )


@settings(max_examples=examples(800))
@given(seeds)
def test_the_best_host_is_chosen(rng):
    state, request = generators.case(rng)
    note(f"{state}\n{request}")
    outcome, hosts = plan(fresh(state), request)
    if "reason" in outcome:
        return
    chosen = outcome["selections"][0]["host"]
    ranks = {
        name: standing(state, request, name, hosts[name]["scores"])
        for name in sorted(reference.fitting(state, request))
    }
    trusted, soft, *_ = ranks[chosen]
    if len(soft) > 1:
        # The contract does not weigh soft groups against each other, so the chosen host is
        # compared only with those that do as well in all of them, or differ in their penalty.
        ranks = {
            name: rank
            for name, rank in ranks.items()
            if rank[0] != trusted or all(a >= b for a, b in zip(rank[1], soft, strict=True))
        }
    assert chosen == max(ranks, key=ranks.get)


def loaded(rng):
    """Equal hosts with unequal loads, and a request that fits them all."""
    stock = {"vcpu": {"total": 16}, "memory_mb": {"total": 16}}
    state = reference.State({name: {"name": name, "inventory": stock} for name in "abcde"})
    request = {"instance_ids": ["vm"], "project": "web", "groups": []}
    loads = {name: {resource: rng.randint(0, 14) for resource in stock} for name in state.hosts}
    for name, load in loads.items():
        state = reference.placed(state, request | {"resources": load}, f"on-{name}", name)
    emptier = [
        (one, other)
        for one, other in permutations(loads, 2)
        if all(loads[one][resource] + 2 <= loads[other][resource] for resource in stock)
    ]
    return state, request | {"resources": {"vcpu": 2, "memory_mb": 2}}, emptier


@given(seeds)
def test_spread_prefers_the_emptier_host_and_pack_the_fuller(rng):
    state, request, emptier = loaded(rng)
    _, spread = plan(fresh(state), request | {"strategy": "spread"})
    _, pack = plan(fresh(state), request | {"strategy": "pack"})
    for one, other in emptier:
        assert spread[one]["scores"]["strategy"] > spread[other]["scores"]["strategy"]
        assert pack[one]["scores"]["strategy"] < pack[other]["scores"]["strategy"]


@given(seeds)
def test_a_new_affinity_group_prefers_room_to_grow(rng):
    state, request, emptier = loaded(rng)
    _, hosts = plan(fresh(state), request | {"groups": [{"name": "g", "policy": "affinity"}]})
    for one, other in emptier:
        assert hosts[one]["scores"]["growth"] > hosts[other]["scores"]["growth"]
