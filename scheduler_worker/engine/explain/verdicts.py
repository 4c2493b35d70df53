"""For one demand, the rule that stops each host."""

from collections import Counter

import numpy as np

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters import all_checks
from scheduler_worker.engine.rules.rule import Stage
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.world import World


class Verdicts:
    """Read it before the world changes: its details look at the fleet as it then is."""

    def __init__(self, demand: Demand, world: World) -> None:
        self._demand, self._fleet = demand, world.fleet
        self.checks = all_checks(demand, world)
        self.stopped: list[Mask] = []
        """For each check, the hosts that it is the first to refuse."""
        self.fits: Mask = np.ones(len(world.fleet.hosts), bool)
        for _, check in self.checks:
            self.stopped.append(self.fits & ~check.passes)
            self.fits &= check.passes
        self._counts = [int(np.count_nonzero(hosts)) for hosts in self.stopped]

    @property
    def furthest(self) -> Stage | None:
        """The last stage at which any host was stopped."""
        stages = (stage for (stage, _), n in zip(self.checks, self._counts, strict=True) if n)
        return max(stages, default=None)

    def rejected(self) -> list[Json]:
        counts: Counter[str] = Counter()
        for (_, check), count in zip(self.checks, self._counts, strict=True):
            counts[check.rule] += count
        return [{"rule": rule, "hosts": count} for rule, count in counts.items() if count]

    def rules(self) -> list[str | None]:
        """For each host, the rule that stops it."""
        rules = np.full(len(self.fits), None, object)
        for (_, check), hosts in zip(self.checks, self.stopped, strict=True):
            rules[hosts] = check.rule
        return list(rules)

    def passing_all_but(self, rule: str) -> Mask:
        passes = np.ones(len(self.fits), bool)
        for _, check in self.checks:
            if check.rule != rule:
                passes &= check.passes
        return passes

    def closest(self, count: int) -> list[Json]:
        """The hosts nearest to fitting: those that got furthest, and of them that lack least."""
        lack = self._lack()
        found: list[Json] = []
        for stage in sorted(Stage, reverse=True):
            stops = [i for i, (at, _) in enumerate(self.checks) if at == stage and self._counts[i]]
            if not stops or len(found) == count:
                continue
            distance = np.where(np.any([self.stopped[i] for i in stops], axis=0), lack, np.inf)
            while len(found) < count and distance[row := int(distance.argmin())] < np.inf:
                distance[row] = np.inf
                check = next(self.checks[i][1] for i in stops if self.stopped[i][row])
                host = self._fleet.hosts.names[row]
                found.append({"host": host, "rule": check.rule, **check.detail(row)})
        return found

    def _lack(self) -> np.ndarray:
        """The missing shares of the resources, summed; each broken rule outweighs them all."""
        resources = self._demand.resources
        lack = np.zeros(len(self.fits))
        for resource, amount in resources.items():
            lack += np.maximum(amount - self._fleet.spare(resource), 0) / amount
        for stage, check in self.checks:
            if stage == Stage.RULES:
                lack += (len(resources) + 1) * ~check.passes
        return lack
