"""A move or a resize leaves unchanged what it is to keep: host attributes, and the VM's pools."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.engine.rules.conditions import values_seen
from scheduler_worker.engine.rules.demand import POOLS, Demand
from scheduler_worker.engine.rules.filters.constraints import WrongValue
from scheduler_worker.engine.rules.rule import Check, Detail, Filter, Stage
from scheduler_worker.engine.rules.supply import keeping_pools
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import same_as
from scheduler_worker.engine.state.world import World


@dataclass(frozen=True)
class OutOfReach(Detail):
    needed: list[str]
    available: list[str]

    def __str__(self) -> str:
        return f"does not draw on {' and '.join(self.needed)}"


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    if demand.source is None:
        return
    fleet, host = world.fleet, demand.source["host"]
    for name, text in demand.keep.items():
        if name == POOLS:
            detail = partial(_out_of_reach, demand, fleet)
            yield Check(text, keeping_pools(demand, fleet), detail, text)
        else:
            value = fleet.value(host, name) if host in fleet.properties else None
            key = ("same as", repr(value))
            passes = fleet.where(fleet.attribute(name), key, partial(same_as, value))
            yield Check(text, passes, partial(_changed, name, value, fleet), text)


def _out_of_reach(demand: Demand, fleet: Fleet, row: int) -> Detail:
    listed = fleet.properties[fleet.hosts.names[row]].pools
    return OutOfReach(sorted(set(demand.source_pools.values())), list(listed))


def _changed(name: str, value: object, fleet: Fleet, row: int) -> Detail:
    has = values_seen(Constraint(attribute=name, op="exists"), fleet, fleet.hosts.names[row])
    return WrongValue(has, value, has[name])


FILTER = Filter("keep", Stage.RULES, _checks, needs="source")
