"""Emptying hosts, the lightest first, into the fullest of those that will stay."""

from collections.abc import Iterator

import numpy as np

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.engine.analysis.clearing import Clearing, for_the_sake_of
from scheduler_worker.engine.analysis.load import BALANCED, Floats, measure
from scheduler_worker.engine.analysis.mover import Mover, Unit
from scheduler_worker.engine.analysis.steps import Step
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet


def consolidate(mover: Mover, hosts: Mask) -> Iterator[list[Step]]:
    """No VM moves unless that empties a host."""
    fleet, world = mover.world.fleet, mover.world
    kept = hosts & measure(fleet.hosts, np.arange(len(hosts))).in_use
    columns = [fleet.hosts.column(resource) for resource in BALANCED]
    worth = np.array([1 / max(float(column.capacity @ kept), 1) for column in columns])
    weights = worth @ [column.capacity - column.free for column in columns]
    for_making_room = Budget(fleet)
    order = sorted(np.flatnonzero(kept).tolist(), key=weights.item)
    needed = _needed(order, fleet)
    for row in order:
        kept[row], mark = False, world.mark()
        clearing = Clearing(mover, for_making_room, kept)
        if steps := _empty(fleet.hosts.names[row], clearing, worth, needed):
            yield steps
        else:
            world.undo_to(mark)
            kept[row] = needed[row] = True


def _needed(order: list[int], fleet: Fleet) -> Mask:
    """The last hosts in this order that it takes to hold the load of all, so they will stay."""
    found, rows = np.zeros(len(fleet.hosts), bool), np.array(order[::-1], np.intp)
    for column in map(fleet.hosts.column, BALANCED):
        capacity = column.capacity[rows].astype(float)
        found[rows] |= capacity.cumsum() - capacity < (capacity - column.free[rows]).sum()
    return found


def _empty(host: str, clearing: Clearing, worth: Floats, needed: Mask) -> list[Step]:
    mover, steps = clearing.mover, []
    units, residents = mover.units_on(host), mover.residents(host)
    known = mover.world.fleet.hosts.used(host, INSTANCES) // ONE
    if sum(map(len, units)) < max(len(residents), known) or not _adds_up(residents, clearing):
        return []

    def weight(unit: Unit) -> float:
        size = mover.size(unit)
        return float(worth @ [size[resource] for resource in BALANCED])

    for unit in sorted(units, key=weight, reverse=True):
        wanted = mover.demands(unit, "pack")
        within = clearing.onto & mover.harmless(wanted, with_room=False)[0]
        # From any other host it might have to move again.
        step = mover.move(wanted, within & needed) or mover.move(wanted, within)
        if not (moved := [step] if step else clearing.move(unit, within)):
            return []
        steps += moved
    return [for_the_sake_of(f"empties {host}", step) for step in steps]


def _adds_up(residents: list[str], clearing: Clearing) -> bool:
    """Whether the other hosts have enough between them."""
    table = clearing.mover.world.fleet.hosts
    for resource, amount in clearing.mover.size(residents).items():
        column = table.column(resource)
        if np.clip(column.free - column.floor, 0, amount) @ clearing.onto < amount:
            return False
    return True
