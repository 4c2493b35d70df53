"""Evening out the load: each move is the one found to lower the hosts' deviations most.

The score is the standard deviation of the used share of vCPUs, plus that of memory. A move's gain
is estimated for every VM at once, and worked out for every host for the few most promising.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.analysis.load import BALANCED, Floats, Load, deviation, measure
from scheduler_worker.engine.analysis.mover import Mover, Unit
from scheduler_worker.engine.analysis.steps import Step
from scheduler_worker.engine.placement.demands import read_rules
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import pools_of
from scheduler_worker.engine.state.arrays import Mask

_KINDS_COMPARED = 12
_HOSTS_TRIED = 3
_MOST_IN_VAIN = 2000
"""A pass ends once this many VMs in a row have had no move worth making."""
_NEARLY = 0.98
"""Of the moves that gain nearly the most, the cheapest is made."""
_ROUNDING = 1e-9


class _Offer(NamedTuple):
    gain: float
    unit: int
    wanted: list[Demand]
    hosts: list[int]
    """The best few destinations, as columns of the load."""


def balance(mover: Mover, hosts: Mask) -> Iterator[list[Step]]:
    search = _Search(mover, hosts)
    while step := search.next_step():
        yield [step]


class _Search:
    """Units and hosts are known by their places in its arrays."""

    def __init__(self, mover: Mover, hosts: Mask) -> None:
        self._mover, self._table = mover, mover.world.fleet.hosts
        self._rows = np.flatnonzero(hosts)
        self._threshold = mover.task.spec.threshold / 100
        self._units: list[Unit] = []
        homes, sizes, kinds = [], [], []
        numbers: dict[Hashable, int] = {}
        for column, row in enumerate(self._rows.tolist()):
            for unit in mover.units_on(self._table.names[row]):
                size = mover.size(unit)
                self._units.append(unit)
                homes.append(column)
                sizes.append(tuple(size[resource] for resource in BALANCED))
                kinds.append(numbers.setdefault((sizes[-1], self._kind(unit[0])), len(numbers)))
        self._homes, self._kinds = np.array(homes, np.intp), np.array(kinds, np.intp)
        self._sizes = np.array(sizes, float).reshape(-1, len(BALANCED)).T.copy()
        self._open = np.ones(len(homes), bool)
        """False for those that had no move worth making. The next pass tries them again."""
        self._overrated = np.zeros(len(numbers))
        """For each kind, by how much its last estimate was too high."""

    def next_step(self) -> Step | None:
        if not self._units:
            return None
        load, in_vain = measure(self._table, self._rows), 0
        estimates = self._estimates(load)
        while in_vain < _MOST_IN_VAIN and (units := list(self._promising(estimates))):
            offers = [self._offer(unit, load, estimates.item(unit)) for unit in units]
            made = [offer for offer in offers if offer]
            enough = _NEARLY * max((offer.gain for offer in made), default=0)
            for offer in sorted(made, key=lambda each: self._order(each, enough)):
                if step := self._take(offer, load):
                    return step
                self._open[offer.unit] = False
            in_vain += len(units)
        return None

    def _kind(self, name: str) -> Hashable:
        """Equal for VMs that can mostly go to the same hosts. It only steers the search."""
        world = self._mover.world
        allocation = world.instances[name]
        site, stored = allocation["site"], read_rules(allocation, world.fleet)
        of_the_site = (each for rule in world.policy.rulebook.rules for each in rule.record.keep)
        kept = (*self._mover.task.spec.keep, *stored.keep, *of_the_site)
        values = [repr(world.fleet.value(site["host"], attribute)) for attribute in kept]
        return stored.constraints, *values, *pools_of(site).values()

    def _estimates(self, load: Load) -> Floats:
        """Each unit's gain if it could go to the emptiest host; minus infinity if that is none."""
        gains, gaps = np.zeros(len(self._units)), np.zeros(len(self._units))
        lines = zip(
            load.shares, load.per_unit, self._sizes, load.means, load.deviations, strict=True
        )
        for shares, per_unit, sizes, mean, spread in lines:
            emptiest = np.where(per_unit > 0, shares, np.inf).argmin()
            here, there = shares[self._homes], shares[emptiest]
            leaves, takes = sizes * per_unit[self._homes], sizes * per_unit[emptiest]
            squares = leaves * (2 * (here - mean) - leaves) - takes * (2 * (there - mean) + takes)
            gains += squares / (2 * len(shares) * max(spread, _ROUNDING))
            gaps += leaves * (here - there - self._threshold)
        return np.where(gaps > 0, gains, -np.inf)

    def _promising(self, estimates: Floats) -> Iterator[int]:
        """The best unit of each of the best few kinds."""
        hopes = np.where(self._open, estimates - self._overrated[self._kinds], -np.inf)
        for _ in range(_KINDS_COMPARED):
            if hopes[unit := int(hopes.argmax())] == -np.inf:
                return
            hopes[self._kinds == self._kinds[unit]] = -np.inf
            yield unit

    def _offer(self, unit: int, load: Load, estimate: float) -> _Offer | None:
        gains, worth = self._gains(unit, load)
        if worth.any():
            wanted = self._mover.demands(self._units[unit])
            hosts, wishes = self._mover.harmless(wanted, with_room=True)
            worth &= hosts[self._rows]
        if not worth.any():
            self._overrated[self._kinds[unit]] = estimate
            self._open[unit] = False
            return None
        for scores in (each[self._rows] for each in wishes):
            worth &= scores == scores[worth].max()
        gains[~worth] = -np.inf
        gain, best = float(gains.max()), list[int]()
        while len(best) < _HOSTS_TRIED and gains[column := int(gains.argmax())] > 0:
            best.append(column)
            gains[column] = -np.inf
        self._overrated[self._kinds[unit]] = estimate - gain
        return _Offer(gain, unit, wanted, best)

    def _gains(self, unit: int, load: Load) -> tuple[Floats, Mask]:
        """For each host, how far the score would fall; and whether that is worth a move."""
        home, shares = self._homes[unit], load.shares
        takes = self._sizes[:, unit, None] * load.per_unit
        here, leaves = shares[:, home, None], takes[:, home, None]
        total = shares.sum(axis=1, keepdims=True) - leaves + takes
        squares = (shares**2).sum(axis=1, keepdims=True) - leaves * (2 * here - leaves)
        after = deviation(total, squares + takes * (2 * shares + takes), load.counts[:, None])
        gains = load.deviations.sum() - after.sum(axis=0)
        gaps = (leaves * (here - shares - takes - self._threshold)).sum(axis=0)
        return gains, (gains > _ROUNDING) & (gaps > -_ROUNDING)

    def _order(self, offer: _Offer, enough: float) -> tuple[float, tuple[int, ...], float]:
        return -min(offer.gain, enough), self._mover.cost(self._units[offer.unit]), -offer.gain

    def _take(self, offer: _Offer, load: Load) -> Step | None:
        """The engine has the last word: a host's totals may have room that its nodes lack."""
        for column in offer.hosts:
            host = self._table.names[self._rows[column]]
            if step := self._mover.move(offer.wanted, self._mover.mask([host])):
                why = self._why(offer.unit, column, load)
                self._homes[offer.unit] = column
                return step._replace(why=why)
        return None

    def _why(self, unit: int, there: int, load: Load) -> str:
        """In the resource for which the move does most."""
        here, shares = self._homes[unit], load.shares
        takes = self._sizes[:, unit, None] * load.per_unit
        line = int((takes[:, here] * (shares[:, here] - shares[:, there])).argmax())
        changes = [
            f"{load.names[load.rows[host]]} from {share:.0%} to {share + change:.0%}"
            for host, sign in ((here, -1), (there, 1))
            for share, change in [(shares[line, host], sign * takes[line, host])]
        ]
        return f"evens out {BALANCED[line]}: {', '.join(changes)}"
