"""Warnings about a request that is valid and probably not what its author meant."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from heapq import nsmallest

import numpy as np

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.engine.rules.demand import POOLS, Condition, Demand
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.machine import WHOLE
from scheduler_worker.engine.state.matching import needs_a, unreadable_as

MOST_HINTS = 5
_MOST_WARNINGS = 20
_MOST_COMPARED, _LONGEST_COMPARED = 200, 64
_HOST = Counter(host=10**9)


def warnings_for(demand: Demand, fleet: Fleet) -> list[str]:
    """They have no host's name or values, so a tenant may see them."""
    if not fleet.hosts.names:
        return []

    def build() -> list[str]:
        found: dict[str, None] = {}
        for warning in _warnings(demand, fleet):
            found[warning] = None
            if len(found) == _MOST_WARNINGS:
                break
        return list(found)

    key: Hashable = ("warnings", *demand.resources, demand.constraints, demand.preferences)
    if demand.groups or demand.hardware or demand.own_keep:
        scopes = tuple([member["scope"] for member in demand.groups])
        key = (key, scopes, demand.hardware, *demand.own_keep)
    return fleet.cached(key, build)


def warnings_about(constraints: Iterable[Constraint], fleet: Fleet) -> list[str]:
    """For constraints that are no VM's."""
    tests = tuple(map(Condition, constraints))
    asking = Demand(instance_id="", project="", resources={}, constraints=tests, strategy="spread")
    return warnings_for(asking, fleet)


def unknown_to_keep(names: Sequence[str], fleet: Fleet) -> Iterator[str]:
    """To keep an attribute that no host has keeps nothing."""
    if unknown := [name for name in names if name != POOLS and not fleet.has_attribute(name)]:
        warning = f"No host has the attribute {', '.join(unknown)}"
        nearest = _nearest(unknown[0], fleet.attribute_names + Counter({POOLS: 10**9}))
        yield f"{warning}; the nearest is {nearest}" if nearest else warning


def _warnings(demand: Demand, fleet: Fleet) -> Iterator[str]:
    conditions = (*demand.constraints, *demand.preferences)
    tests = [test for each in conditions for test in each.constraint.tests()]
    named = [str(test.attribute) for test in tests] + [member["scope"] for member in demand.groups]
    hosts, pools = fleet.hosts.resources, fleet.pools.resources
    unknown: list[tuple[str, str, Callable[[], Counter[str]]]] = [
        (f"No host or pool has the resource {name}", name, lambda: hosts + pools)
        for name in demand.resources
        if name not in hosts and name not in pools
    ] + [
        (f"No host has the attribute {name}", name, lambda: fleet.attribute_names + _HOST)
        for name in dict.fromkeys(named)
        if not fleet.has_attribute(name)
        and not (fleet.pool_attributes and fleet.pools_as_hosts().has_attribute(name))
    ]
    models = fleet.device_models
    unknown += [
        (f"No device has the attribute {name}", name, lambda: models.attribute_names)
        for rule in (demand.hardware.devices if demand.hardware else ())
        for name in dict.fromkeys(
            str(t.attribute) for c in rule.constraints for t in c.constraint.tests()
        )
        if name not in models.attribute_names
    ]
    for position, (warning, name, known) in enumerate(unknown):
        nearest = _nearest(name, known()) if position < MOST_HINTS else None
        yield f"{warning}; the nearest is {nearest}" if nearest else warning
    yield from unknown_to_keep(demand.own_keep, fleet)
    for test in tests:
        yield from _unreadable(test, fleet)
    is_unpinned = "pcpu" in demand.resources and not (demand.hardware and demand.hardware.numa)
    if is_unpinned and any(b.empty[b.index[WHOLE]].any() for b in fleet.hardware.blocks.values()):
        yield "Without numa, pcpu is only counted: no thread is chosen for it"


def _unreadable(test: Constraint, fleet: Fleet) -> Iterator[str]:
    if (kind := needs_a(test)) is None:
        return
    attribute = fleet.attribute(str(test.attribute))
    unreadable = fleet.where(attribute, kind, lambda: partial(unreadable_as, kind))
    if count := np.count_nonzero(unreadable):
        hosts = "1 host" if count == 1 else f"{count} hosts"
        yield f"{test.attribute} is unreadable as a {kind} on {hosts}"


def _nearest(name: str, known: Counter[str]) -> str | None:
    """Among the commonest names, and by their beginnings, since comparing is slow."""
    commonest = sorted(nsmallest(_MOST_COMPARED, known, key=lambda each: (-known[each], each)))
    by_start = {each.lower()[:_LONGEST_COMPARED]: each for each in commonest}
    matches = get_close_matches(name.lower()[:_LONGEST_COMPARED], by_start, n=1, cutoff=0.4)
    return by_start[matches[0]] if matches else None
