"""Moves that nobody has to make: which VMs are free for one, and where each could go.

Every move goes through the engine's ordinary choice of a host, with both of its ends charged.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.engine.analysis.steps import (
    Step,
    Task,
    aborted_hosts,
    arrive,
    bound_together,
    request_to_move,
    why_there,
)
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import choose, discount_source
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.plugins import PluginError
from scheduler_worker.engine.rules.registry import fitting, weigh
from scheduler_worker.engine.rules.weighers import boot_record, preferences, scarce, soft_groups
from scheduler_worker.engine.state.allocation import HOST, is_unexplained, pools_of
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.hardware.counters import MEMORY, PAGED
from scheduler_worker.engine.state.storage import local_disks
from scheduler_worker.engine.state.world import World

_WISHES = [each.WEIGHER.id for each in (boot_record, soft_groups, preferences, scarce)]

Unit = list[str]
"""VMs that move in one step."""


class Mover:
    def __init__(self, task: Task, world: World, moving: Collection[str] = ()) -> None:
        """`moving` are the VMs that the world shows as arrived, though they are not yet."""
        self.task, self.world, self._moving = task, world, moving
        self.has_left_data = False
        """Whether it has seen a VM that could have done more, if data might be copied."""
        self._given, self._known = set(task.hosts), set(task.hosts)
        """With no hosts given, any host's VMs may move, and are read when they are needed."""
        self._ever_on: defaultdict[str, set[str]] = defaultdict(set)
        """It only grows, so that it stays true when moves are undone."""
        self.note(task.residents)

    def why_not(self, name: str) -> str | None:
        """Why a VM must stay where it is, if it must."""
        allocation = self.world.instances.get(name)
        if allocation is None or not self._takes_part(allocation["site"]["host"]):
            return "is on a host that takes no part"
        if name in self._moving or "target" in allocation:
            return "is moving"
        if name in self.task.skipped:
            return "is skipped"
        if "preempted_by" in allocation:
            return "is preempted"
        if "expires" in allocation:
            return "is not confirmed yet"
        if is_unexplained(allocation):
            return "is usage and not a VM"
        if len(self.task.aborted.get(name, ())) >= self.world.policy.max_attempts:
            return "had its moves aborted on too many hosts"
        site = allocation["site"]
        if self.task.spec.copy_data:
            return None
        self.has_left_data = self.has_left_data or bool(local_disks(site) or pools_of(site))
        if local_disks(site):
            return "has a local disk, and no data may be copied"
        return None

    def load(self, hosts: Iterable[str]) -> None:
        """Bring these hosts' VMs into the world."""
        if unknown := [host for host in hosts if host not in self._known]:
            self._known.update(unknown)
            self.note(self.world.residents(unknown))

    def residents(self, host: str) -> list[str]:
        held = self.world.instances
        return sorted(name for name in self._ever_on[host] if held[name]["site"]["host"] == host)

    def units_on(self, host: str) -> list[Unit]:
        """Those that are free to move. VMs that must share a host are one unit."""
        units, left = [], dict.fromkeys(self.residents(host))
        while left:
            unit = bound_together([next(iter(left))], self.world, "host")
            if all(name in left and not self.why_not(name) for name in unit):
                units.append(unit)
            for name in unit:
                left.pop(name, None)
        return units

    def size(self, unit: Unit) -> Counter[str]:
        """What it takes of its hosts."""
        size: Counter[str] = Counter()
        for name in unit:
            site = self.world.instances[name]["site"]
            size.update(site["charges"].get(HOST + site["host"]))
        if PAGED in size:  # it is charged apart, and is part of the host's memory
            size[MEMORY] += size[PAGED]
        return size

    def cost(self, unit: Unit) -> tuple[int, ...]:
        """Orders units from the cheapest: a migration's time follows its disk, then its memory."""
        sites = [self.world.instances[name]["site"] for name in unit]
        disks = sum(sum(local_disks(site).values()) for site in sites)
        size = self.size(unit)
        return disks, len(unit), size[MEMORY], size.total()

    def demands(
        self, unit: Unit, strategy: Strategy | None = None, budget: Budget | None = None
    ) -> list[Demand]:
        """None if they cannot be asked for, or the budget cannot pay for trying them."""
        world = self.world
        request = request_to_move(unit, self.task, world, strategy=strategy)
        try:
            wanted = demands(request, world, aborted_hosts(unit, self.task))
        except InvalidRequestError:
            return []
        is_paid = budget is None or budget.spend(costs.of_moving(wanted, world.fleet))
        return wanted if is_paid else []

    def harmless(self, wanted: Sequence[Demand], *, with_room: bool) -> tuple[Mask, list[Scores]]:
        """The hosts that suit these VMs no worse than their own, and the scores that say so."""
        world, wishes = self.world, []
        hosts = np.full(len(world.fleet.hosts), bool(wanted))
        try:
            for demand in wanted:
                if with_room:
                    with world.trial():
                        discount_source(demand, world)
                        hosts &= fitting(demand, world)
                if hosts.any():
                    # The strategy's score is not read, and `least-waste` is slow to give it.
                    scores = weigh(replace(demand, strategy="pack"), world, hosts)
                    home = world.fleet.hosts.rows[self.host_of(demand.instance_id)]
                    for each in (scores[name] for name in _WISHES if name in scores):
                        hosts &= each >= each[home]
                        wishes.append(each)
        except PluginError:
            hosts[:] = False
        return hosts, wishes

    def move(self, wanted: Sequence[Demand], within: Mask) -> Step | None:
        """Leave these VMs as arrived on the best of these hosts; or else change nothing."""
        world, mark, choices = self.world, self.world.mark(), []
        for demand in wanted:
            try:
                choice = choose(demand, world, within)
            except PluginError:
                choice = None
            if choice is None:
                world.undo_to(mark)
                return None
            name = demand.instance_id
            world.set(name, {**world.instances[name], "target": choice.site})
            choices.append(choice)
        if not choices:
            return None
        unit = [demand.instance_id for demand in wanted]
        moves = [arrive(name, world) for name in unit]
        self.note(unit)
        return Step(unit, moves, None, why_there(choices[0]))

    def host_of(self, name: str) -> str:
        return self.world.instances[name]["site"]["host"]

    def mask(self, hosts: Iterable[str]) -> Mask:
        table = self.world.fleet.hosts
        found = np.zeros(len(table), bool)
        found[[table.rows[host] for host in hosts]] = True
        return found

    def _takes_part(self, host: str) -> bool:
        fleet = self.world.fleet
        row = fleet.hosts.rows.get(host)
        if row is None or (self._given and host not in self._given):
            return False
        return bool(fleet.uncordoned[row] and fleet.fresh[row])

    def note(self, names: Iterable[str]) -> None:
        for name in names:
            self._ever_on[self.host_of(name)].add(name)


def anticipate(task: Task, world: World) -> set[str]:
    """Count the moves under way as done, or their work would be done twice. Returns their VMs."""
    moving = {name for name in task.residents if "target" in world.instances[name]}
    for name in moving:
        arrive(name, world)
    return moving


def count(steps: Iterable[Step]) -> int:
    return sum(len(step.moves) for step in steps)


def because(reason: str, step: Step) -> Step:
    return step._replace(why=f"{reason}; {step.why}")
