"""Warnings about a request that is valid and probably not what its author meant."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import partial

import numpy as np

from scheduler_worker.contract.constraints import Constraint, spell
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import needs_a, unreadable_as

_MOST_WARNINGS = 20


def warnings_for(demand: Demand, fleet: Fleet) -> list[str]:
    """They name no host, so a tenant may see them."""
    if not fleet.hosts.names:
        return []

    def build() -> list[str]:
        found: dict[str, None] = {}
        for warning in _warnings(demand, fleet):
            found[warning] = None
            if len(found) == _MOST_WARNINGS:
                break
        return list(found)

    scopes = tuple([member["scope"] for member in demand.groups])
    key = ("warnings", *demand.resources, demand.constraints, demand.preferences, scopes)
    return fleet.cached(key, build)


def _warnings(demand: Demand, fleet: Fleet) -> Iterator[str]:
    for resource in demand.resources:
        if resource not in fleet.hosts.resources and resource not in fleet.pools.resources:
            known = {*fleet.hosts.resources, *fleet.pools.resources}
            yield f"No host or pool has the resource {resource}{_nearest(resource, known)}"
    conditions = (*demand.constraints, *demand.preferences)
    tests = [test for each in conditions for test in each.constraint.tests()]
    named = [str(test.attribute) for test in tests] + [member["scope"] for member in demand.groups]
    for name in dict.fromkeys(named):
        if not fleet.has_attribute(name):
            known = {"host", *fleet.attribute_names}
            yield f"No host has the attribute {name}{_nearest(name, known)}"
    for test in tests:
        yield from _unreadable(test, fleet)


def _unreadable(test: Constraint, fleet: Fleet) -> Iterator[str]:
    if (kind := needs_a(test)) is None:
        return
    attribute = fleet.attribute(name := str(test.attribute))
    rows = np.flatnonzero(fleet.where(attribute, kind, lambda: partial(unreadable_as, kind)))
    if len(rows):
        value = fleet.value(fleet.hosts.names[rows[0]], name)
        example = "" if name == "host" else f", such as {spell(value):.80}"
        hosts = "1 host" if len(rows) == 1 else f"{len(rows)} hosts"
        yield f"{name} is unreadable as a {kind} on {hosts}{example}"


def _nearest(name: str, known: Collection[str]) -> str:
    by_lower = {each.lower(): each for each in sorted(known)}
    matches = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.4)
    return f"; the nearest is {by_lower[matches[0]]}" if matches else ""
