"""A thinly provisioned resource is refused while little of it is really free."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.columns import Owners
from scheduler_worker.engine.state.world import World


def min_free(demand: Demand, world: World) -> Iterator[Check]:
    hosts = world.fleet.hosts
    for resource in demand.resources if hosts.low else ():
        if rows := [hosts.rows[name] for name, low in hosts.low.items() if resource in low]:
            passes = np.ones(len(hosts), bool)
            passes[rows] = False
            yield Check(f"{resource} min_free", passes, partial(_detail, hosts, resource))


def _detail(hosts: Owners, resource: str, row: int) -> Json:
    really_free, least = hosts.low[hosts.names[row]][resource]
    return {
        "needed": from_milli(least),
        "available": from_milli(really_free),
        "unallocated": from_milli(hosts.columns[resource].free.item(row)),
    }
