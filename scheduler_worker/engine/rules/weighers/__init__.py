"""The rules that rank hosts, in their default order of precedence."""

from collections.abc import Callable

from scheduler_worker.engine.arrays import Mask, Scores
from scheduler_worker.engine.demand import Demand
from scheduler_worker.engine.weighers.growth import growth
from scheduler_worker.engine.weighers.penalty import boot_record
from scheduler_worker.engine.weighers.preferences import preferences
from scheduler_worker.engine.weighers.scarce import scarce
from scheduler_worker.engine.weighers.soft_groups import soft_groups
from scheduler_worker.engine.weighers.strategy import strategy
from scheduler_worker.engine.world import World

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
