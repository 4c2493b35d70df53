"""For one demand, the rule that stops each host."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.explain.outcome import FunnelStep, NearMiss
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters import excluded
from scheduler_worker.engine.rules.registry import all_checks
from scheduler_worker.engine.rules.rule import Check, RuleId, Stage
from scheduler_worker.engine.rules.supply import spare
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.world import World


class _Step(NamedTuple):
    rule: RuleId
    stage: Stage
    check: Check
    stopped: Mask
    """The hosts that this check is the first to refuse."""
    hosts: int


class Verdicts:
    """Read it before the world changes: its details look at the fleet as it then is."""

    def __init__(self, demand: Demand, world: World) -> None:
        self._demand, self._fleet = demand, world.fleet
        self.fits: Mask = np.ones(len(world.fleet.hosts), bool)
        self._steps: list[_Step] = []
        for each, check in all_checks(demand, world):
            stopped = self.fits & ~check.passes
            rule, count = RuleId(each.id, check.subject), int(np.count_nonzero(stopped))
            self._steps.append(_Step(rule, each.stage, check, stopped, count))
            self.fits &= check.passes

    @property
    def furthest(self) -> Stage | None:
        """The last stage at which any host was stopped."""
        return max((step.stage for step in self._steps if step.hosts), default=None)

    def funnel(self) -> list[FunnelStep]:
        return [FunnelStep(s.rule, s.stage, s.check.text, s.hosts) for s in self._steps]

    def texts(self) -> list[str | None]:
        """For each host, the text of the rule that stops it."""
        texts = np.full(len(self.fits), None, object)
        for step in self._steps:
            if step.hosts:
                texts[step.stopped] = step.check.text
        return list(texts)

    def passing_all_but(self, rule: RuleId, whole_filter: str = "") -> Mask:
        """The hosts that would fit without this rule, and without any of that filter's."""
        own = [s for s in self._steps if s.rule == rule or s.rule.filter == whole_filter]
        passes: Mask = self._failures == sum(~step.check.passes for step in own)
        return passes

    def closest(self, count: int) -> list[NearMiss]:
        """The hosts nearest to fitting: those that got furthest, and of them that lack least."""
        lack = self._lack()
        found: list[NearMiss] = []
        for stage in sorted(Stage, reverse=True):
            steps = [step for step in self._steps if step.stage == stage and step.hosts]
            if not steps or len(found) == count:
                continue
            distance = np.where(np.any([step.stopped for step in steps], axis=0), lack, np.inf)
            while len(found) < count and distance[row := int(distance.argmin())] < np.inf:
                distance[row] = np.inf
                rule, _, check, *_ = next(step for step in steps if step.stopped[row])
                detail = check.detail(row) if check.detail else None
                found.append(NearMiss(self._fleet.hosts.names[row], rule, check.text, detail))
        return found

    @cached_property
    def _failures(self) -> NDArray[np.int16]:
        """For each host, how many checks it fails."""
        failures = np.full(len(self.fits), len(self._steps), np.int16)
        for step in self._steps:
            failures -= step.check.passes
        return failures

    def _lack(self) -> NDArray[np.float64]:
        """The missing shares of the resources, summed; each broken rule outweighs them all."""
        resources = self._demand.resources
        lack = np.zeros(len(self.fits))
        for resource, amount in resources.items():
            lack += np.maximum(amount - spare(self._demand, resource, self._fleet), 0) / amount
        for step in self._steps:
            if step.check.lack:
                lack += step.check.lack() / len(self._steps)
            if step.stage == Stage.RULES:
                # A host that the VM is leaving is no near miss, whatever the others break.
                rules = len(self._steps) if step.rule.filter == excluded.FILTER.id else 1
                lack += rules * (len(resources) + 1) * ~step.check.passes
        return lack
