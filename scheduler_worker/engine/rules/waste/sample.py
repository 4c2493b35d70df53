"""Which hosts to weigh: one of each set that have the same free, up to a fixed number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.rules.waste.free import Free, by_shape, free_on
from scheduler_worker.engine.rules.waste.kinds import Kinds
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows, Scores
from scheduler_worker.engine.state.fleet import Fleet

MOST_WEIGHED = 128

Hashes = NDArray[np.uint64]
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FULLNESS_BITS = 12


class Sample(NamedTuple):
    rows: Rows
    """The hosts to weigh."""
    counts: Amounts
    """How many hosts each stands for."""
    alike: Rows
    """Those hosts: first all of the first's, and so on."""


def sample(hosts: Mask, fullness: Scores, kinds: Kinds, fleet: Fleet) -> Sample:
    """Where too many differ, it is spread evenly from the emptiest to the fullest."""
    key = ("hashes", kinds.of_host.resources, kinds.of_node.resources)
    hashes = fleet.cached(key, lambda: _Hashes(kinds, fleet)).current()
    rows, row_bits = hosts.nonzero()[0], len(hosts).bit_length()
    # Fullness, hash and row in one number: sorting is then several times as quick as `argsort`.
    keys = (fullness[rows] * (2**_FULLNESS_BITS - 1)).astype(np.uint64) << 64 - _FULLNESS_BITS
    keys |= hashes[rows] >> _FULLNESS_BITS + row_bits << row_bits
    keys |= rows.view(np.uint64)
    keys.sort()
    rows, keys = (keys & 2**row_bits - 1).view(np.intp), keys >> row_bits
    edges = np.concatenate([[0], (keys[1:] != keys[:-1]).nonzero()[0] + 1, [len(rows)]])
    starts, counts = edges[:-1], edges[1:] - edges[:-1]
    if len(starts) <= MOST_WEIGHED:
        return Sample(rows[starts], counts, rows)
    chosen = np.zeros(len(starts), bool)
    chosen[np.arange(MOST_WEIGHED) * (len(starts) - 1) // (MOST_WEIGHED - 1)] = True
    return Sample(rows[starts[chosen]], counts[chosen], rows[chosen.repeat(counts)])


class _Hashes:
    """Of what each host has free. They are kept up to date host by host."""

    def __init__(self, kinds: Kinds, fleet: Fleet) -> None:
        self._kinds, self._fleet = kinds, fleet
        self._hashes = np.zeros(len(fleet.hosts), np.uint64)
        self._changes: int | None = None
        self.nbytes = self._hashes.nbytes

    def current(self) -> Hashes:
        table = self._fleet.hosts
        changed = None if self._changes is None else table.changed_since(self._changes)
        self._changes = table.changes
        rows = np.arange(len(table)) if changed is None else np.array(changed, np.intp)
        for hosts in by_shape(rows, self._fleet):
            self._hashes[hosts.rows] = _hash(free_on(hosts, self._kinds, self._fleet))
        return self._hashes


def _hash(free: Free) -> Hashes:
    """The order of a host's nodes counts, and that of its devices does not."""
    parts = [free.amounts, *free.nodes]
    for each in free.devices.values():
        devices = _mixed(each.free + (each.shareable & each.present) * 2**16)
        parts.append(devices.sum(axis=0, keepdims=True).view(np.int64))
    values = np.concatenate(parts)
    hashes: Hashes = _mixed(values + (np.arange(1, len(values) + 1) << 52)[:, None]).sum(axis=0)
    return hashes


def _mixed(values: Amounts) -> Hashes:
    mixed = values.view(np.uint64) * _ODD
    mixed ^= mixed >> 32
    return mixed * _ODD
