"""Who uses what: by project, or by the values of a host attribute."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conductor.service.cell import Cell
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.contract.sizes import title
from scheduler_worker.engine.state.allocation import ONE, Account
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.matching import domain_name
from scheduler_worker.ledger import NotFoundError, listing
from scheduler_worker.worker.rendering import render_amounts

BY_NAME, FULLEST = "name", "fullest"

_MOST_RESOURCES = 64


class Total(NamedTuple):
    """Amounts are thousandths, and `used` counts the instances too."""

    name: str | None
    hosts: int | None
    used: Mapping[str, int]
    capacity: Mapping[str, int]

    def fullest(self) -> tuple[float, str] | None:
        shares = ((self.used.get(r, 0) / most, r) for r, most in self.capacity.items() if most)
        return max(shares, default=None)


def find_usage(
    cell: Cell, by: str, offset: int, limit: int, *, name: str | None = None, sort: str = BY_NAME
) -> tuple[list[Json], int | None]:
    """A page, and the offset of the next. `name` asks for one project or value."""
    if by == "project":
        accounts = listing.project_accounts(cell.ledger, name)
        totals = [_of_project(project, accounts[project]) for project in sorted(accounts)]
    else:
        with cell.world() as world:
            totals = by_attribute(world.fleet, by)
    chosen = [each for each in ranked(totals, sort) if name in (None, each.name)]
    end = offset + limit
    return list(map(_render, chosen[offset:end])), end if end < len(chosen) else None


def by_attribute(fleet: Fleet, attribute: str) -> list[Total]:
    """In name order. A host whose value is a list counts under each of its items."""
    if not fleet.has_attribute(attribute):
        raise NotFoundError(f"No host has the attribute {attribute}")
    names, places, rows = _memberships(fleet, attribute)

    def total(by_row: np.ndarray) -> list[int]:
        return list(map(int, np.bincount(places, by_row[rows], len(names)).tolist()))

    hosts = total(np.ones(len(fleet.hosts)))
    used: list[dict[str, int]] = [{} for _ in names]
    capacity: list[dict[str, int]] = [{} for _ in names]
    for resource in (INSTANCES, *dict(fleet.hosts.resources.most_common(_MOST_RESOURCES))):
        column = fleet.hosts.column(resource)
        amounts = zip(total(column.capacity - column.free), total(column.capacity), strict=True)
        for place, (in_use, most) in enumerate(amounts):
            if in_use or most:
                used[place][resource] = in_use
            if most:
                capacity[place][resource] = most
    return list(map(Total, names, hosts, used, capacity))


def ranked(totals: list[Total], sort: str) -> list[Total]:
    """The fullest first, or those that use the most of a resource. Equals keep their order."""
    if sort == BY_NAME:
        return totals
    if sort == FULLEST:
        return sorted(totals, key=lambda each: -(each.fullest() or (-1,))[0])
    known = Counter(resource for each in totals for resource in (*each.used, *each.capacity))
    if sort not in known:  # it may be a column's heading: `memory`
        sort = {title(resource): resource for resource in known}.get(sort, sort)
    if totals and sort not in (INSTANCES, *known):
        choices = dict.fromkeys((BY_NAME, FULLEST, INSTANCES, *dict(known.most_common(10))))
        raise InvalidRequestError(f"sort: takes one of {', '.join(choices)}, not {sort}")
    return sorted(totals, key=lambda each: -each.used.get(sort, 0))


def _memberships(fleet: Fleet, attribute: str) -> tuple[list[str | None], list[int], list[int]]:
    """The names, with None last; and for each host under each, that name's place and its row."""
    column = fleet.attribute(attribute)
    by_code = [
        {domain_name(attribute, each) for each in (value if isinstance(value, list) else [value])}
        for value in column.values
    ]
    rows: dict[str | None, list[int]] = {}
    for row, code in enumerate(column.codes.tolist()):
        for name in by_code[code] or [None]:
            rows.setdefault(name, []).append(row)
    names = sorted(rows, key=lambda name: (name is None, name))
    places = [place for place, name in enumerate(names) for _ in rows[name]]
    return names, places, [row for name in names for row in rows[name]]


def _of_project(project: str, account: Account) -> Total:
    return Total(project, None, account.get("used", {}), account.get("limits", {}))


def _render(total: Total) -> Json:
    # A name that starts with a slash is one of the ledger's own counters.
    used = dict.fromkeys(total.capacity, 0) | {r: n for r, n in total.used.items() if r[0] != "/"}
    share, fullest = total.fullest() or (None, None)
    return {
        "name": total.name,
        "hosts": total.hosts,
        "instances": used.pop(INSTANCES, 0) // ONE,
        "used": render_amounts(used),
        "capacity": render_amounts(total.capacity),
        "fullest": fullest,
        "share": share and round(share, 4),
    }
