"""Hosts and pools: on a map, ranked, and one at a time."""

from typing import Literal

import numpy as np

from conductor.api import views
from conductor.console import fullness
from conductor.console.fullness import Fullness
from conductor.console.pages.paging import Start, part
from conductor.console.pages.requests import keeping_room
from conductor.service.cell import Cell
from scheduler_worker.contract.fields import AttributeName, Json, Name, Text
from scheduler_worker.engine.analysis.violations import violations
from scheduler_worker.engine.state.allocation import HOST, POOL
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.ledger import instances, owners

Order = Literal["fullest", "emptiest", "name"]

_DOMAINS = 500
_MOST_SQUARES = 20_000


def map(
    cell: Cell,
    by: AttributeName | None = None,
    resource: Name | None = None,
    order: Order = "fullest",
    start: Start = 0,
) -> Json:
    with cell.world() as world:
        return drawing(world.fleet, by, resource, order, start) | _choices(world.fleet)


def drawing(
    fleet: Fleet,
    by: str | None = None,
    resource: str | None = None,
    order: Order = "fullest",
    start: int = 0,
    most_domains: int = _DOMAINS,
    most_squares: int = _MOST_SQUARES,
) -> Json:
    by = by or fullness.usual_scope(fleet)
    each, domains = Fullness.of(fleet.hosts, resource), fullness.domains(fleet, by)
    summed = each.summed([domain.rows for domain in domains])
    paging = part(start, len(domains), most_domains)
    chosen = _ordered(summed, np.ones(len(domains), bool), order)[paging.span]
    percents, states = each.percents().tolist(), fullness.host_states(fleet).tolist()
    # A large domain may have the squares that small ones leave over.
    spare = most_squares - sum(len(domains[index].rows) for index in chosen)
    most = most_squares if spare >= 0 else most_squares // len(chosen)

    def tile(index: int) -> Json:
        name, rows = domains[index]
        shown = (rows if order == "name" else each.ranked(rows))[:most].tolist()
        return {
            "name": name,
            "size": len(rows),
            "use": fullness.fullest(summed.uses(index)),
            "hosts": [(fleet.hosts.names[row], states[row], percents[row]) for row in shown],
        }

    return {"by": by, "domains": [tile(index) for index in chosen], "paging": paging}


def hosts(
    cell: Cell,
    state: Literal["ready", "cordoned", "stale"] | None = None,
    by: AttributeName | None = None,
    domain: Text | None = None,
    pool: Name | None = None,
    resource: Name | None = None,
    order: Order = "fullest",
    start: Start = 0,
) -> Json:
    """With `by`, those in one of its domains, or else in none."""
    with cell.world() as world:
        fleet = world.fleet
        wanted = _using(fleet, pool) if pool else np.ones(len(fleet.hosts), bool)
        if state:
            wanted &= fullness.host_states(fleet) == state
        if by:
            scope = fleet.scope(by)
            wanted &= scope.codes == scope.code(domain)
        rows = _ordered(Fullness.of(fleet.hosts, resource), wanted, order)
        paging = part(start, len(rows))
        names = [HOST + fleet.hosts.names[row] for row in rows[paging.span]]
        totals = Fullness.of(fleet.hosts).summed([np.array(rows)]).totals() if rows else []
        around = {"scope": fullness.usual_scope(fleet), "totals": totals} | _choices(fleet)
    return {"hosts": read_owners(cell, names), "paging": paging} | around


def host(cell: Cell, name: Name, start: Start = 0) -> Json:
    record, residents = owners.read(cell.ledger, HOST + name), instances.on_host(cell.ledger, name)
    found = views.owner(record, residents)
    paging = part(start, len(residents), 100)
    with cell.world(list(residents)[paging.span]) as world:
        vms = [views.instance(*each) for each in world.instances.items()]
        against = list(violations(world))
    pools = read_owners(cell, [POOL + each for each in found["pools"]])
    around = {"pools": pools, "keeping": keeping_room(cell.ledger, HOST + name)}
    return {"host": found, "vms": vms, "against": against, "paging": paging} | around


def pools(cell: Cell, start: Start = 0) -> Json:
    with cell.world() as world:
        table = world.fleet.pools
        rows = _ordered(Fullness.of(table), np.ones(len(table), bool), "fullest")
        paging = part(start, len(rows))
        names = [POOL + table.names[row] for row in rows[paging.span]]
    return {"pools": read_owners(cell, names), "paging": paging}


def pool(cell: Cell, name: Name) -> Json:
    found = views.owner(owners.read(cell.ledger, POOL + name))
    with cell.world() as world:
        hosts = int(_using(world.fleet, name).sum())
    return {"pool": found, "hosts": hosts, "keeping": keeping_room(cell.ledger, POOL + name)}


def _ordered(amounts: Fullness, wanted: Mask, order: Order) -> list[int]:
    rows = np.flatnonzero(wanted)
    found: list[int] = (rows if order == "name" else amounts.ranked(rows)).tolist()
    if order == "emptiest":
        has_none = amounts.percents() == fullness.ABSENT
        return sorted(found, key=has_none.item, reverse=True)[::-1]
    return found


def _using(fleet: Fleet, pool: str) -> Mask:
    return np.array([pool in fleet.properties[name].pools for name in fleet.hosts.names], bool)


def _choices(fleet: Fleet) -> Json:
    resources = Fullness.of(fleet.hosts).resources
    return {"attributes": fullness.attributes(fleet), "resources": resources}


def read_owners(cell: Cell, keys: list[str]) -> list[Json]:
    return [views.owner(each) for each in owners.read_all(cell.ledger, keys)]
