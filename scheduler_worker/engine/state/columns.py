"""One resource across all hosts, or all pools."""

from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.fields import to_milli
from scheduler_worker.contract.hosts import Inventory
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Mask, Rows

_MOST_IN_32_BITS = 2**31 - 1
_MOST_ANSWERS = 8


class Stock(NamedTuple):
    """What one host or pool has of one resource, in thousandths."""

    capacity: int
    largest: int
    """The most that one instance could take if nothing were in use."""
    floor: int
    """How low a claim may take what is free: zero where the resource is enforced."""

    @property
    def is_enforced(self) -> bool:
        return self.floor == 0


ABSENT = Stock(0, 0, -UNLIMITED)


def stock_of(inventory: Inventory) -> Stock:
    capacity = inventory.capacity_milli
    unit = None if inventory.max_unit is None else to_milli(inventory.max_unit)
    if not inventory.enforced:
        return Stock(capacity, UNLIMITED if unit is None else unit, -UNLIMITED)
    return Stock(capacity, min(capacity, to_milli(inventory.total) if unit is None else unit), 0)


class Column:
    def __init__(self, size: int, stocks: dict[int, Stock], used: dict[int, int]) -> None:
        """`stocks` and `used` are by row, for the rows that have any."""
        self.present: Mask = np.zeros(size, bool)
        self.capacity: Amounts = np.zeros(size, np.int64)
        self.largest: Amounts = np.zeros(size, np.int64)
        self.floor: Amounts = np.full(size, ABSENT.floor)
        if stocks:
            rows = np.fromiter(stocks, np.intp)
            self.present[rows] = True
            self.capacity[rows], self.largest[rows], self.floor[rows] = zip(
                *stocks.values(), strict=True
            )
        self.free: Amounts = self.capacity.copy()
        """Capacity less usage: negative where it is overfull."""
        self.free[np.fromiter(used, np.intp)] -= np.fromiter(used.values(), np.int64)
        self._room = np.minimum(self.spare(), _MOST_IN_32_BITS).astype(np.int32)
        """`spare`, kept ready and capped to 32 bits, which halves the time to compare with it."""
        self._answers: dict[int, Mask] = {}
        """Those of `has_room`, kept while rows change only above the most that was asked."""
        self._most_asked = 0

    def rearrange(self, sources: Rows) -> None:
        """Each row takes the values of the old row that `sources` gives; -1 makes it blank."""
        blank = Column(1, {}, {})
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray):
                setattr(self, name, np.append(array, getattr(blank, name))[sources])
        self._forget_answers()

    def set_stock(self, row: int, stock: Stock | None, used: int) -> None:
        self.present[row] = stock is not None
        self.capacity[row], self.largest[row], self.floor[row] = stock or ABSENT
        self.set_used(row, stock or ABSENT, used)

    def set_used(self, row: int, stock: Stock, used: int) -> None:
        capacity, largest, floor = stock
        self.free[row] = free = capacity - used
        spare = free - floor if free - floor < largest else largest  # `min` is far slower
        if (most := self._most_asked) and (spare < most or self._room.item(row) < most):
            self._forget_answers()
        self._room[row] = _MOST_IN_32_BITS if spare > _MOST_IN_32_BITS else spare * (spare > 0)

    def spare(self) -> Amounts:
        """The most that one instance could take now."""
        spare: Amounts = np.minimum(np.maximum(self.free - self.floor, 0), self.largest)
        return spare

    def has_room(self, amount: int) -> Mask:
        """The answer is shared, so do not change it."""
        if (answer := self._answers.get(amount)) is None:
            answer = (self._room if amount <= _MOST_IN_32_BITS else self.spare()) >= amount
            if len(self._answers) < _MOST_ANSWERS:
                self._answers[amount] = answer
                if amount > self._most_asked:
                    self._most_asked = amount
        return answer

    def _forget_answers(self) -> None:
        self._answers, self._most_asked = {}, 0
