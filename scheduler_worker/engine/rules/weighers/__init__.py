"""The rules that rank hosts, in their default order of precedence."""

from collections.abc import Callable

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.weighers.growth import growth
from scheduler_worker.engine.rules.weighers.penalty import boot_record
from scheduler_worker.engine.rules.weighers.preferences import preferences
from scheduler_worker.engine.rules.weighers.scarce import scarce
from scheduler_worker.engine.rules.weighers.soft_groups import soft_groups
from scheduler_worker.engine.rules.weighers.strategy import strategy
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World

Weigher = Callable[[Demand, World, Mask], Scores | None]
"""Scores every host from 0 to 1, given those that fit; None if it has nothing to say."""

WEIGHERS: dict[str, Weigher] = {
    "boot_record": boot_record,
    "soft_groups": soft_groups,
    "preferences": preferences,
    "growth": growth,
    "scarce": scarce,
    "strategy": strategy,
}


def weigh(demand: Demand, world: World, fits: Mask) -> dict[str, Scores]:
    return {
        name: scores
        for name, weigher in WEIGHERS.items()
        if (scores := weigher(demand, world, fits)) is not None
    }
