"""What each site rule that binds the VM requires must hold."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.demand import Condition, Demand
from scheduler_worker.engine.rules.filters.constraints import Unmet, unmet
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.rulebook import SiteRule
from scheduler_worker.engine.state.world import World


def allowing(rule: SiteRule, fleet: Fleet) -> Mask:
    """The hosts that meet all that a rule requires."""

    def build() -> Mask:
        passes = np.ones(len(fleet.hosts), bool)
        for each in rule.record.require:
            passes &= meeting(Condition(each), fleet)
        return passes

    return fleet.cached(rule, build)


def first_unmet(rule: SiteRule, fleet: Fleet, row: int) -> Unmet:
    failed = (each for each in rule.record.require if not meeting(Condition(each), fleet)[row])
    return unmet(next(failed), fleet, row)


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    for rule in demand.site_rules:
        if rule.record.require:
            detail = partial(first_unmet, rule, world.fleet)
            yield Check(rule.text, allowing(rule, world.fleet), detail, rule.name)


FILTER = Filter("site rule", Stage.RULES, _checks, inputs=("site_rules",), needs="site_rules")
