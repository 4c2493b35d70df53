"""Hosts for all the instances of a request, or for none."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import Choice, choose, discount_source
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.copies import is_counted_exactly
from scheduler_worker.engine.rules.hardware.need import need_of
from scheduler_worker.engine.rules.registry import fitting
from scheduler_worker.engine.rules.slots import (
    affinity_areas,
    host_slots,
    most_in_areas,
    shared_limits,
)
from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.world import World

_LEAST_AREAS_TRIED = 5
"""One hard affinity domain must not keep the others from being tried."""

Claim = Callable[[Demand, Choice], None]
"""Writes a choice into the world."""
Spare = Callable[[], Budget]
"""Gives what is left of the request's budget. Most requests never need it."""


class Found(NamedTuple):
    choices: list[Choice]
    """One for each demand; or, if fewer, as far as the best attempt got."""
    exhausted: bool = False
    """The search stopped at its bound, so there may be an answer that it missed."""


def search(demands: Sequence[Demand], world: World, claim: Claim, budget: Spare) -> Found:
    """Leaves the choices in the world if every demand has one, and nothing otherwise."""
    mark = world.mark()
    choices: list[Choice] = []
    for demand in demands:
        if (choice := choose(demand, world)) is None:
            world.undo_to(mark)
            if not choices:
                return Found([])
            return _Backtracking(demands, world, claim, budget(), choices).run()
        claim(demand, choice)
        choices.append(choice)
    return Found(choices)


class _Backtracking:
    """What follows when giving each instance its best host in turn has failed.

    It tries one area at a time: hosts that the request's new affinity groups could span.
    """

    def __init__(
        self,
        demands: Sequence[Demand],
        world: World,
        claim: Claim,
        budget: Budget,
        furthest: list[Choice],
    ) -> None:
        self._demands, self._world, self._claim, self._budget = demands, world, claim, budget
        self._furthest = furthest
        """The longest run of choices after which no host fitted."""
        self._exhausted = False
        self._share = budget.left // 2 // _LEAST_AREAS_TRIED
        self._kept_for_remedies = budget.left // 2
        first = demands[0]
        self._alike = first.source is None and all(d.key == first.key for d in demands)
        # The order of alike instances cannot matter, except for which pool each finds room in.
        self._symmetric = (
            self._alike and not first.resources.keys() & world.fleet.pools.resources.keys()
        )
        # Nor can the place in a host, if the host takes as many of them wherever each goes.
        self._places_matter = not (self._alike and is_counted_exactly(first, world.fleet))

    def run(self) -> Found:
        first, world = self._demands[0], self._world
        if not self._pay(self._cost_of_counting(), 0):
            return Found(self._furthest, exhausted=True)
        areas = affinity_areas(first, world)
        untried = self._worth_trying(areas)
        while (choice := choose(first, world, untried)) is not None:
            if not self._pay(costs.of_choice(first, world.fleet), self._kept_for_remedies):
                return Found(self._furthest, exhausted=True)
            area = areas == areas[choice.row]
            untried &= ~area
            for_other_areas = self._budget.left - self._share if untried.any() else 0
            if choices := self._extend(area, max(for_other_areas, self._kept_for_remedies)):
                return Found(choices)
        return Found(self._furthest, self._exhausted)

    def _pay(self, cost: int, kept_back: int) -> bool:
        return self._budget.left - cost >= kept_back and self._budget.spend(cost)

    def _cost_of_counting(self) -> int:
        fleet = self._world.fleet
        unlike = () if self._alike else self._demands
        choices = sum(costs.of_choice(demand, fleet) for demand in unlike)
        return choices + costs.of_counting(self._demands[0], fleet)

    def _worth_trying(self, areas: Rows) -> Mask:
        """The hosts of the affinity domains that counting alone does not rule out."""
        first, world = self._demands[0], self._world
        everywhere = np.ones(len(areas), bool)
        if self._alike:
            limits = shared_limits(first, world)
            slots = host_slots(first, world, fitting(first, world))
            most = most_in_areas(areas, slots, limits)
            enough: Mask = most[areas] >= len(self._demands)
            return enough
        # Unlike instances: each needs some host in the domain that they are to share.
        for demand in self._demands[1:]:
            if demand.groups == first.groups and areas.any():
                with world.trial():
                    discount_source(demand, world)
                    everywhere &= np.bincount(areas, fitting(demand, world))[areas] > 0
        return everywhere

    def _extend(self, area: Mask, kept_back: int) -> list[Choice]:
        """Depth first, with the first instance on a host of this area."""
        world, demands = self._world, self._demands
        start = world.mark()
        choices: list[Choice] = []
        marks: list[int] = []
        allowed, skips, rows = [area], [0], [0] * len(demands)
        while len(choices) < len(demands):
            demand = demands[len(choices)]
            cost = costs.of_choice(demand, world.fleet)
            if not self._budget.spend(cost):
                self._exhausted = True
                world.undo_to(start)
                return []
            if choice := choose(demand, world, allowed[-1], skips[-1]):
                marks.append(world.mark())
                self._claim(demand, choice)
                choices.append(choice)
                allowed.append(allowed[-1].copy() if self._symmetric else np.ones_like(area))
                skips.append(0)
                rows[len(choices) - 1] = choice.row
                continue
            if skips[-1]:  # every place in that host has been tried
                allowed[-1][rows[len(choices)]], skips[-1] = False, 0
                continue
            self._furthest = max(self._furthest, choices[:], key=len)
            if not choices or self._budget.left <= kept_back:
                self._exhausted |= bool(choices)
                world.undo_to(start)
                return []
            allowed.pop()
            skips.pop()
            row = choices.pop().row
            if self._places_matter and need_of(demands[len(choices)], world.fleet):
                skips[-1] += 1
            else:
                allowed[-1][row] = False
            world.undo_to(marks.pop())
        return choices
