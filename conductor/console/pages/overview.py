"""The first page: how full the cell is, and what needs an operator."""

from math import inf

import numpy as np

from conductor.console import fullness
from conductor.console.fullness import Fullness, Use
from conductor.console.pages.fleet import drawing, read_owners
from conductor.console.pages.requests import latest_failures, line
from conductor.console.pages.site import with_progress
from conductor.service.cell import Cell
from conductor.service.lookups.groups import find_groups
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.analysis.breaches import overfull
from scheduler_worker.engine.state.allocation import HOST
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.ledger import operations, presence, reservations

_FEW = 4
"""Of each kind of thing; a link leads to the rest."""
_DOMAINS, _SQUARES = 12, 1200
_NEARLY_FULL = 90


def overview(cell: Cell) -> Json:
    with cell.world() as world:
        fleet = world.fleet
        states = fullness.host_states(fleet)
        unready = {state: np.flatnonzero(states == state) for state in ("stale", "cordoned")}
        named = [HOST + fleet.hosts.names[row] for rows in unready.values() for row in rows[:_FEW]]
        of_fleet = {
            "size": len(fleet.hosts),
            "unready": {state: len(rows) for state, rows in unready.items()},
            "totals": _totals(fleet),
            "map": drawing(fleet, most_domains=_DOMAINS, most_squares=_SQUARES),
            "overfull": _overfull_hosts(fleet),
            "pools": _tight_pools(fleet),
            "low": {"host": dict(fleet.hosts.low), "pool": dict(fleet.pools.low)},
            "at_quota": _at_quota(fleet),
        }
    groups, more_groups = find_groups(cell, None, _FEW, broken=True)
    return of_fleet | {
        "few": _FEW,
        "unready_hosts": read_owners(cell, named),
        "groups": groups,
        "more_groups": more_groups,
        "findings": presence.findings(cell.ledger),
        "victims": _victims(cell),
        "operations": with_progress(cell, operations.running(cell.ledger).operations),
        "line": line(cell.ledger, 0, _FEW),
        **latest_failures(cell.ledger, _FEW + 1),
    }


def _totals(fleet: Fleet) -> list[tuple[Use, str]]:
    """The hosts' and the pools' apart, or a full one would hide behind an empty one."""
    own = [
        (use, " on hosts" if use.resource in fleet.pools.resources else "")
        for use in Fullness.of(fleet.hosts).totals()
    ]
    pooled = [(use, " in pools") for use in Fullness.of(fleet.pools).totals()]
    return sorted(pooled + own, key=lambda each: fullness.resource_order(each[0].resource))


def _overfull_hosts(fleet: Fleet) -> list[tuple[str, str]]:
    found = {what: how for what, how in overfull(fleet) if what.startswith("host ")}
    return [(what.removeprefix("host "), how) for what, how in found.items()]


def _tight_pools(fleet: Fleet) -> list[tuple[str, Use | None]]:
    pools = Fullness.of(fleet.pools)
    rows = pools.ranked(np.flatnonzero(pools.percents() >= _NEARLY_FULL))
    return [(fleet.pools.names[row], fullness.fullest(pools.uses(row))) for row in rows]


def _victims(cell: Cell) -> list[tuple[str, list[str]]]:
    """Each request that has preempted VMs, with those that have not been released yet."""
    found = reservations.read_all(cell.ledger).items()
    return [(name, [vm["instance_id"] for vm in r["victims"]]) for name, r in found if r["victims"]]


def _at_quota(fleet: Fleet) -> list[tuple[str, list[str]]]:
    """Each project with the resources of which it may have no more."""
    reached = {
        name: [r for r, used in account.get("used", {}).items() if used >= limits.get(r, inf)]
        for name, account in fleet.quotas.items()
        if (limits := account.get("limits"))
    }
    return sorted((name, resources) for name, resources in reached.items() if resources)
