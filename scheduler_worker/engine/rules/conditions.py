"""Constraints applied to the fleet: which hosts meet one, and what a host has instead."""

from functools import partial
from typing import Any

import numpy as np

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.engine.rules.demand import Condition
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import predicate

_MOST_ITEMS_SHOWN = 16


def meeting(condition: Condition, fleet: Fleet) -> Mask:
    """The hosts that meet a constraint."""
    return fleet.cached(condition, lambda: _meeting(condition.constraint, fleet))


def values_seen(rule: Constraint, fleet: Fleet, host: str) -> dict[str, Any]:
    """A host's value for each attribute that a constraint tests."""
    seen = {}
    for name in dict.fromkeys(str(test.attribute) for test in rule.tests()):
        value = fleet.value(host, name)
        is_long = isinstance(value, list) and len(value) > _MOST_ITEMS_SHOWN
        seen[name] = _abridged(value, rule) if is_long else value
    return seen


def _meeting(rule: Constraint, fleet: Fleet) -> Mask:
    if rule.attribute:
        key = (rule.op, repr(rule.value))
        return fleet.where(fleet.attribute(rule.attribute), key, partial(predicate, rule))
    parts = [_meeting(part, fleet) for part in rule.parts]
    if rule.not_:
        return ~parts[0]
    combined: Mask = (np.logical_or if rule.any else np.logical_and).reduce(parts)
    return combined


def _abridged(items: list[str], rule: Constraint) -> list[str]:
    """A host may have hundreds of traits, too many to store with each decision."""
    named: set[object] = set()
    for test in rule.tests():
        named.update(test.value if isinstance(test.value, list) else [test.value])
    shown = sorted(items, key=lambda item: item not in named)[:_MOST_ITEMS_SHOWN]
    return [*shown, f"and {len(items) - len(shown)} more"]
