"""Changes under which a refused request would fit. Each is verified by running the engine."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

import numpy as np

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.demand import Demand
from scheduler_worker.engine.filters.groups import rule_name
from scheduler_worker.engine.fleet import Fleet
from scheduler_worker.engine.verdicts import Verdicts
from scheduler_worker.engine.world import World

_MOST_TRIALS = 8

Fits = Callable[[Sequence[Demand]], bool]
"""Runs the engine on changed demands, quota included, and takes the result back."""

Idea = tuple[str, Json, Sequence[Demand]]
"""A remedy's text, its change, and the demands as they would be."""


def ideas(demands: Sequence[Demand], placed: int, world: World, verdicts: Verdicts) -> list[Idea]:
    """What might help, judged where the search got stuck: after `placed` instances."""
    return list(islice(_ideas(demands, placed, world.fleet, verdicts), _MOST_TRIALS))


def verified(candidates: Sequence[Idea], world: World, fits: Fits) -> list[Json]:
    remedies = []
    for text, change, demands in candidates:
        with _revived(change, world.fleet):
            if fits(demands):
                remedies.append({"text": text, "change": change})
    return remedies


def _ideas(
    demands: Sequence[Demand], placed: int, fleet: Fleet, verdicts: Verdicts
) -> Iterator[Idea]:
    stuck = demands[placed]
    for resource, needed in stuck.resources.items():
        most = int((fleet.spare(resource) * verdicts.passing_all_but(resource)).max(initial=0))
        if 0 < most < needed:
            smaller = [replace(d, resources={**d.resources, resource: most}) for d in demands]
            amount = from_milli(most)
            yield f"fits with {resource} {amount}", {"resources": {resource: amount}}, smaller

    if host := _first(verdicts, "cordoned", fleet):
        yield f"fits if {host} is uncordoned", {"uncordon": host}, demands
    if host := _first(verdicts, "stale", fleet):
        yield f"fits if {host} sends a heartbeat", {"heartbeat": host}, demands

    if placed:
        yield f"fits with {placed} of the instances", {"instances": placed}, demands[:placed]

    for rule in stuck.constraints:
        if _first(verdicts, str(rule), fleet):
            freer = [
                replace(d, constraints=[c for c in d.constraints if c != rule]) for d in demands
            ]
            yield f"fits without `{rule}`", {"without_constraint": rule.to_json()}, freer

    # A placed instance's groups cannot change.
    for member in () if stuck.keeps else stuck.groups:
        if _first(verdicts, rule_name(member), fleet):
            freer = [replace(d, groups=[g for g in d.groups if g != member]) for d in demands]
            yield f"fits without `{rule_name(member)}`", {"without_group": member["name"]}, freer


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
