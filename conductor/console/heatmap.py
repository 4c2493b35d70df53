"""The whole fleet in a few bytes a host."""

import re

import numpy as np

from scheduler_worker.contract.fields import USUAL_RESOURCES, Json
from scheduler_worker.engine.state.arrays import Amounts
from scheduler_worker.engine.state.columns import Column
from scheduler_worker.engine.state.fleet import Fleet

_USUAL_SCOPES = ("rack", "zone", "cluster")
_MOST_ATTRIBUTES = 200
_MOST_RESOURCES = 64
_ABSENT = -1
_OVERFULL = 101


def heatmap(fleet: Fleet, by: str | None, resource: str | None) -> Json:
    """The hosts by domain of `by`, with their use of `resource`, or of their fullest one.

    In a group, `states` has a letter for each host: ready, cordoned or stale. `use` is a whole
    percentage, 101 for overfull, or -1 where the host has no such resource of its own.
    """
    hosts, attributes = fleet.hosts, _attributes(fleet)
    by = by or next((name for name in _USUAL_SCOPES if name in attributes), "host")
    stocked = {name: hosts.column(name) for name, _ in hosts.resources.most_common(_MOST_RESOURCES)}
    shown = [hosts.column(resource)] if resource else stocked.values()
    use = np.max([np.full(len(hosts), _ABSENT), *map(_percent_used, shown)], axis=0)
    states = np.where(fleet.ready, "r", np.where(hosts.cordoned, "c", "s"))
    return {
        "by": by,
        "attributes": attributes,
        "resources": [
            _totals(name, stocked[name])
            for name in (*USUAL_RESOURCES, *sorted(stocked.keys() - set(USUAL_RESOURCES)))
            if name in stocked
        ],
        "groups": [
            {
                "name": domain,
                "hosts": [hosts.names[row] for row in rows],
                "states": "".join(states[rows].tolist()),
                "use": use[rows].tolist(),
            }
            for domain, rows in _groups(fleet, by)
        ],
    }


def _attributes(fleet: Fleet) -> list[str]:
    commonest = fleet.attribute_names.most_common(_MOST_ATTRIBUTES)
    return sorted(name for name, _ in commonest if name != "host")


def _groups(fleet: Fleet, by: str) -> list[tuple[str | None, list[int]]]:
    """Rows by domain, those in none last. By `host` they are one group, not one each."""
    scope = fleet.scope(by)
    groups: dict[str | None, list[int]] = {}
    for row, code in enumerate(scope.codes.tolist()):
        groups.setdefault(None if by == "host" else scope.values[code], []).append(row)
    return sorted(groups.items(), key=lambda group: (group[0] is None, _natural(group[0] or "")))


def _natural(name: str) -> str:
    """A sort key that puts r2 before r10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _percent_used(column: Column) -> Amounts:
    # Rounded down, so that 100 means full; but anything in use is at least 1, so that 0 is empty.
    used = column.capacity - column.free
    percent = np.maximum(100.0 * used // np.maximum(column.capacity, 1), used > 0)
    percent[column.free == 0] = 100
    percent[column.free < 0] = _OVERFULL
    stocked = column.present & ((column.capacity > 0) | (used > 0))
    return np.where(stocked, percent, _ABSENT).astype(np.int64)


def _totals(name: str, column: Column) -> Json:
    capacity = column.capacity.sum(dtype=float)
    used = capacity - column.free.sum(dtype=float)
    return {"name": name, "capacity": capacity / 1000, "used": used / 1000}
