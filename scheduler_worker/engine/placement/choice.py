"""Choosing a host for one instance."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.placement.ranking import best_rows
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters import fitting
from scheduler_worker.engine.rules.filters.constraints import values_seen
from scheduler_worker.engine.rules.weighers import weigh
from scheduler_worker.engine.state.allocation import Charges, Site, charges_for, pools_of
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World

_HOSTS_SHOWN = 3


class Choice(NamedTuple):
    row: int
    site: Site
    pools: dict[str, str]
    why: Json


def choose(demand: Demand, world: World, within: Mask | None = None) -> Choice | None:
    """The best host for a demand, if any fits. It changes nothing."""
    if demand.keeps is None:
        return _choose(demand, world, within)
    with lent(demand, world.fleet):
        return _choose(demand, world, within)


@contextmanager
def lent(demand: Demand, fleet: Fleet) -> Iterator[None]:
    """Count what a moving instance holds as free for it, even where the owner is overfull."""
    loan: Charges = {}
    for owner, amounts in demand.keeps["charges"].items() if demand.keeps else ():
        if (owners := fleet.owners_like(owner)) is not None:
            row = owners.rows[owner.partition("/")[2]]
            loan[owner] = {
                resource: amount + max(0, -owners.column(resource).free.item(row))
                for resource, amount in amounts.items()
            }
    fleet.charge(loan, -1)
    try:
        yield
    finally:
        fleet.charge(loan)


def site_on(host: str, demand: Demand, fleet: Fleet, pools: dict[str, str]) -> Site:
    site = Site(host=host, charges=charges_for(demand.project, host, demand.resources, pools))
    row = fleet.hosts.rows[host]
    for member in demand.groups:
        if (domain := fleet.scope(member["scope"]).domain(row)) is not None:
            site.setdefault("domains", {})[member["name"]] = domain
    return site


def pools_for(host: str, demand: Demand, fleet: Fleet) -> dict[str, str]:
    """For each resource that a host lacks, the first of its pools with room, or else with any."""
    listed = fleet.traits[host].pools
    if not listed:
        return {}
    row, rows = fleet.hosts.rows[host], fleet.pools.rows
    current = pools_of(demand.keeps) if demand.keeps else {}
    chosen = {}
    for resource, amount in demand.resources.items():
        if resource not in fleet.pools.columns or fleet.hosts.column(resource).present[row]:
            continue
        stocked, spare = fleet.pools.columns[resource].present, fleet.pool_spare(resource)
        ranked = [
            # A move leaves the data in the pool that it is in, if it can.
            (spare[rows[pool]] < amount, pool != current.get(resource), position, pool)
            for position, pool in enumerate(listed)
            if pool in rows and stocked[rows[pool]]
        ]
        if ranked:
            chosen[resource] = min(ranked)[-1]
    return chosen


def scores_at(scores: dict[str, Scores], row: int) -> dict[str, float]:
    return {name: int(each.item(row) * 1e6 + 0.5) / 1e6 for name, each in scores.items()}


def _choose(demand: Demand, world: World, within: Mask | None) -> Choice | None:
    fleet = world.fleet
    fits = fitting(demand, world)
    if within is not None:
        fits &= within
    count = int(np.count_nonzero(fits))
    if not count:
        return None
    scores = weigh(demand, world, fits)
    rows = best_rows(fits, scores, world, _HOSTS_SHOWN)
    names = fleet.hosts.names
    host = names[rows[0]]
    why = {
        "instance_id": demand.instance_id,
        "hosts_total": len(names),
        "hosts_fitting": count,
        "constraints": [
            {"rule": str(rule), "values": values_seen(rule, fleet, host)}
            for rule in demand.constraints
        ],
        "best": [{"host": names[row], "scores": scores_at(scores, row)} for row in rows],
    }
    if world.stripe is not None:
        why["striped"] = True
    pools = pools_for(host, demand, fleet)
    return Choice(rows[0], site_on(host, demand, fleet, pools), pools, why)
