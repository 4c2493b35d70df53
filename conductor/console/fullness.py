"""How full hosts, domains and pools are."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.fields import USUAL_RESOURCES, to_milli
from scheduler_worker.engine.state.arrays import Amounts, Rows
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.table import Table

ABSENT, OVERFULL = -1, 101
"""In place of a percentage: it has no such resource; the least for what is over its capacity."""

_MOST_PERCENT = 999
_MOST_RESOURCES = 64
_MOST_ATTRIBUTES = 200
_USUAL_SCOPES = ("rack", "zone", "cluster")


class Use(NamedTuple):
    resource: str
    used: float
    capacity: float
    percent: int


class Domain(NamedTuple):
    name: str | None
    rows: Rows


@dataclass(frozen=True)
class Fullness:
    """A copy of a table's amounts, with a line for each resource and a column for each owner."""

    resources: list[str]
    used: NDArray[np.float64]
    capacity: NDArray[np.float64]

    @classmethod
    def of(cls, table: Table, only: str | None = None) -> Self:
        commonest = [name for name, _ in table.resources.most_common(_MOST_RESOURCES)]
        resources = [only] if only else sorted(commonest, key=resource_order)
        columns, shape = list(map(table.column, resources)), (len(resources), len(table))
        capacity = np.array([each.capacity for each in columns], float).reshape(shape)
        free = np.array([each.free for each in columns], float).reshape(shape)
        return cls(resources, capacity - free, capacity)

    def summed(self, parts: list[Rows]) -> "Fullness":
        """With a column for each of these sets of owners."""
        rows = np.concatenate([np.zeros(0, np.intp), *parts])
        starts = np.cumsum([0, *map(len, parts)])[:-1]
        used, capacity = (
            np.add.reduceat(each[:, rows], starts, axis=1) for each in (self.used, self.capacity)
        )
        return Fullness(self.resources, used, capacity)

    def totals(self) -> list[Use]:
        return _uses(self.resources, self.used.sum(axis=1), self.capacity.sum(axis=1))

    def uses(self, row: int) -> list[Use]:
        return _uses(self.resources, self.used[:, row], self.capacity[:, row])

    def percents(self) -> Amounts:
        """Each owner's, of its fullest resource."""
        found: Amounts = _percent(self.used, self.capacity).max(axis=0, initial=ABSENT)
        return found

    def ranked(self, rows: Rows) -> Rows:
        """These rows, the fullest first. Equals keep their order."""
        used, capacity = self.used[:, rows], self.capacity[:, rows]
        shares = np.where(capacity + used > 0, used / np.maximum(capacity, 1), ABSENT)
        return rows[np.argsort(-shares.max(axis=0, initial=ABSENT), kind="stable")]


def uses(used: Mapping[str, float], capacity: Mapping[str, float]) -> list[Use]:
    """From amounts as the API gives them."""
    names = sorted({*used, *capacity}, key=resource_order)
    milli = ([to_milli(each.get(name, 0)) for name in names] for each in (used, capacity))
    return _uses(names, *(np.array(each, float) for each in milli))


def fullest(found: list[Use]) -> Use | None:
    return max(found, key=lambda use: use.percent, default=None)


def resource_order(name: str) -> tuple[int, str]:
    return (*USUAL_RESOURCES, name).index(name), name


def host_states(fleet: Fleet) -> NDArray[np.str_]:
    return np.where(fleet.ready, "ready", np.where(fleet.hosts.cordoned, "cordoned", "stale"))


def attributes(fleet: Fleet) -> list[str]:
    commonest = fleet.attribute_names.most_common(_MOST_ATTRIBUTES)
    return sorted(name for name, _ in commonest if name != "host")


def usual_scope(fleet: Fleet) -> str:
    return next((name for name in _USUAL_SCOPES if fleet.has_attribute(name)), "host")


def domains(fleet: Fleet, by: str) -> list[Domain]:
    """In name order, and the hosts that are in none last. By `host` all are in none."""
    scope = fleet.scope(by)
    rows: dict[str | None, list[int]] = {}
    for row, code in enumerate(scope.codes.tolist()):
        rows.setdefault(None if by == "host" else scope.values[code], []).append(row)
    names = sorted(rows, key=lambda name: (name is None, _natural(name or "")))
    return [Domain(name, np.array(rows[name])) for name in names]


def _natural(name: str) -> str:
    """A sort key that puts r2 before r10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def _uses(names: list[str], used: NDArray[Any], capacity: NDArray[Any]) -> list[Use]:
    columns = (
        (used / 1000).tolist(),
        (capacity / 1000).tolist(),
        _percent(used, capacity).tolist(),
    )
    return [use for use in map(Use, names, *columns) if use.percent != ABSENT]


def _percent(used: NDArray[Any], capacity: NDArray[Any]) -> Amounts:
    """Rounded down, so that 100 means full; but anything in use is at least 1, so 0 is empty."""
    rounded = np.clip(100 * used // np.maximum(capacity, 1), used > 0, _MOST_PERCENT)
    cases = [used + capacity == 0, used > capacity, used == capacity]
    return np.select(cases, [ABSENT, np.maximum(rounded, OVERFULL), 100], rounded).astype(np.int64)
