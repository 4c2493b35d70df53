"""Which hosts to weigh: one of each set that have the same free, up to a fixed number."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.rules.waste.index import Index
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows

MOST_WEIGHED = 128


class Sample(NamedTuple):
    rows: Rows
    """The hosts to weigh."""
    counts: Amounts
    """How many hosts each stands for."""
    alike: Rows
    """Those hosts: first all of the first's, and so on."""


def sample(hosts: Mask, index: Index) -> Sample:
    """Where too many differ, it is spread evenly from the least free to the most."""
    of_row = 2**index.row_bits - 1
    keys = index.keys.take(hosts.take(index.keys & of_row).nonzero()[0])
    states, is_edge = keys >> index.row_bits, np.empty(len(keys) + 1, bool)
    is_edge[0] = is_edge[-1] = True
    np.not_equal(states[1:], states[:-1], out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]
    starts, ends = edges.take(_spread_over(len(edges) - 1))
    counts = ends - starts
    firsts = counts.cumsum() - counts
    members = (starts - firsts).repeat(counts)
    members += np.arange(len(members))
    alike = keys.take(members) & of_row
    return Sample(alike.take(firsts), counts, alike)


@lru_cache(256)
def _spread_over(count: int) -> Rows:
    """Some of so many sets, and under each the one that follows it."""
    chosen = np.linspace(0, count - 1, min(count, MOST_WEIGHED), dtype=np.intp)
    return np.array([chosen, chosen + 1])
