"""Every filter and weigher, in order, and how they are run."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Filter, Stage, Weigher
from scheduler_worker.engine.rules.weighers import plugins
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _load(folder: str, *names: str) -> list[Any]:
    """Each name is a file in the folder, and a rule in that file."""
    return [resolve_name(f"{__package__}.{folder}.{name}") for name in names]


# A refusal counts each host under the first that it fails.
FILTERS: Sequence[Filter] = _load(
    "filters",
    # Stage.RULES
    "excluded.FILTER",
    "projects.FILTER",
    "constraints.FILTER",
    "keep.FILTER",
    "groups.SCOPE_FILTER",
    "site_rules.FILTER",
    # Stage.SIZE
    "resources.SIZE_FILTER",
    "hardware.SIZE_FILTER",
    # Stage.READY
    "readiness.FILTER",
    # Stage.ROOM
    "resources.FILTER",
    "hardware.PARTS_FILTER",
    "hardware.FILTER",
    "min_free.FILTER",
    "builds.FILTER",
    "plugins.FILTER",
    # Stage.GROUP
    "groups.FILTER",
)

# Unless the policy gives weights, each only breaks the ties of those before it.
# A site's own go before the last.
WEIGHERS: Sequence[Weigher] = _load(
    "weighers",
    "boot_record.WEIGHER",
    "soft_groups.WEIGHER",
    "preferences.WEIGHER",
    "locality.WEIGHER",
    "growth.WEIGHER",
    "near_devices.WEIGHER",
    "scarce.WEIGHER",
    "strategy.WEIGHER",
)


_CHOOSING = [each for each in FILTERS if not each.only_explains]


def fitting(demand: Demand, world: World) -> Mask:
    """The hosts that pass every filter."""
    if demand.may_stay_on:
        masks = [check.passes for _, check in all_checks(demand, world)]
    else:
        masks = []
        for each in _CHOOSING:
            if each.needs and not getattr(demand, each.needs):
                continue
            if each.masks:
                masks += each.masks(demand, world)
            elif each.inputs is None:
                for check in each.checks(demand, world):
                    masks.append(check.passes)
            else:
                key = (each.checks, demand.key_of(each.inputs))
                passes = world.fleet.cached(key, partial(_passing, each, demand, world))
                if passes is not None:
                    masks.append(passes)
    return _all(masks) if masks else np.ones(len(world.fleet.hosts), bool)


def all_checks(demand: Demand, world: World) -> Iterator[tuple[Filter, Check]]:
    """Every rule with its own result, in order: the slow way, for explanations."""
    home = world.fleet.hosts.rows[demand.may_stay_on] if demand.may_stay_on else None
    for each in FILTERS:
        if each.needs and not getattr(demand, each.needs):
            continue
        # The other VMs of its request may be taking its group elsewhere.
        binds = each.stage == Stage.GROUP and len(demand.moving_together) > 1
        for check in each.checks(demand, world):
            if home is None or binds or check.passes[home]:
                yield each, check
            else:
                passes = check.passes.copy()
                passes[home] = True
                yield each, check._replace(passes=passes)


def weigh(demand: Demand, world: World, fits: Mask) -> dict[str, Scores]:
    """The scores of each weigher that has something to say."""
    found: dict[str, Scores] = {}
    weighers = WEIGHERS
    if world.policy.weighers:
        weighers = (*WEIGHERS[:-1], *plugins.weighers(world), WEIGHERS[-1])
    for each in weighers:
        if each.needs and not getattr(demand, each.needs):
            continue
        if each is WEIGHERS[-1] and demand.strategy == "least-waste" and not world.policy.weights:
            # It weighs only so many hosts, which had better be those that can still win.
            fits = _leading(fits, found.values())
        if each.inputs is None:
            scores = each.scores(demand, world, fits)
        else:
            key = (each.scores, demand.key_of(each.inputs))
            scores = world.fleet.cached(key, partial(each.scores, demand, world, fits))
        if scores is not None:
            found[each.id] = scores
    return found


def _leading(hosts: Mask, tiers: Iterable[Scores]) -> Mask:
    for scores in tiers:
        hosts = hosts & (scores == (scores * hosts).max())
    return hosts


def _passing(each: Filter, demand: Demand, world: World) -> Mask | None:
    masks = [check.passes for check in each.checks(demand, world)]
    return _all(masks) if masks else None


def _all(masks: Sequence[Mask]) -> Mask:
    passes = masks[0] & masks[-1]
    for mask in masks[1:-1]:
        passes &= mask
    return passes
