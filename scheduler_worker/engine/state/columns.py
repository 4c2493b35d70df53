"""Hosts or pools as columns of counters."""

from collections.abc import Mapping

import numpy as np

from scheduler_worker.contract.fields import to_milli
from scheduler_worker.contract.hosts import Host, Inventory, Pool
from scheduler_worker.engine.state.allocation import Account, fresh_until, low_resources
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Mask, Rows

_LONGEST_TRAIL = 256
_MOST_IN_32_BITS = 2**31 - 1


class Column:
    """One resource across all owners."""

    def __init__(self, size: int) -> None:
        self.present: Mask = np.zeros(size, bool)
        self.capacity: Amounts = np.zeros(size, np.int64)
        self.free: Amounts = np.zeros(size, np.int64)
        """Capacity less usage: negative on an overfull owner."""
        self.largest: Amounts = np.zeros(size, np.int64)
        """The most that one instance could take if the owner were empty."""
        self.floor: Amounts = np.full(size, -UNLIMITED)
        """How low a claim may take `free`: zero where the resource is enforced."""
        self._room = np.zeros(size, np.int32)
        """`spare`, kept ready and capped to 32 bits, which halves the time to compare with it."""

    def rearrange(self, sources: Rows) -> None:
        blank = Column(1)
        for name, array in vars(self).items():
            setattr(self, name, np.append(array, getattr(blank, name))[sources])

    def define(self, row: int, inventory: Inventory | None) -> None:
        capacity, largest, floor = 0, 0, -UNLIMITED
        if inventory:
            capacity, largest = inventory.capacity_milli, UNLIMITED
            if inventory.max_unit is not None:
                largest = to_milli(inventory.max_unit)
            elif inventory.enforced:
                largest = to_milli(inventory.total)
            if inventory.enforced:
                largest, floor = min(largest, capacity), 0
        free = self.free.item(row) + capacity - self.capacity.item(row)
        self.present[row] = inventory is not None
        self.capacity[row], self.largest[row], self.floor[row] = capacity, largest, floor
        self.set_free(row, free)

    def set_free(self, row: int, free: int) -> None:
        self.free[row] = free
        spare = min(free - self.floor.item(row), self.largest.item(row), _MOST_IN_32_BITS)
        self._room[row] = spare if spare > 0 else 0

    def spare(self) -> Amounts:
        """The most that one instance could take now."""
        spare: Amounts = np.minimum(np.maximum(self.free - self.floor, 0), self.largest)
        return spare

    def has_room(self, amount: int) -> Mask:
        return (self._room if amount <= _MOST_IN_32_BITS else self.spare()) >= amount


class Owners:
    """Rows are in name order, so the first of several equal scores is the first name."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.rows: dict[str, int] = {}
        self.columns: dict[str, Column] = {}
        self.revision: Amounts = np.zeros(0, np.int64)
        self.cordoned: Mask = np.zeros(0, bool)
        self.fresh_until: Amounts = np.zeros(0, np.int64)
        self.penalised_until: Amounts = np.zeros(0, np.int64)
        self.low: dict[str, dict[str, tuple[int, int]]] = {}
        """For the owners under a `min_free`: by resource, what is really free and the least."""
        self.changes = 0
        """How many times any owner's usage has changed."""
        self._trail: list[int] = []

    def __len__(self) -> int:
        return len(self.names)

    def column(self, resource: str) -> Column:
        """A resource's column; all blank if no owner has it."""
        return self.columns.get(resource) or Column(len(self))

    def define(self, records: Mapping[str, Host | Pool | None]) -> None:
        """Add, redefine and (for None) remove owners. Usage and status stay as they are."""
        added = [name for name, record in records.items() if record and name not in self.rows]
        removed = {name for name, record in records.items() if not record and name in self.rows}
        if added or removed:
            self._rearrange(sorted([name for name in self.names if name not in removed] + added))
        for name, record in records.items():
            if record is None:
                self.low.pop(name, None)
                continue
            self._add_columns(record.inventory)
            for resource, column in self.columns.items():
                column.define(self.rows[name], record.inventory.get(resource))

    def settle(self, name: str, account: Account) -> None:
        """Take an owner's usage and status from the ledger."""
        row, used = self.rows[name], account.get("used", {})
        self._add_columns(used)
        changed = False
        for resource, column in self.columns.items():
            free = column.capacity.item(row) - used.get(resource, 0)
            if free != column.free.item(row):
                column.set_free(row, free)
                changed = True
        if changed:
            self._note_change(row)
        self.revision[row] = account.get("revision", 0)
        self.cordoned[row] = "cordon" in account
        self.fresh_until[row] = fresh_until(account) or UNLIMITED
        self.penalised_until[row] = account.get("penalised_until", 0)
        if "min_free" in account and (low := low_resources(account)):
            self.low[name] = low
        else:
            self.low.pop(name, None)

    def charge(self, name: str, amounts: dict[str, int], sign: int) -> None:
        row = self.rows[name]
        self._add_columns(amounts)
        for resource, amount in amounts.items():
            column = self.columns[resource]
            column.set_free(row, column.free.item(row) - sign * amount)
        self._note_change(row)

    def changed_since(self, changes: int) -> list[int] | None:
        """The rows whose usage changed after the count stood at `changes`, if they are few."""
        first = len(self._trail) - (self.changes - changes)
        return self._trail[first:] if first >= 0 else None

    def _note_change(self, row: int) -> None:
        if len(self._trail) == _LONGEST_TRAIL:
            del self._trail[: _LONGEST_TRAIL // 2]
        self._trail.append(row)
        self.changes += 1

    def _add_columns(self, resources: Mapping[str, object]) -> None:
        if not resources.keys() <= self.columns.keys():
            for resource in resources.keys() - self.columns.keys():
                self.columns[resource] = Column(len(self))

    def _rearrange(self, names: list[str]) -> None:
        # A new owner takes its values from one blank row, appended at the end.
        sources = np.array([self.rows.get(name, -1) for name in names], np.intp)
        for column in self.columns.values():
            column.rearrange(sources)
        self.revision = np.append(self.revision, 0)[sources]
        self.cordoned = np.append(self.cordoned, False)[sources]
        self.fresh_until = np.append(self.fresh_until, UNLIMITED)[sources]
        self.penalised_until = np.append(self.penalised_until, 0)[sources]
        self.names, self.rows = names, {name: row for row, name in enumerate(names)}
