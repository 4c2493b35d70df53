"""A thinly provisioned resource is refused while little of it is really free."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from scheduler_worker.contract.fields import from_milli
from scheduler_worker.contract.sizes import spell_amount, spell_beside, spell_exactly
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Detail, Filter, Stage
from scheduler_worker.engine.state.table import Table
from scheduler_worker.engine.state.world import World


@dataclass(frozen=True)
class UnderMinimum(Detail):
    _resource: str
    needed: float
    available: float
    unallocated: float

    def __str__(self) -> str:
        return (
            f"{spell_beside(self._resource, self.available, self.needed)} really free, "
            f"under the minimum of {spell_exactly(self._resource, self.needed)}, "
            f"though {spell_amount(self._resource, self.unallocated)} is unallocated"
        )


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    hosts = world.fleet.hosts
    for resource in demand.resources if hosts.low else ():
        if rows := [hosts.rows[name] for name, low in hosts.low.items() if resource in low]:
            passes = np.ones(len(hosts), bool)
            passes[rows] = False
            yield Check(f"{resource} min_free", passes, partial(_detail, hosts, resource), resource)


def _detail(hosts: Table, resource: str, row: int) -> Detail:
    really_free, least = hosts.low[hosts.names[row]][resource]
    unallocated = hosts.column(resource).free.item(row)
    return UnderMinimum(resource, *map(from_milli, (least, really_free, unallocated)))


FILTER = Filter("min_free", Stage.ROOM, _checks)
