"""How many more of one VM fit, and what runs out first."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.explain.warnings import warnings_for
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import choose
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.copies import is_counted_exactly
from scheduler_worker.engine.rules.registry import fitting
from scheduler_worker.engine.rules.slots import (
    affinity_areas,
    host_limits,
    host_slots,
    is_exact,
    most_in_areas,
    shared_limits,
)
from scheduler_worker.engine.state.allocation import ONE, Allocation
from scheduler_worker.engine.state.arrays import PLENTY, Mask, Rows
from scheduler_worker.engine.state.world import World


class Count(NamedTuple):
    fits: int
    exact: bool
    """If not, `fits` is an upper bound."""
    limited_by: str | None


class Capacity(NamedTuple):
    total: Count
    by_value: dict[str | None, Count]
    """Each is counted as if all the VMs were sent there. None is for the hosts without one."""
    warnings: list[str]


def capacity(request: Request, world: World, by: str | None = None) -> Capacity:
    """For the whole fleet, and for each value of the attribute `by`."""
    demand = demands(request, world)[0]
    if not world.fleet.hosts.names:
        return Capacity(Count(0, True, "no hosts"), {}, [])
    counter = _Counter(demand, world)
    total, by_value = counter.within(np.arange(len(world.fleet.hosts))), {}
    if by:
        scope = world.fleet.scope(by)
        order = np.argsort(scope.codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(scope.codes[order])) + 1)
        for rows in sorted(parts, key=lambda rows: rows[0]):
            by_value[scope.domain(rows[0])] = counter.within(rows)
    return Capacity(total, by_value, warnings_for(demand, world.fleet))


class _Counter:
    def __init__(self, demand: Demand, world: World) -> None:
        self._demand, self._world = demand, world
        self._slots = host_slots(demand, world, fitting(demand, world))
        self._shared = shared_limits(demand, world)
        self._areas = affinity_areas(demand, world)
        self._ends = self._first_to_run_out()
        self._budget = Budget(world.fleet)

    def within(self, rows: Rows) -> Count:
        reachable = self._reachable(rows)
        areas = np.unique(self._areas[reachable], return_inverse=True)[1]
        slots = self._slots[reachable]
        shared = [limit._replace(codes=limit.codes[reachable]) for limit in self._shared]
        bounds: list[tuple[int, str]] = [
            (int(most_in_areas(areas, slots, []).max()), self._commonest_end(reachable)),
            *((int(most_in_areas(areas, slots, [each]).max()), each.text) for each in shared),
            *self._quota_bounds(),
        ]
        fits, limited_by = min(bounds, key=lambda bound: bound[0])
        if fits >= PLENTY:
            return Count(PLENTY, False, None)
        # A site's own filter may change its answer as the hosts fill.
        varies = self._world.policy.filters or not is_counted_exactly(
            self._demand, self._world.fleet
        )
        exact = not fits or (is_exact(shared) and not (areas.any() or varies))
        if not exact and (placed := self._simulate(rows, fits)) is not None:
            fits, exact = placed, True
        return Count(fits, exact, limited_by)

    def _reachable(self, rows: Rows) -> Rows:
        """A new affinity group stays in the domain that its first member would be given."""
        areas = self._areas[rows]
        if (areas == areas[0]).all() or not self._budget.spend_on_choice(self._demand):
            return rows
        first = choose(self._demand, self._world, self._mask(rows))
        return rows if first is None else rows[areas == self._areas[first.row]]

    def _mask(self, rows: Rows) -> Mask:
        mask = np.zeros(len(self._areas), bool)
        mask[rows] = True
        return mask

    def _first_to_run_out(self) -> np.ndarray:
        """For each host, the rule that refuses it once it has taken all that it can."""
        ends = np.array(Verdicts(self._demand, self._world).texts(), object)
        for rule, limit in reversed(list(host_limits(self._demand, self._world))):
            ends[(self._slots > 0) & (limit == self._slots)] = rule
        return ends

    def _commonest_end(self, rows: Rows) -> str:
        """What stops most of the hosts that take any; if none does, most of those nearest to it."""
        taking = rows[self._slots[rows] > 0]
        ends = Counter(self._ends[taking if len(taking) else rows].tolist())
        short = [rule for rule, _ in ends.most_common() if rule in self._demand.resources]
        return str(short[0] if short and not len(taking) else ends.most_common(1)[0][0])

    def _quota_bounds(self) -> list[tuple[int, str]]:
        quota = self._world.fleet.quotas.get(self._demand.project, {})
        needs, used = {**self._demand.resources, INSTANCES: ONE}, quota.get("used", {})
        return [
            (max(0, limit - used.get(resource, 0)) // needs[resource], f"quota {resource}")
            for resource, limit in quota.get("limits", {}).items()
            if resource in needs
        ]

    def _simulate(self, rows: Rows, most: int) -> int | None:
        """Where allowances cross, the count depends on the order: place copies as workers would.

        None if the budget ends first.
        """
        world, within = self._world, self._mask(rows)
        with world.trial():
            for count in range(most):
                if not self._budget.spend_on_choice(self._demand):
                    return None
                demand = replace(self._demand, instance_id=f"/{count}")
                if (choice := choose(demand, world, within)) is None:
                    return count
                copy = Allocation(project=demand.project, site=choice.site, groups=[*demand.groups])
                if demand.held:
                    copy["expires"] = world.fleet.now
                world.set(demand.instance_id, copy)
        return most
