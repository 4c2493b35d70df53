"""The VMs that a refused request would have stopped: the least important, and then the fewest."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import Choice, choose
from scheduler_worker.engine.placement.prospects import MOST_NEIGHBOURS, Prospects
from scheduler_worker.engine.placement.stepwise import Obstacles, only, stepwise
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.registry import fitting
from scheduler_worker.engine.rules.slots import host_slots
from scheduler_worker.engine.state.allocation import ONE, Allocation, resources_of
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.reservations import Reservation, hosts_of
from scheduler_worker.engine.state.world import World

_HOSTS_COMPARED = 32
"""For a whole request, and at least two for each instance."""
_NEIGHBOURS = (8, MOST_NEIGHBOURS)
"""The other hosts searched for VMs that hold a pool or a group's place: at first, and at most."""

Vms = dict[str, Allocation]


class TooCostlyError(Exception):
    """The request's budget ran out before the search could vouch for its victims."""


class _Option(NamedTuple):
    harm: tuple[float, ...]
    host: str
    gone: Vms


class Preemption:
    def __init__(
        self,
        request: Request,
        demands: Sequence[Demand],
        attempt: Attempt,
        world: World,
        reservations: Iterable[Reservation],
    ) -> None:
        """`reservations` are all that there are, whether or not they bind the request."""
        self._request, self._demands, self._attempt, self._world = request, demands, attempt, world
        self._asked = dict(zip(request.instance_ids, request.reserve_on, strict=False))
        self._budget = attempt.budget(demands)
        self._kept_back = self._budget.left // 2
        self._named = {v["instance_id"]: v["host"] for r in reservations for v in r["victims"]}
        self._prospects = Prospects(request.priority, self._named.values(), world, self._pay)
        self._by_host: dict[str, Vms] = {}
        # Those that this batch has placed are not yet among a host's residents in the ledger.
        self._just_placed: defaultdict[str, Vms] = defaultdict(dict)
        for name, vm in world.instances.items():
            if "preemptible" in vm and "revision" not in vm:
                self._just_placed[vm["site"]["host"]][name] = vm
        self._may_name = True
        self._gone: Vms = {}

    @property
    def victims(self) -> Vms:
        return {name: vm for name, vm in self._gone.items() if name not in self._named}

    @property
    def leaving(self) -> Vms:
        """Those that it counts on, and that some request has named already."""
        return {name: vm for name, vm in self._gone.items() if name in self._named}

    def run(self, own: Reservation | None) -> bool:
        """Whether the whole request can be made to fit. If so, its claims are left in the world.

        Call it inside a trial. Raises TooCostlyError.
        """
        world, start = self._world, self._world.mark()
        if own:
            self._may_name = not own["victims"]
            hosts = {*hosts_of(own).values(), *(each["host"] for each in own["victims"])}
            self._gone = self._on(sorted(hosts & world.fleet.hosts.rows.keys()))
            self._gone = self.leaving
            self._remove(self._gone)
            if own["places"] and stepwise(self._attempt, self._demands, world, hosts_of(own)):
                return True
        choices = stepwise(self._attempt, self._demands, world, self._asked, self._clear)
        if not choices:
            self._pay(costs.of_choices(self._demands, world.fleet))  # it may have stopped short
            return False
        self._gone = {name: vm for name, vm in self._gone.items() if name not in world.instances}
        world.undo_to(start)
        self._remove(self._gone)
        # What was cleared for a later instance may leave room for an earlier one too.
        self._gone = self.leaving | self._needed(self.victims, self._all_fit)
        found = {choice.instance_id: choice.site["host"] for choice in choices}
        return self._place() or bool(stepwise(self._attempt, self._demands, world, found))

    def _clear(self, demand: Demand, within: Mask) -> Choice | None:
        world, options = self._world, []
        self._pay(costs.of_obstacles(demand, world.fleet))
        obstacles = Obstacles(demand, world)
        for row in self._prospects.rows(demand, obstacles, within):
            if option := self._option(demand, obstacles, row):
                options.append(option)
            self._prospects.correct(demand, row, *(option.harm[:2] if option else ()))
            enough = len(options) >= max(2, _HOSTS_COMPARED // len(self._demands))
            if options and (enough or self._budget.left < self._kept_back):
                break
        if not options:
            return None
        best = min(options, key=lambda option: option.harm)
        self._remove(best.gone)
        self._gone |= best.gone
        return choose(demand, world, only(best.host, world))

    def _option(self, demand: Demand, obstacles: Obstacles, row: int) -> _Option | None:
        """The least harm by which one instance would fit on one host."""
        world, host = self._world, self._world.fleet.hosts.names[row]
        fits = partial(self._fits, demand, only(host, world))
        neighbours, is_in_the_way = self._prospects.neighbours(demand, obstacles, row)
        for count in _NEIGHBOURS:
            elsewhere = self._on(neighbours[:count])
            vms = self._on([host]) | {n: vm for n, vm in elsewhere.items() if is_in_the_way(vm)}
            leaving = {name: vm for name, vm in vms.items() if name in self._named}
            candidates = {name: vm for name, vm in vms.items() if name not in leaving}
            with world.trial():
                self._remove(leaving)
                if (victims := self._least(candidates, fits)) is not None:
                    return _Option(self._harm(victims), host, leaving | victims)
            if len(neighbours) <= count:
                break
        return None

    def _least(self, candidates: Vms, fits: Callable[[], bool]) -> Vms | None:
        with self._world.trial():
            self._remove(candidates)
            if not fits():
                return None
            victims = self._needed(candidates, fits)
        # Sparing one at a time can end with two where one would do, or with a larger one.
        harm = self._harm(victims)
        for one in sorted(({name: vm} for name, vm in candidates.items()), key=self._harm):
            if self._harm(one) >= harm:
                break
            with self._world.trial():
                self._remove(one)
                if fits():
                    return one
        return victims

    def _needed(self, removed: Vms, fits: Callable[[], bool]) -> Vms:
        """Put back each that the request can do without, the most important and smallest first."""

        def importance(name: str) -> tuple[float, float, float, str]:
            vm = removed[name]
            return -vm.get("priority", 0), self._size(vm), vm.get("since", 0), name

        world, needed = self._world, {}
        for name in sorted(removed, key=importance):
            mark = world.mark()
            world.set(name, removed[name])
            if not fits():
                world.undo_to(mark)
                needed[name] = removed[name]
        return needed

    def _harm(self, victims: Vms) -> tuple[float, ...]:
        """Least is best. Of otherwise equal VMs, the newest has least work to lose."""
        priorities = [vm.get("priority", 0) for vm in victims.values()]
        size = sum(map(self._size, victims.values()))
        oldest = min((vm.get("since", 0) for vm in victims.values()), default=0)
        top = max(priorities, default=-float("inf"))
        return top, len(victims), sum(priorities), round(size, 6), -oldest

    def _size(self, vm: Allocation) -> float:
        has = resources_of(vm["site"])
        return sum(has.get(name, 0) / each for name, each in self._demands[0].resources.items())

    def _fits(self, demand: Demand, within: Mask) -> bool:
        self._pay(costs.of_choice(demand, self._world.fleet))
        return choose(demand, self._world, within) is not None

    def _all_fit(self) -> bool:
        world, demands, first = self._world, self._demands, self._demands[0]
        if first.action == "place" and len(demands) > 1:
            self._pay(costs.of_choice(first, world.fleet) + len(world.fleet.hosts) // 50)
            if host_slots(first, world, fitting(first, world)).sum() < len(demands):
                return False
        with world.trial():
            return self._place()

    def _place(self) -> bool:
        self._pay(costs.of_choices(self._demands, self._world.fleet))
        if self._asked:
            return bool(stepwise(self._attempt, self._demands, self._world, self._asked))
        return len(self._attempt.run(self._demands).choices) == len(self._demands)

    def _on(self, hosts: Sequence[str]) -> Vms:
        """The VMs on these hosts that are leaving or may be named, and are still in the world."""
        world = self._world
        for host in hosts:
            if host not in self._by_host:
                self._pay(costs.of_reading_vms(world.fleet.hosts.used(host, INSTANCES) // ONE))
                vms = {name: world.instances[name] for name in sorted(world.residents([host]))}
                vms |= self._just_placed[host]
                self._pay(costs.of_parsing(sum(len(vm.get("rules", "")) for vm in vms.values())))
                self._by_host[host] = {n: vm for n, vm in vms.items() if self._could_go(n, vm)}
        found = ((name, vm) for host in hosts for name, vm in self._by_host[host].items())
        return {name: vm for name, vm in found if name in world.instances}

    def _could_go(self, name: str, vm: Allocation) -> bool:
        if name in self._request.instance_ids:
            return False
        is_lower = vm.get("preemptible", False) and vm.get("priority", 0) < self._request.priority
        return name in self._named or (self._may_name and is_lower and "target" not in vm)

    def _remove(self, vms: Mapping[str, Allocation]) -> None:
        self._pay(costs.of_setting_aside(sum(1 + len(vm.get("groups", ())) for vm in vms.values())))
        for name in vms:
            self._world.set(name, None)

    def _pay(self, cost: int) -> None:
        if not self._budget.spend(cost):
            raise TooCostlyError
