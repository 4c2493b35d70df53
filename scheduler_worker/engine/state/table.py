"""The hosts, or the pools, with a row for each: what it has, what is in use, and its status.

Each row keeps only its own resources. A resource becomes a column over all rows when something
asks for it, so a name that few hosts have, and nobody wants, costs next to nothing.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np

from scheduler_worker.contract.fields import INSTANCES, USUAL_RESOURCES
from scheduler_worker.contract.hosts import Host, Inventory, Pool
from scheduler_worker.engine.state.allocation import BUILDS, Account, fresh_until, low_resources
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Mask, Rows
from scheduler_worker.engine.state.columns import ABSENT, Column, Stock, stock_of

_MOST_COLUMNS = 128
_RECENT_CHANGES = 256


class Table:
    """Rows are in name order, so the first of several equal scores is the first name."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.resources: Counter[str] = Counter()
        """For each resource that any row lists, how many do."""
        self.extras: Counter[str] = Counter()
        """For each resource beyond the usual ones, how many rows have some of it."""
        self.extras_count: Amounts = np.zeros(0, np.int64)
        """How many of those each row has."""
        self.revision: Amounts = np.zeros(0, np.int64)
        self.cordoned: Mask = np.zeros(0, bool)
        self.healthy: Mask = np.zeros(0, bool)
        self.fresh_until: Amounts = np.zeros(0, np.int64)
        self.penalised_until: Amounts = np.zeros(0, np.int64)
        self.low: dict[str, dict[str, tuple[int, int]]] = {}
        """For those under a `min_free`: by resource, what is really free and the least."""
        self.changes = 0
        """How many times any row's usage has changed."""
        self._changed_rows: list[int] = []
        self._stocks: dict[str, Mapping[str, Stock]] = {}
        self._used: dict[str, dict[str, int]] = {}
        self._columns: dict[str | None, Column] = {}

    def __len__(self) -> int:
        return len(self.names)

    def column(self, resource: str) -> Column:
        """All blank if no row lists the resource. Ask again after any change."""
        if column := self._columns.get(resource):
            return column
        key = resource if resource in self.resources or resource in (BUILDS, INSTANCES) else None
        if key not in self._columns:
            if len(self._columns) == _MOST_COLUMNS:
                self._columns.clear()
            self._columns[key] = self._build(key) if key else Column(len(self), {}, {})
        return self._columns[key]

    def lists(self, name: str, resource: str) -> bool:
        return resource in self._stocks[name]

    def stock(self, name: str, resource: str) -> Stock:
        return self._stocks[name].get(resource, ABSENT)

    def stocks_of(self, name: str) -> Mapping[str, Stock]:
        return self._stocks[name]

    def used(self, name: str, resource: str) -> int:
        return self._used[name].get(resource, 0) if name in self._used else 0

    def used_by(self, name: str) -> Mapping[str, int]:
        """Each of one row's counters."""
        return self._used.get(name, {})

    def usage(self) -> Iterator[tuple[str, str, int]]:
        """Each name, resource and amount in use."""
        for name, used in self._used.items():
            yield from ((name, resource, amount) for resource, amount in used.items())

    def define(self, records: Mapping[str, Host | Pool | None]) -> Rows | None:
        """Add, redefine and (for None) remove rows. Usage and status stay as they are.

        If rows moved, it returns the old row of each, or -1 for a new one.
        """
        added = sorted(name for name, record in records.items() if record and name not in self.rows)
        removed = {name for name, record in records.items() if not record and name in self.rows}
        sources = self._rearrange(added, removed) if added or removed else None
        for name, record in records.items():
            if before := self._stocks.pop(name, None):
                self._count(before, -1)
            if record is None:
                self.low.pop(name, None)
                self._used.pop(name, None)
                continue
            stocks = self._stocks[name] = _stocks_of(tuple(record.stock.items()))
            row = self.rows[name]
            self.extras_count[row] = self._count(stocks, 1)
            for resource, column in self._columns.items():
                if resource:
                    column.set_stock(row, stocks.get(resource), self.used(name, resource))
        for resource in self._columns.keys() - self.resources.keys() - {BUILDS, INSTANCES}:
            del self._columns[resource]
        return sources

    def apply_account(self, name: str, account: Account) -> None:
        """Take a row's usage and status from the ledger."""
        row, used = self.rows[name], account.get("used", {})
        if used != (before := self._used.get(name, {})):
            self._used[name] = dict(used)
            for resource in used.keys() | before.keys():
                if column := self._columns.get(resource):
                    column.set_used(row, self.stock(name, resource), used.get(resource, 0))
            self.note_change(row)
        self.revision[row] = account.get("revision", 0)
        self.cordoned[row] = "cordon" in account
        self.healthy[row] = "unhealthy" not in account
        self.fresh_until[row] = fresh_until(account) or UNLIMITED
        self.penalised_until[row] = account.get("penalised_until", 0)
        if "min_free" in account and (low := low_resources(account)):
            self.low[name] = low
        else:
            self.low.pop(name, None)

    def charge(self, name: str, amounts: Mapping[str, int], sign: int) -> None:
        row, stocks, used = self.rows[name], self._stocks[name], self._used.setdefault(name, {})
        for resource, amount in amounts.items():
            if total := used.pop(resource, 0) + sign * amount:
                used[resource] = total
            if column := self._columns.get(resource):
                column.set_used(row, stocks.get(resource, ABSENT), total)
        self.note_change(row)

    def changed_since(self, changes: int) -> list[int] | None:
        """The rows whose usage changed after the count stood at `changes`, if they are few."""
        first = len(self._changed_rows) - (self.changes - changes)
        return self._changed_rows[first:] if first >= 0 else None

    def note_change(self, row: int) -> None:
        if len(self._changed_rows) == _RECENT_CHANGES:
            del self._changed_rows[: _RECENT_CHANGES // 2]
        self._changed_rows.append(row)
        self.changes += 1

    def _build(self, resource: str) -> Column:
        rows, stocks, used = self.rows, self._stocks.items(), self._used.items()
        return Column(
            len(self),
            {rows[name]: each[resource] for name, each in stocks if resource in each},
            {rows[name]: each[resource] for name, each in used if resource in each},
        )

    def _count(self, stocks: Mapping[str, Stock], sign: int) -> int:
        """Returns how many of these are extras."""
        extras = [r for r, stock in stocks.items() if r not in USUAL_RESOURCES and stock.capacity]
        recount(self.resources, stocks, sign)
        recount(self.extras, extras, sign)
        return len(extras)

    def _rearrange(self, added: list[str], removed: set[str]) -> Rows:
        kept = [name for name in self.names if name not in removed] if removed else self.names
        sources = np.delete(np.arange(len(self)), [self.rows[name] for name in removed])
        sources = np.insert(sources, [bisect(kept, name) for name in added], -1)
        for column in self._columns.values():
            column.rearrange(sources)
        # A new row takes its values from a blank one, appended at the end.
        self.extras_count = np.append(self.extras_count, 0)[sources]
        self.revision = np.append(self.revision, 0)[sources]
        self.cordoned = np.append(self.cordoned, False)[sources]
        self.healthy = np.append(self.healthy, True)[sources]
        self.fresh_until = np.append(self.fresh_until, UNLIMITED)[sources]
        self.penalised_until = np.append(self.penalised_until, 0)[sources]
        self.names = sorted(kept + added)
        self.rows = dict(zip(self.names, range(len(self.names)), strict=True))
        return sources


def recount(counts: Counter[str], names: Iterable[str], sign: int) -> None:
    """Count names in or out. One that reaches zero is forgotten."""
    for name in names:
        counts[name] = count = counts.get(name, 0) + sign
        if not count:
            del counts[name]


@lru_cache(256)
def _stocks_of(inventory: tuple[tuple[str, Inventory], ...]) -> Mapping[str, Stock]:
    """Most hosts are of a few models, so they can share this."""
    return {resource: stock_of(each) for resource, each in inventory}
