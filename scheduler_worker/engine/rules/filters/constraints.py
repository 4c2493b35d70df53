"""Each of a request's constraints must hold."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.rules.demand import Demand, fingerprint
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import predicate
from scheduler_worker.engine.state.world import World

_MOST_ITEMS_SHOWN = 16


def constraints(demand: Demand, world: World) -> Iterator[Check]:
    for rule in demand.constraints:
        yield Check(str(rule), meeting(rule, world.fleet), partial(_detail, rule, world.fleet))


def meeting(rule: Constraint, fleet: Fleet) -> Mask:
    """The hosts that meet a constraint."""

    def build() -> Mask:
        if rule.attribute:
            return fleet.attribute(rule.attribute).where(predicate(rule))
        parts = [meeting(part, fleet) for part in rule.parts]
        if rule.not_:
            return ~parts[0]
        combined: Mask = (np.logical_or if rule.any else np.logical_and).reduce(parts)
        return combined

    return fleet.by_definition.get(fingerprint([rule]), build)


def values_seen(rule: Constraint, fleet: Fleet, host: str) -> Json:
    """A host's value for each attribute that a constraint tests."""
    seen = {}
    for test in rule.tests():
        value = fleet.value(host, name := str(test.attribute))
        is_long = isinstance(value, list) and len(value) > _MOST_ITEMS_SHOWN
        seen[name] = _abridged(value, rule) if is_long else value
    return seen


def _abridged(items: list[str], rule: Constraint) -> list[str]:
    """A host may have hundreds of traits, too many to store with each decision."""
    named: set[object] = set()
    for test in rule.tests():
        named.update(test.value if isinstance(test.value, list) else [test.value])
    shown = sorted(items, key=lambda item: item not in named)[:_MOST_ITEMS_SHOWN]
    return [*shown, f"and {len(items) - len(shown)} more"]


def _detail(rule: Constraint, fleet: Fleet, row: int) -> Json:
    values = values_seen(rule, fleet, fleet.hosts.names[row])
    if rule.attribute:
        return {"needed": rule.value, "available": values[rule.attribute], "has": values}
    return {"has": values}
