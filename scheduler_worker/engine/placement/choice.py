"""Choosing a host for one instance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler_worker.engine.placement.assignment import assignment
from scheduler_worker.engine.placement.ranking import best_rows
from scheduler_worker.engine.rules.conditions import values_seen
from scheduler_worker.engine.rules.demand import Condition, Demand
from scheduler_worker.engine.rules.hardware.need import need_of
from scheduler_worker.engine.rules.registry import fitting, weigh
from scheduler_worker.engine.rules.supply import pool_spare
from scheduler_worker.engine.rules.waste.loss import Spared, verdict
from scheduler_worker.engine.state.allocation import (
    Charges,
    Site,
    charges_for,
)
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import hold, is_hardware
from scheduler_worker.engine.state.rulebook import SiteRule
from scheduler_worker.engine.state.world import World

_HOSTS_SHOWN = 3


@dataclass(slots=True)
class Choice:
    """A host for an instance, and why that one."""

    instance_id: str
    row: int
    site: Site
    pools: dict[str, str]
    hosts_total: int
    hosts_fitting: int
    values_seen: list[tuple[Condition, dict[str, Any]]]
    """For each constraint, what the host has."""
    site_rules: Sequence[SiteRule]
    best: list[tuple[str, dict[str, float]]]
    """The best few hosts with their scores, the chosen one first."""
    in_own_share: bool
    """The worker was keeping to its share of the hosts, to avoid races."""
    spared: Spared | None


def choose(
    demand: Demand, world: World, within: Mask | None = None, skip: int = 0
) -> Choice | None:
    """The best host for a demand, if any fits. It changes nothing.

    `skip` passes over that many of the best places among that host's nodes and devices.
    """
    if demand.source is None:
        return _choose(demand, world, within, skip)
    with world.trial():
        discount_source(demand, world)
        return _choose(demand, world, within, skip)


def discount_source(demand: Demand, world: World) -> None:
    """Count what a moving instance holds as free for it, even on an overfull host or pool."""
    if demand.source is None:
        return
    charges: Charges = {}
    for owner, amounts in demand.source["charges"].items():
        if (table := world.fleet.table_of(owner)) is not None:
            name = owner.partition("/")[2]
            plain = [r for r in amounts if not is_hardware(r)]
            excess = {r: max(0, table.used(name, r) - table.stock(name, r).capacity) for r in plain}
            if table is world.fleet.hosts:
                excess |= {
                    r: used - limit for r, used, limit in world.fleet.hardware.overfull(name)
                }
            charges[owner] = {r: amount + excess.get(r, 0) for r, amount in amounts.items()}
    world.discount(charges)


def site_on(host: str, demand: Demand, fleet: Fleet, pools: dict[str, str]) -> Site:
    charges = charges_for(demand.project, host, demand.resources, pools)
    site: Site = {"host": host, "charges": charges}
    if host == demand.may_stay_on and demand.source:
        # It keeps its places even if the host's attributes have changed since it came.
        if "domains" in demand.source:
            site["domains"] = demand.source["domains"]
        return site
    for member in demand.groups:
        if (domain := fleet.scope(member["scope"]).domain(fleet.hosts.rows[host])) is not None:
            site.setdefault("domains", {})[member["name"]] = domain
    return site


def pools_for(host: str, demand: Demand, fleet: Fleet) -> dict[str, str]:
    """For each resource that a host lacks, the first of its pools with room, or else with any."""
    if host == demand.may_stay_on:
        return {r: pool for r, pool in demand.source_pools.items() if r in demand.resources}
    listed = fleet.properties[host].pools
    if not listed:
        return {}
    rows, current = fleet.pools.rows, demand.source_pools
    chosen = {}
    for resource, amount in demand.resources.items():
        if resource not in fleet.pools.resources or fleet.hosts.lists(host, resource):
            continue
        spare = pool_spare(demand, resource, fleet)
        ranked = [
            # A move leaves the data in the pool that it is in, if it can.
            (spare[rows[pool]] < amount, pool != current.get(resource), position, pool)
            for position, pool in enumerate(listed)
            if pool in rows and fleet.pools.lists(pool, resource)
        ]
        if ranked:
            chosen[resource] = min(ranked)[-1]
    return chosen


def scores_at(scores: dict[str, Scores], row: int) -> dict[str, float]:
    found = {}
    for name, each in scores.items():
        found[name] = int(each.item(row) * 1e6 + 0.5) / 1e6
    return found


def _choose(demand: Demand, world: World, within: Mask | None, skip: int) -> Choice | None:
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
    node, spared = verdict(demand, world, rows[0])
    pools = pools_for(host, demand, fleet)
    site = site_on(host, demand, fleet, pools)
    if need := need_of(demand, fleet):
        if (parts := assignment(demand, need, host, world, skip, node)) is None:
            return None
        hold(site, *parts)
    return Choice(
        instance_id=demand.instance_id,
        row=rows[0],
        site=site,
        pools=pools,
        hosts_total=len(names),
        hosts_fitting=count,
        values_seen=[(c, values_seen(c.constraint, fleet, host)) for c in demand.constraints],
        site_rules=demand.site_rules,
        best=[(names[row], scores_at(scores, row)) for row in rows],
        in_own_share=world.own_share is not None,
        spared=spared,
    )
