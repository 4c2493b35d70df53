"""Changes under which a refused request might fit. The planner tries each before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.fields import from_milli
from scheduler_worker.contract.sizes import spell_exactly, title
from scheduler_worker.engine.explain.hardware_remedies import laid_out, most_of, other_layouts
from scheduler_worker.engine.explain.outcome import Change, Remedy
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters import (
    constraints,
    groups,
    hardware,
    readiness,
    resources,
)
from scheduler_worker.engine.rules.groups import rule_text
from scheduler_worker.engine.rules.hardware.need import emulator_cost
from scheduler_worker.engine.rules.quota import Excess
from scheduler_worker.engine.rules.rule import RuleId
from scheduler_worker.engine.rules.supply import spare
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World


class Idea(NamedTuple):
    remedy: Remedy
    demands: Sequence[Demand]
    """As they would be after the change."""
    change_world: Callable[[World], None] = lambda world: None


def ideas(
    demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    """What might help, judged by the verdicts on the instance at which the search got stuck."""
    yield from _smaller(demands, stuck, fleet, verdicts)
    yield from _other_layouts(demands, stuck, fleet, verdicts)
    yield from _more_hosts(demands, fleet, verdicts)
    yield from _fewer_rules(demands, stuck, fleet, verdicts)


def fewer_instances(demands: Sequence[Demand], count: int) -> Idea:
    # Those left out no longer move, so they hold their affinity groups where they are.
    moving = dict.fromkeys(demand.instance_id for demand in demands[:count] if demand.source)
    kept = [replace(demand, moving_together=moving) for demand in demands[:count]]
    return Idea(Remedy(f"fits with {count} of the instances", Change.INSTANCES, count), kept)


def raised_quota(excesses: Sequence[Excess]) -> Remedy:
    limits: dict[str, float] = {e.resource: from_milli(e.used + e.needed) for e in excesses}
    figures = " and ".join(f"{title(r)} {spell_exactly(r, limit)}" for r, limit in limits.items())
    return Remedy(f"fits with a quota of {figures}", Change.QUOTA, limits)


def _smaller(
    demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    for resource, needed in stuck.resources.items():
        rule = RuleId(resources.FILTER.id, resource)
        room = most_of(resource, spare(stuck, resource, fleet), stuck, fleet)
        most = int((room * verdicts.passing_all_but(rule, hardware.FILTER.id)).max(initial=0))
        extra = emulator_cost(stuck.hardware) if resource == "pcpu" else 0
        if 0 < most < needed - extra:
            smaller = [
                replace(d, resources={**d.resources, resource: most + extra}) for d in demands
            ]
            amount = from_milli(most)
            text = f"fits with {title(resource)} {spell_exactly(resource, amount)}"
            yield Idea(Remedy(text, Change.RESOURCES, {resource: amount}), smaller)


def _other_layouts(
    demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    if verdicts.passing_all_but(RuleId(resources.FILTER.id, "pcpu"), hardware.FILTER.id).any():
        for remedy, layout in other_layouts(stuck, fleet):
            alike = (d.hardware == stuck.hardware for d in demands)
            changed = [
                laid_out(d, layout) if same else d for d, same in zip(demands, alike, strict=True)
            ]
            yield Idea(remedy, changed)


def _more_hosts(demands: Sequence[Demand], fleet: Fleet, verdicts: Verdicts) -> Iterator[Idea]:
    if host := _first(verdicts, readiness.CORDONED, fleet):
        remedy = Remedy(f"fits if {host} is uncordoned", Change.UNCORDON, host)
        yield Idea(remedy, demands, partial(World.set_cordoned, hosts=[host], cordoned=False))
    if host := _first(verdicts, readiness.STALE, fleet):
        remedy = Remedy(f"fits if {host} sends a heartbeat", Change.HEARTBEAT, host)
        yield Idea(remedy, demands, partial(World.hear_from, host=host))


def _fewer_rules(
    demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    for rule in dict.fromkeys(stuck.constraints):
        if _first(verdicts, RuleId(constraints.FILTER.id, rule.id), fleet):
            freer = [
                replace(d, constraints=tuple(each for each in d.constraints if each != rule))
                for d in demands
            ]
            text = f"fits without `{rule.text}`"
            yield Idea(Remedy(text, Change.WITHOUT_CONSTRAINT, rule.constraint), freer)

    # A placed instance's groups cannot change.
    for member in () if stuck.source else stuck.groups:
        if _first(verdicts, RuleId(groups.FILTER.id, member["name"]), fleet):
            freer = [replace(d, groups=[g for g in d.groups if g != member]) for d in demands]
            text = f"fits without `{rule_text(member)}`"
            yield Idea(Remedy(text, Change.WITHOUT_GROUP, member["name"]), freer)


def _first(verdicts: Verdicts, rule: RuleId, fleet: Fleet) -> str | None:
    """The first host that only this rule stops."""
    rows = np.flatnonzero(verdicts.passing_all_but(rule))
    return fleet.hosts.names[rows[0]] if len(rows) else None
