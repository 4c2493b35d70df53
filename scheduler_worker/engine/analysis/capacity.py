"""How many more of one VM fit, and what runs out first."""

from collections import Counter
from dataclasses import replace

import numpy as np

from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.explain.warnings import warnings_for
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import choose
from scheduler_worker.engine.rules.demand import Demand, demands
from scheduler_worker.engine.rules.filters import fitting
from scheduler_worker.engine.rules.slots import (
    PLENTY,
    affinity_cells,
    host_limits,
    host_slots,
    is_exact,
    most_in_cells,
    shared_limits,
)
from scheduler_worker.engine.state.allocation import ONE, Allocation
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows
from scheduler_worker.engine.state.world import World


def capacity(request: Request, world: World, by: str | None = None) -> Json:
    """Each value of the attribute `by` is counted as if all the VMs were sent there."""
    demand = demands(request, world, {})[0]
    answer: Json = {"fits": 0, "exact": True, "limited_by": "no hosts"}
    answer["warnings"] = warnings_for(demand, world.fleet)
    if not world.fleet.hosts.names:
        return answer | ({"by": []} if by else {})
    count = _Count(demand, world)
    answer |= count.within(np.arange(len(world.fleet.hosts)))
    if by:
        scope = world.fleet.scope(by)
        order = np.argsort(scope.codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(scope.codes[order])) + 1)
        found = [{"value": scope.domain(rows[0]), **count.within(rows)} for rows in parts]
        answer["by"] = sorted(found, key=lambda each: (each["value"] is None, each["value"]))
    return answer


class _Count:
    def __init__(self, demand: Demand, world: World) -> None:
        self._demand, self._world = demand, world
        self._slots = host_slots(demand, world, fitting(demand, world))
        self._shared = shared_limits(demand, world)
        self._cells = affinity_cells(demand, world)
        self._ends = self._first_to_run_out()
        self._budget = Budget()

    def within(self, rows: Rows) -> Json:
        """If the count is not `exact`, it is an upper bound."""
        reachable = self._reachable(rows)
        cells = np.unique(self._cells[reachable], return_inverse=True)[1]
        slots = self._slots[reachable]
        shared = [limit._replace(codes=limit.codes[reachable]) for limit in self._shared]
        bounds: list[tuple[int, str]] = [
            (int(most_in_cells(cells, slots, []).max()), self._commonest_end(reachable)),
            *((int(most_in_cells(cells, slots, [each]).max()), each.rule) for each in shared),
            *self._quota_bounds(),
        ]
        fits, limited_by = min(bounds, key=lambda bound: bound[0])
        if fits >= PLENTY:
            return {"fits": PLENTY, "exact": False, "limited_by": None}
        exact = not fits or (is_exact(shared) and not cells.any())
        if not exact and (placed := self._simulate(rows, fits)) is not None:
            fits, exact = placed, True
        return {"fits": fits, "exact": exact, "limited_by": limited_by}

    def _reachable(self, rows: Rows) -> Rows:
        """A new affinity group stays in the domain that its first member would be given."""
        cells = self._cells[rows]
        if (cells == cells[0]).all() or self._budget.left <= 0:
            return rows
        self._budget.spend(self._demand, self._world)
        first = choose(self._demand, self._world, self._mask(rows))
        return rows if first is None else rows[cells == self._cells[first.row]]

    def _mask(self, rows: Rows) -> Mask:
        mask = np.zeros(len(self._cells), bool)
        mask[rows] = True
        return mask

    def _first_to_run_out(self) -> np.ndarray:
        """For each host, the rule that refuses it once it has taken all that it can."""
        ends = np.array(Verdicts(self._demand, self._world).rules(), object)
        limits: dict[str, Amounts] = host_limits(self._demand, self._world)
        for rule, limit in reversed(limits.items()):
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
                if self._budget.left <= 0:
                    return None
                self._budget.spend(self._demand, world)
                demand = replace(self._demand, instance_id=f"/{count}")
                if (choice := choose(demand, world, within)) is None:
                    return count
                copy = Allocation(project=demand.project, site=choice.site, groups=[*demand.groups])
                if demand.held:
                    copy["expires"] = world.fleet.now
                world.set(demand.instance_id, copy)
        return most
