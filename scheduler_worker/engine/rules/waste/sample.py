"""Which hosts to weigh: one of each set that have the same free, up to a fixed number."""

from functools import cache, lru_cache
from hashlib import shake_128
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.rules.waste.free import Free, by_shape, free_on, free_on_one
from scheduler_worker.engine.rules.waste.kinds import Kinds
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows, Scores
from scheduler_worker.engine.state.fleet import Fleet

MOST_WEIGHED = 128

_MOST_ONE_BY_ONE = 6
_FULLNESS_BITS = 12
_FULLNESS_AT = 63 - _FULLNESS_BITS


class Sample(NamedTuple):
    rows: Rows
    """The hosts to weigh."""
    counts: Amounts
    """How many hosts each stands for."""
    alike: Rows
    """Those hosts: first all of the first's, and so on."""


def sample(hosts: Mask, fullness: Scores, kinds: Kinds, fleet: Fleet) -> Sample:
    """Where too many differ, it is spread evenly from the emptiest to the fullest."""
    name = ("hashes", kinds.of_host.resources, kinds.of_node.resources)
    hashes = fleet.cached(name, lambda: _Hashes(kinds, fleet))
    # Fullness, hash and row in one number: sorting is then several times as quick as `argsort`.
    rows = hosts.nonzero()[0]
    keys = (fullness.take(rows) * (2**_FULLNESS_BITS - 1)).astype(np.int64)
    keys <<= _FULLNESS_AT
    keys |= hashes.current().take(rows)
    keys.sort()
    states, is_edge = keys >> hashes.row_bits, np.empty(len(keys) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(states[1:], states[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    chosen = _spread_over(len(edges) - 1)
    starts, ends = edges[chosen], edges[1:][chosen]
    counts, of_row = ends - starts, 2**hashes.row_bits - 1
    members = (ends - counts.cumsum()).repeat(counts)
    members += np.arange(len(members))
    return Sample(keys[starts] & of_row, counts, keys[members] & of_row)


@lru_cache(256)
def _spread_over(count: int) -> Rows:
    if count <= MOST_WEIGHED:
        return np.arange(count)
    return np.arange(MOST_WEIGHED) * (count - 1) // (MOST_WEIGHED - 1)


class _Hashes:
    """Of what each host has free, followed by its row. They are kept up to date host by host."""

    def __init__(self, kinds: Kinds, fleet: Fleet) -> None:
        self._kinds, self._fleet = kinds, fleet
        self._hashes = np.zeros(len(fleet.hosts), np.int64)
        self._changes: int | None = None
        self.row_bits = len(fleet.hosts).bit_length()
        self.nbytes = self._hashes.nbytes

    def current(self) -> Amounts:
        table, bits = self._fleet.hosts, self.row_bits
        changed = None if self._changes is None else table.changed_since(self._changes)
        self._changes = table.changes
        dropped = 64 - _FULLNESS_AT + bits
        if changed is not None and len(set(changed)) <= _MOST_ONE_BY_ONE:
            for row in set(changed):
                hashed = _hash_one(*free_on_one(row, self._kinds, self._fleet))
                self._hashes[row] = hashed >> dropped << bits | row
            return self._hashes
        rows = np.arange(len(table)) if changed is None else np.array(changed, np.intp)
        for hosts in by_shape(rows, self._fleet):
            hashes = _hash(free_on(hosts, self._kinds, self._fleet)) >> dropped
            self._hashes[hosts.rows] = hashes.view(np.int64) << bits | hosts.rows
        return self._hashes


def _hash(free: Free) -> NDArray[np.uint64]:
    """The order of a host's nodes counts, and that of its devices does not."""
    parts = [free.amounts, *free.nodes]
    for each in free.devices.values():
        states = each.free + (each.shareable & each.present) * (ONE + 1)
        parts.append(_arbitrary(2 * (ONE + 1)).take(states, mode="clip").sum(0, keepdims=True))
    values = np.concatenate(parts)
    return (_arbitrary(len(values)) @ values).view(np.uint64)


def _hash_one(amounts: list[int], devices: list[list[tuple[int, bool]]]) -> int:
    """The same number as `_hash` gives, or a result would depend on what came before."""
    state = _arbitrary(2 * (ONE + 1)).item
    sums = [sum([state(free + shared * (ONE + 1)) for free, shared in each]) for each in devices]
    values = amounts + sums
    total: int = sum(map(mul, _arbitrary(len(values)).tolist(), values))
    return total % 2**64


@cache
def _arbitrary(count: int) -> Amounts:
    """Odd numbers that look random, and are the same in every process."""
    numbers: Amounts = np.frombuffer(shake_128().digest(8 * count), "<i8") | 1
    return numbers
