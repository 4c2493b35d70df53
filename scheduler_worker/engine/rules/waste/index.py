"""The hosts in order of what they have free, so that those with the same free are neighbours."""

from functools import cache
from hashlib import shake_128
from operator import mul

import numpy as np

from scheduler_worker.engine.rules.waste.free import Reader
from scheduler_worker.engine.rules.waste.kinds import MOST_RESOURCES, Kinds
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Amounts, Rows
from scheduler_worker.engine.state.fleet import Fleet

_MOST_ONE_BY_ONE = 6
_SIZE_BITS = 13
_SIZE_AT = 63 - _SIZE_BITS
_STEPS = 2**_SIZE_BITS // MOST_RESOURCES - 1
"""Of one resource, from none to the most that any host has."""


class Index:
    keys: Amounts
    """Sorted. For each host, in one number: how much it has free, a hash of just what, its row."""
    _by_row: Amounts
    _changes: int

    def __init__(self, kinds: Kinds, fleet: Fleet) -> None:
        self._table = table = fleet.hosts
        self.reader = Reader(kinds, fleet)
        self.row_bits = len(table).bit_length()
        most = [int(table.column(name).capacity.max()) for name in kinds.of_host.resources]
        self._steps = [each // _STEPS + 1 for each in most]
        self._read_all()
        self.nbytes = self.reader.nbytes + 2 * self.keys.nbytes

    def catch_up(self) -> None:
        changed, self._changes = self._table.changed_since(self._changes), self._table.changes
        if changed is None:
            self._read_all()
        elif rows := list(set(changed)):
            if len(rows) > _MOST_ONE_BY_ONE:
                new = self._keys_of(np.array(rows)).tolist()
            else:
                new = [*map(self._key_of, rows)]
            places = [self.keys.searchsorted(self._by_row[row]) for row in rows]
            for row, place, key in zip(rows, places, new, strict=True):
                self.keys[place] = self._by_row[row] = key
            self.keys.sort(kind="stable")  # the quickest where few are out of place

    def _read_all(self) -> None:
        self._changes = self._table.changes
        self._by_row = self._keys_of(np.arange(len(self._table)))
        self.keys = np.sort(self._by_row)

    def _keys_of(self, rows: Rows) -> Amounts:
        """The order of a host's nodes counts, and that of its devices does not."""
        self.reader.update(rows)
        keys, bits, steps = rows.astype(np.int64), self.row_bits, np.array(self._steps, np.int64)
        for hosts in self.reader.by_shape(rows):
            amounts, nodes, devices = self.reader.free(hosts)
            size = (amounts // steps[:, None]).clip(0, _STEPS).sum(axis=0)
            parts = [amounts, *nodes]
            for each in devices.values():
                states = each.free + (each.shareable & each.present) * (ONE + 1)
                parts.append(_arbitrary(2 * (ONE + 1))[states].sum(axis=0, keepdims=True))
            values = np.concatenate(parts)
            hashes = (_arbitrary(len(values)) @ values).view(np.uint64) >> 64 - _SIZE_AT + bits
            keys[hosts.positions] |= size << _SIZE_AT | hashes.view(np.int64) << bits
        return keys

    def _key_of(self, row: int) -> int:
        """The same number as `_keys_of` gives, or a result would depend on what came before."""
        values, devices = self.reader.update_one(row)
        size, state, bits = 0, _arbitrary(2 * (ONE + 1)).item, self.row_bits
        for amount, step in zip(values, self._steps, strict=False):
            size += 0 if amount < 0 else min(amount // step, _STEPS)
        values += [sum([state(n + shared * (ONE + 1)) for n, shared in each]) for each in devices]
        total: int = sum(map(mul, _arbitrary(len(values)).tolist(), values))
        return size << _SIZE_AT | total % 2**64 >> 64 - _SIZE_AT + bits << bits | row


def index_of(kinds: Kinds, fleet: Fleet) -> Index:
    name = ("hosts by free", kinds.of_host.resources, kinds.of_node.resources)
    index = fleet.cached(name, lambda: Index(kinds, fleet))
    index.catch_up()
    return index


@cache
def _arbitrary(count: int) -> Amounts:
    """Odd numbers that look random, and are the same in every process."""
    numbers: Amounts = np.frombuffer(shake_128().digest(8 * count), "<i8") | 1
    return numbers
