"""Arrivals and departures, played one after another on a world that is thrown away afterwards.

No time passes: a hold or a move is confirmed at once, and a request that does not fit is refused.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.fields import INSTANCES, USUAL_RESOURCES
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.allocation import Allocation, footprint
from scheduler_worker.engine.state.hardware.counters import plain_amounts
from scheduler_worker.engine.state.world import World

_POINTS = 200


class Departure(NamedTuple):
    instance_ids: Sequence[str]


Step = Request | Departure


class Point(NamedTuple):
    """The fleet after so many steps."""

    step: int
    refused: int
    hosts_in_use: int
    used: dict[str, int]


class Refused(NamedTuple):
    step: int
    request: Request
    reason: Reason
    message: str


@dataclass
class Run:
    capacity: dict[str, int]
    """Of all hosts and pools, for the usual resources and those that any request asks for."""
    placed: int = 0
    released: int = 0
    refusals: list[Refused] = field(default_factory=list)
    hosts: dict[str, str] = field(default_factory=dict)
    """The last host that each instance was given."""
    peak: dict[str, int] = field(default_factory=dict)
    out_of_room: Point | None = None
    """At the first refusal for lack of room."""
    points: list[Point] = field(default_factory=list)
    """The start, the end, and steps evenly spread between them."""
    warnings: Counter[str] = field(default_factory=Counter)
    """With how many times each came up."""


def simulate(
    steps: Sequence[Step], world: World, on_step: Callable[[int], None] = lambda count: None
) -> Run:
    asked = {name for step in steps if isinstance(step, Request) for name in step.resources}
    world.policy = replace(world.policy, with_remedies=False)
    player = _Player(world, [*USUAL_RESOURCES, *sorted(asked.difference(USUAL_RESOURCES))])
    run, interval = player.run, -(-len(steps) // _POINTS)
    run.points.append(player.point(0))
    for number, step in enumerate(steps, 1):
        if isinstance(step, Request):
            player.decide(number, step)
        else:
            player.release(step.instance_ids)
        world.make_final()
        if number % interval == 0 or number == len(steps):
            on_step(number - run.points[-1].step)
            run.points.append(player.point(number))
    return run


class _Player:
    def __init__(self, world: World, resources: list[str]) -> None:
        self._world, self._planner = world, Planner(world)
        self._never_placed: set[str] = set()
        capacity, self._used = Counter[str](), Counter[str]()
        for table in (world.fleet.hosts, world.fleet.pools):
            for resource in table.resources.keys() & resources:
                capacity[resource] += sum(table.column(resource).capacity.tolist())
            for _, resource, amount in table.usage():
                self._used[resource] += amount
        self.run = Run({name: capacity[name] for name in resources if capacity[name]})
        self.run.peak = self.point(0).used

    def point(self, number: int) -> Point:
        vms = self._world.fleet.hosts.column(INSTANCES)
        in_use = int(np.count_nonzero(vms.free < vms.capacity))
        used = {resource: self._used[resource] for resource in self.run.capacity}
        return Point(number, len(self.run.refusals), in_use, used)

    def decide(self, number: int, request: Request) -> None:
        world, run, ids = self._world, self.run, request.instance_ids
        if request.action != "place" and self._never_placed.intersection(ids):
            run.warnings[f"skipped a {request.action} of a VM that had been refused"] += 1
            return
        before = [world.instances.get(name) for name in ids]
        decision = self._planner.plan(request)
        run.warnings.update(decision.warnings)
        if refusal := decision.refusal:
            run.refusals.append(Refused(number, request, refusal.reason, refusal.message))
            if refusal.reason == Reason.NO_CAPACITY and not run.out_of_room:
                run.out_of_room = self.point(number)
            if request.wait_s and refusal.reason.retryable:
                run.warnings["refused a request that a cell would have let wait"] += 1
            if request.action == "place":
                self._never_placed.update(name for name in ids if name not in world.instances)
            elif request.action == "retry" and decision.demands:
                self.release(ids)  # as in a cell, where the boot that failed holds nothing
            return
        run.placed += 1
        self._never_placed.difference_update(ids)
        for name, old, new in zip(ids, before, decision.allocations, strict=True):
            if "target" in new or "expires" in new:
                world.set(name, new := _confirmed(new))
            self._count(old, -1)
            self._count(new, 1)
            run.hosts[name] = new["site"]["host"]
        run.peak = {name: max(most, self._used[name]) for name, most in run.peak.items()}

    def release(self, ids: Iterable[str]) -> None:
        for name in ids:
            if old := self._world.instances.get(name):
                self._count(old, -1)
                self._world.set(name, None)
                self.run.released += 1
            elif name not in self._never_placed:
                self.run.warnings["skipped the release of a VM that is not there"] += 1
        self._planner = Planner(self._world)

    def _count(self, allocation: Allocation | None, sign: int) -> None:
        for owner, amounts in footprint(allocation).items() if allocation else ():
            if self._world.fleet.table_of(owner) is not None:
                for resource, amount in plain_amounts(amounts).items():
                    self._used[resource] += sign * amount


def _confirmed(allocation: Allocation) -> Allocation:
    """As confirm.lua leaves it, in all that a later decision reads."""
    running = allocation.copy()
    running.pop("expires", None)
    running["site"] = site = running.pop("target", running["site"]).copy()
    if rules := site.pop("rules", None):
        running["rules"] = rules
    return running
