"""Changes under which a refused request would fit. Each is verified by running the engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters.groups import rule_name
from scheduler_worker.engine.state.fleet import Fleet

_MOST_TRIALS = 8

Fits = Callable[[Sequence[Demand], Budget], bool]
"""Runs the engine on changed demands, quota included, and takes the result back."""


class Idea(NamedTuple):
    text: str
    change: Json
    demands: Sequence[Demand]
    """As they would be after the change."""


def ideas(demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts) -> list[Idea]:
    """What might help, judged by the verdicts on the instance at which the search got stuck."""
    return [
        *_smaller(demands, stuck, fleet, verdicts),
        *_more_hosts(demands, fleet, verdicts),
        *_fewer_rules(demands, stuck, fleet, verdicts),
    ]


def fewer_instances(demands: Sequence[Demand], count: int) -> Idea:
    # Those left out no longer move, so they hold their affinity groups where they are.
    left_out = {demand.instance_id for demand in demands[count:]}
    companions = demands[0].companions - left_out
    kept = [replace(demand, companions=companions) for demand in demands[:count]]
    return Idea(f"fits with {count} of the instances", {"instances": count}, kept)


def verified(candidates: Sequence[Idea], fleet: Fleet, fits: Fits) -> list[Json]:
    """The ideas that work, of as many as one budget lets us try."""
    remedies, budget = [], Budget()
    for text, change, demands in islice(candidates, _MOST_TRIALS):
        with _revived(change, fleet):
            if budget.left > 0 and fits(demands, budget):
                remedies.append({"text": text, "change": change})
    return remedies


def _smaller(
    demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    for resource, needed in stuck.resources.items():
        most = int((fleet.spare(resource) * verdicts.passing_all_but(resource)).max(initial=0))
        if 0 < most < needed:
            smaller = [replace(d, resources={**d.resources, resource: most}) for d in demands]
            amount = from_milli(most)
            yield Idea(f"fits with {resource} {amount}", {"resources": {resource: amount}}, smaller)


def _more_hosts(demands: Sequence[Demand], fleet: Fleet, verdicts: Verdicts) -> Iterator[Idea]:
    if host := _first(verdicts, "cordoned", fleet):
        yield Idea(f"fits if {host} is uncordoned", {"uncordon": host}, demands)
    if host := _first(verdicts, "stale", fleet):
        yield Idea(f"fits if {host} sends a heartbeat", {"heartbeat": host}, demands)


def _fewer_rules(
    demands: Sequence[Demand], stuck: Demand, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    # Compared by their text, because as records `x = 1` equals `x = true`.
    rules = {str(rule): rule for rule in stuck.constraints}
    decisive = (text for text in rules if _first(verdicts, text, fleet))
    for text in islice(decisive, _MOST_TRIALS):
        freer = _without(text, demands)
        yield Idea(f"fits without `{text}`", {"without_constraint": rules[text].to_json()}, freer)

    # A placed instance's groups cannot change.
    for member in () if stuck.keeps else stuck.groups:
        if _first(verdicts, text := rule_name(member), fleet):
            freer = [replace(d, groups=[g for g in d.groups if g != member]) for d in demands]
            yield Idea(f"fits without `{text}`", {"without_group": member["name"]}, freer)


def _without(rule: str, demands: Sequence[Demand]) -> list[Demand]:
    return [replace(d, constraints=[c for c in d.constraints if str(c) != rule]) for d in demands]


def _first(verdicts: Verdicts, rule: str, fleet: Fleet) -> str | None:
    """The first host that only this rule stops."""
    rows = np.flatnonzero(verdicts.passing_all_but(rule))
    return fleet.hosts.names[rows[0]] if len(rows) else None


@contextmanager
def _revived(change: Json, fleet: Fleet) -> Iterator[None]:
    """The fleet as it would be if a host were uncordoned, or heard from."""
    host = change.get("uncordon") or change.get("heartbeat")
    if host is None:
        yield
        return
    row = fleet.hosts.rows[host]
    column, value = (
        (fleet.hosts.cordoned, 0) if "uncordon" in change else (fleet.hosts.fresh_until, fleet.now)
    )
    before = column[row]
    column[row] = value
    fleet.tick(fleet.now)
    try:
        yield
    finally:
        column[row] = before
        fleet.tick(fleet.now)
