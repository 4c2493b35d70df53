"""The waste of a place is the usable room that it takes from the kinds of VM that the cell runs.

For each kind, the room lost is a share of all the room that the kind has on the hosts in question.
The shares are added up, each as often as the cell has VMs of that kind. So a kind counts for more
the commoner it is, and the less room it has left; and no resource needs a price.
"""

from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.waste.after import after
from scheduler_worker.engine.rules.waste.index import index_of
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
        self._kinds, self._vms, index = kinds, [*mix.values()], index_of(kinds, fleet)
        self._sample = rows, counts, alike = sample(hosts, index)
        self._counts = counts.astype(np.float32)

        found, room_in_all = [], np.ones(len(mix), np.float32)
        for shape in index.reader.by_shape(rows):
            free = index.reader.free(shape)
            left = after(demand, shape, free, kinds, fleet)
            room = usable_room(free, left, kinds)
            room_in_all += room[:, 0] @ self._counts[shape.positions]
            found.append((shape.positions, left, room[:, :1] - room[:, 1:]))
        self._weights = np.array(self._vms, np.float32) / room_in_all

        waste = np.empty(len(rows), np.float32)
        self._lost = np.empty((len(rows), len(mix)), np.float32)
        self._nodes = np.full(len(rows), -1)
        for positions, left, lost in found:
            # Not a matrix product, whose rounding may differ between equal columns.
            by_place = (self._weights[:, None, None] * lost).sum(axis=0)
            if len(by_place) == 1:
                waste[positions], self._lost[positions] = by_place[0], lost[:, 0].T
            else:
                by_place[(left.free.nodes < 0).any(axis=0)] = by_place.max()
                self._nodes[positions] = best = by_place.argmin(axis=0)
                waste[positions] = by_place.min(axis=0)
                self._lost[positions] = lost.T[np.arange(len(best)), best]

        self.scores: Scores = fullness * _FOR_TIES
        self.scores[alike] += ((1 - waste / (waste.max() or 1)) * (1 - _FOR_TIES)).repeat(counts)

    def verdict(self, row: int) -> Verdict:
        _, counts, alike = self._sample
        among_alike = (alike == row).nonzero()[0]
        if not len(among_alike):
            return NO_VERDICT
        at = counts.cumsum().searchsorted(among_alike.item(0), "right")
        here, mean = self._lost[at], self._counts @ self._lost / len(alike)
        most = int((self._weights * (mean - here)).argmax())
        lost, mean_lost = round(here.item(most), 2), round(mean.item(most), 2)
        spared = Spared(self._kinds.each[most], self._vms[most], lost, mean_lost)
        return Verdict(self._nodes.item(at), spared if lost < mean_lost else None)
