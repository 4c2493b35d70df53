"""The waste of a place is the usable room that it takes from the kinds of VM that the cell runs.

For each kind, the room lost is a share of all the room that the kind has on the hosts in question.
The shares are added up, each as often as the cell has VMs of that kind. So a kind counts for more
the commoner it is, and the less room it has left; and no resource needs a price.
"""

from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.waste.free import after, by_shape, free_on
from scheduler_worker.engine.rules.waste.kinds import Kinds
from scheduler_worker.engine.rules.waste.room import usable_room
from scheduler_worker.engine.rules.waste.sample import sample
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.mix import Kind, read_kind
from scheduler_worker.engine.state.world import World

_FOR_TIES = np.float32(0.001)
_LATEST = "latest weighing"


class Spared(NamedTuple):
    """The kind of VM that gains most by a choice. Room is counted in VMs of that kind."""

    kind: Kind
    vms: int
    room_lost: float
    mean_room_lost: float
    """Over the hosts that were weighed."""


class Verdict(NamedTuple):
    node: int
    """For a VM of one node, the position of the host's best. Otherwise -1."""
    spared: Spared | None


NO_VERDICT = Verdict(-1, None)


def scores(demand: Demand, world: World, hosts: Mask, fullness: Scores) -> Scores:
    """From 0 for the most waste, or for a host that was not weighed, to 1 for none.

    A small part of each score is the host's fullness, which breaks ties.
    """
    mix = world.mix.commonest()
    weighing = _Weighing(demand, world.fleet, mix, hosts, fullness) if mix and hosts.any() else None
    world.fleet.hardware.worked_out[_LATEST] = weighing
    return weighing.scores if weighing else fullness


def verdict(demand: Demand, world: World, row: int) -> Verdict:
    """On one of the hosts that have just been scored for this demand."""
    if demand.strategy != "least-waste":
        return NO_VERDICT
    weighing: _Weighing | None = world.fleet.hardware.worked_out[_LATEST]
    return weighing.verdict(row) if weighing else NO_VERDICT


class _Weighing:
    def __init__(
        self, demand: Demand, fleet: Fleet, mix: dict[str, int], hosts: Mask, fullness: Scores
    ) -> None:
        kinds = fleet.cached(("kinds", *mix), lambda: Kinds([*map(read_kind, mix)], fleet))
        self._mix = mix
        self._sample = rows, counts, alike = sample(hosts, fullness, kinds, fleet)
        self._counts = counts.astype(np.float32)

        found, room_in_all = [], np.ones(len(mix), np.float32)
        for shape in by_shape(rows, fleet):
            free = free_on(shape, kinds, fleet)
            places = after(demand, shape, free, kinds, fleet)
            room = usable_room([free, *places], kinds)
            room_in_all += room[:, 0] @ self._counts[shape.positions]
            found.append((shape.positions, places, room[:, :1] - room[:, 1:]))
        self._weights = np.array([*mix.values()], np.float32) / room_in_all

        self._lost = np.empty((len(mix), len(rows)), np.float32)
        self._nodes = np.full(len(rows), -1)
        for positions, places, lost in found:
            if len(places) == 1:
                self._lost[:, positions] = lost[:, 0]
            else:
                by_node = np.einsum("k,kph->ph", self._weights, lost)
                by_node[np.array([(each.nodes < 0).any(axis=(0, 1)) for each in places])] = np.inf
                self._nodes[positions] = best = by_node.argmin(axis=0)
                self._lost[:, positions] = lost[:, best, np.arange(len(best))]

        # Not a matrix product, whose rounding may differ between equal columns.
        waste = (self._weights[:, None] * self._lost).sum(axis=0)
        self.scores: Scores = fullness * _FOR_TIES
        self.scores[alike] += ((1 - waste / (waste.max() or 1)) * (1 - _FOR_TIES)).repeat(counts)

    def verdict(self, row: int) -> Verdict:
        among_alike = np.flatnonzero(self._sample.alike == row)
        if not len(among_alike):
            return NO_VERDICT
        at = self._sample.counts.cumsum().searchsorted(among_alike[0], "right")
        here, mean = self._lost[:, at], self._lost @ self._counts / self._counts.sum()
        most = int((self._weights * (mean - here)).argmax())
        text, vms = [*self._mix.items()][most]
        lost, mean_lost = round(here.item(most), 2), round(mean.item(most), 2)
        spared = Spared(read_kind(text), vms, lost, mean_lost) if lost < mean_lost else None
        return Verdict(int(self._nodes[at]), spared)
