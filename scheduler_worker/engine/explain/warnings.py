"""Warnings about a request that is valid and probably not what its author meant."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

import numpy as np

from scheduler_worker.contract.constraints import Constraint, spell
from scheduler_worker.engine.rules.demand import Demand, fingerprint
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import unreadable_as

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

    key = ("warnings", *demand.resources, demand.rules_key, fingerprint(demand.preferences))
    return fleet.by_definition.get(key, build)


def _warnings(demand: Demand, fleet: Fleet) -> Iterator[str]:
    resources = fleet.by_definition.get("resource names", lambda: _resource_names(fleet))
    for resource in demand.resources:
        if resource not in resources:
            yield f"No host or pool has the resource {resource}{_nearest(resource, resources)}"
    tests = [test for rule in (*demand.constraints, *demand.preferences) for test in rule.tests()]
    named = [str(test.attribute) for test in tests] + [group["scope"] for group in demand.groups]
    for name in named:
        attributes = fleet.by_definition.get("attribute names", lambda: _attribute_names(fleet))
        if name not in attributes:
            yield f"No host has the attribute {name}{_nearest(name, attributes)}"
    for test in tests:
        yield from _unreadable(test, fleet)


def _unreadable(test: Constraint, fleet: Fleet) -> Iterator[str]:
    attribute = fleet.attribute(str(test.attribute))
    for value in attribute.values:
        if kind := unreadable_as(test, value):
            count = np.count_nonzero(attribute.where(lambda each: bool(unreadable_as(test, each))))
            example = "" if test.attribute == "host" else f", such as {spell(value):.80}"
            hosts = "1 host" if count == 1 else f"{count} hosts"
            yield f"{test.attribute} is unreadable as {kind} on {hosts}{example}"
            return


def _nearest(name: str, known: Collection[str]) -> str:
    by_lower = {each.lower(): each for each in sorted(known)}
    matches = get_close_matches(name.lower(), by_lower, n=1, cutoff=0.4)
    return f"; the nearest is {by_lower[matches[0]]}" if matches else ""


def _resource_names(fleet: Fleet) -> set[str]:
    columns = (*fleet.hosts.columns.items(), *fleet.pools.columns.items())
    return {name for name, column in columns if column.present.any()}


def _attribute_names(fleet: Fleet) -> set[str]:
    return {"host"}.union(*(traits.attributes for traits in fleet.traits.values()))
