"""Each of a request's constraints must hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from scheduler_worker.contract.constraints import Constraint, spell
from scheduler_worker.engine.rules.conditions import meeting, values_seen
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Detail, Filter, Stage
from scheduler_worker.engine.rules.suppliers import suppliers
from scheduler_worker.engine.rules.supply import drawing_on
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World


@dataclass(frozen=True)
class Unmet(Detail):
    has: dict[str, Any]
    """The host's value for each attribute tested."""

    def __str__(self) -> str:
        return "has " + ", ".join(
            f"no {name}" if value is None else f"{name} {spell(value):.80}"
            for name, value in self.has.items()
        )


@dataclass(frozen=True)
class WrongValue(Unmet):
    """For a constraint that is a single test."""

    needed: Any
    available: Any


def unmet(rule: Constraint, fleet: Fleet, row: int) -> Unmet:
    has = values_seen(rule, fleet, fleet.hosts.names[row])
    return WrongValue(has, rule.value, has[rule.attribute]) if rule.attribute else Unmet(has)


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    fleet = world.fleet
    for each in demand.constraints:
        passes, detail = meeting(each, fleet), partial(unmet, each.constraint, fleet)
        if found := suppliers(each, fleet):
            has_own = fleet.hosts.column(found.resource).present
            passes = passes & has_own | drawing_on(found.pools, found.resource, fleet)
            yield Check(each.text, passes, subject=each.id)
        else:
            yield Check(each.text, passes, detail, each.id)


FILTER = Filter("constraint", Stage.RULES, _checks, inputs=("constraints",), needs="constraints")
