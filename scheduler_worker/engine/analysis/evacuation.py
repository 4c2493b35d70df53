"""Where the VMs of some hosts would go: for a drain, or if the hosts were dead."""

from collections.abc import Collection
from functools import cache

import numpy as np

from scheduler_worker.contract.events import Reason
from scheduler_worker.engine.analysis.steps import (
    Abort,
    Loss,
    Plan,
    Step,
    Task,
    blocked,
    bound_together,
    try_move,
)
from scheduler_worker.engine.state.allocation import is_unexplained, pools_of, resources_of
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.storage import local_disks
from scheduler_worker.engine.state.world import World


def drain(task: Task, world: World) -> Plan:
    """Empty hosts that are alive, so that any data can be copied."""
    return _empty(task, world, set())


def evacuate(task: Task, world: World) -> Plan:
    """Empty hosts that are dead, with their disks and the pools that only they reach."""
    reached = cache(lambda: _pools_reached(world.fleet, without=task.hosts))
    stranded = set()
    with world.trial():
        for name in task.residents:
            allocation = world.instances[name].copy()
            site, target = allocation["site"], allocation.pop("target", None)
            if target and target["host"] in task.hosts:
                world.set(name, allocation)
                yield Abort(name, target.get("claim", ""), target["host"])
            if site["host"] not in task.hosts or is_unexplained(allocation):
                continue
            if disks := local_disks(site):
                yield Loss(name, site["host"], disks)
            if "target" in world.instances[name] or name in task.skipped:
                continue
            if gone := [pool for pool in pools_of(site).values() if pool not in reached()]:
                stranded.add(name)
                why = f"Its data is in {gone[0]}, which no surviving host reaches"
                yield blocked([name], Reason.HOSTS_UNAVAILABLE, why)
        yield from _empty(task, world, stranded)


def _empty(task: Task, world: World, stranded: set[str]) -> Plan:
    staying = stranded | task.skipped
    with world.trial():
        world.set_cordoned(task.hosts, True)
        for ids in _moving_units(set(task.residents) - staying, world):
            if all(world.instances[name]["site"]["host"] in task.hosts for name in ids):
                yield _step(ids, task, world, staying)


def _step(ids: list[str], task: Task, world: World, staying: set[str]) -> Step:
    if is_unexplained(world.instances[ids[0]]):
        why = "Imported usage that no VM explains: import its VMs, or release it once they are gone"
        return blocked(ids, Reason.INVALID_REQUEST, why)
    step = try_move(ids, task, world)
    if step.refusal and task.spec.whole_groups:
        whole = [name for name in bound_together(ids, world) if name not in staying]
        if len(whole) > len(ids) and not (larger := try_move(whole, task, world)).refusal:
            return larger
    return step


def _pools_reached(fleet: Fleet, without: Collection[str]) -> set[str]:
    alive = fleet.fresh.copy()
    alive[[fleet.hosts.rows[host] for host in without]] = False
    lists, list_of_host = fleet.pool_lists()
    rows = np.unique(lists[np.flatnonzero(np.bincount(list_of_host[alive]))])
    return {fleet.pools.names[row] for row in rows.tolist() if row >= 0}


def _moving_units(residents: set[str], world: World) -> list[list[str]]:
    """The residents that are free to move, those of one affinity group together, largest first."""
    left = {name for name in residents if "target" not in world.instances[name]}

    def largest_first(name: str) -> tuple[int, int, str]:
        resources = resources_of(world.instances[name]["site"])
        return -resources.get("memory_mb", 0), -sum(resources.values()), name

    units = []
    for name in sorted(left, key=largest_first):
        if name in left:
            unit = [other for other in bound_together([name], world) if other in left]
            left.difference_update(unit)
            units.append(sorted(unit, key=largest_first))
    return units
