"""A rebalance: mend what stands broken, then even out the load or empty hosts.

It ends only when a whole pass, begun afresh, finds nothing to move. So a second run finds nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from scheduler_worker.engine.analysis.load import measure
from scheduler_worker.engine.analysis.making_room import make_room
from scheduler_worker.engine.analysis.mover import Mover, anticipate, count
from scheduler_worker.engine.analysis.rebalancing.balance import balance
from scheduler_worker.engine.analysis.rebalancing.consolidation import consolidate
from scheduler_worker.engine.analysis.rebalancing.mending import mend, unmended
from scheduler_worker.engine.analysis.steps import Plan, Step, Survey, Task
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.storage import local_disks
from scheduler_worker.engine.state.world import World

Pass = Callable[[Mover, Mask], Iterator[list[Step]]]
"""It moves VMs among these hosts. The steps of one list are taken all together, or not at all."""

_GOALS: dict[str, Pass] = {"balance": balance, "consolidate": consolidate}


def rebalance(task: Task, world: World) -> Plan:
    return make_room(task, world) if task.spec.goal == "room" else _rebalance(task, world)


def _rebalance(task: Task, world: World) -> Plan:
    with world.trial():
        moving = anticipate(task, world)
        mover = Mover(task, world, moving)
        hosts = mover.mask(task.hosts) & world.fleet.ready
        rows, notes = np.flatnonzero(hosts), []
        before = measure(world.fleet.hosts, rows)
        left, mark = task.spec.max_moves - task.made, world.mark()
        for steps in _passes(mover, moving, hosts):
            if (left := left - count(steps)) < 0:
                world.undo_to(mark)
                notes.append(f"It stops at {task.spec.max_moves:,} moves, with more to do")
                break
            mark = world.mark()
            yield from steps
        else:
            yield from unmended(mover, hosts)
        notes += _left_for_their_data(task, world)
        yield Survey(before, measure(world.fleet.hosts, rows), notes)


def _passes(mover: Mover, moving: set[str], hosts: Mask) -> Iterator[list[Step]]:
    task, movers = mover.task, [mover]
    if task.spec.copy_data:  # but only for what cannot be done without
        thrifty = replace(task, spec=task.spec.model_copy(update={"copy_data": False}))
        movers.insert(0, Mover(thrifty, mover.world, moving))
    has_moved = True
    while has_moved:
        has_moved = False
        for each_pass in (mend, _GOALS[task.spec.goal]):
            for each in movers:
                for steps in each_pass(each, hosts):
                    has_moved = True
                    for other in movers:
                        other.note(name for step in steps for name in step.instance_ids)
                    yield steps


def _left_for_their_data(task: Task, world: World) -> Iterator[str]:
    sites = () if task.spec.copy_data else (world.instances[n]["site"] for n in task.residents)
    if found := sum(bool(local_disks(site)) for site in sites):
        yield f"No data may be copied, so the VMs with a local disk stay: {found:,} of them"
