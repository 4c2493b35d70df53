"""Kinds of VM as arrays, with a column for each."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.state.arrays import Rows
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY, PAGES, page_count
from scheduler_worker.engine.state.mix import Kind

Floats = NDArray[np.float32]

MOST_RESOURCES = 8
"""Of a host, and again of a node. Those that fewer kinds ask for are left out."""


class Needs(NamedTuple):
    """Kinds share most of their amounts, so each amount of a resource is listed once."""

    resources: tuple[str, ...]
    resource_of: Rows
    """Sorted. For each amount, the position of its resource."""
    amounts: Floats
    """With an axis for the hosts."""
    inverses: Floats
    """One over each, because multiplying is quicker than dividing."""
    asked: Rows
    """For each kind, a column of its amounts' positions: repeated, to make them as long."""

    def positions(self, resource: str) -> slice:
        """Those of its amounts."""
        at = self.resources.index(resource)
        return slice(*self.resource_of.searchsorted([at, at + 1]).tolist())


class Kinds:
    def __init__(self, kinds: Sequence[Kind], fleet: Fleet) -> None:
        """Those without nodes come first, and then those with one, as their texts do."""
        self.each, self.nbytes = kinds, 1000 * len(kinds)
        self.of_host = _needs([of_host(kind) for kind in kinds])
        self.without_nodes = sum(not kind.nodes for kind in kinds)
        self.of_one_node = sum(kind.nodes == 1 for kind in kinds)
        several = [kind.nodes for kind in kinds if kind.nodes > 1]
        self.nodes_of_the_rest: Floats = np.array(several, np.float32)[:, None, None]
        self.most_nodes = max(several, default=1)
        self.of_node = _needs([of_node(kind) for kind in kinds if kind.nodes])
        self.of_devices = {
            name: self.of_host.positions(name)
            for name in self.of_host.resources
            if name in fleet.hardware.kinds
        }


def of_host(kind: Kind) -> dict[str, int]:
    """Memory in huge pages is only its nodes' affair."""
    return {r: n for r, n in kind.resources.items() if not (r == MEMORY and kind.page_kb)}


def of_node(kind: Kind) -> dict[str, int]:
    """What it takes of each of its nodes, by the names that a block has."""
    part = {r: kind.resources[r] // kind.nodes for r in NODE_RESOURCES if r in kind.resources}
    if kind.page_kb and MEMORY in part:
        part[f"{PAGES}{kind.page_kb}"] = page_count(part.pop(MEMORY), kind.page_kb)
    return part


def _needs(kinds: Sequence[dict[str, int]]) -> Needs:
    asked = Counter(name for kind in kinds for name in kind)
    names = sorted(name for name, _ in asked.most_common(MOST_RESOURCES))
    # One that asks for none of them has the row that `room._times` adds after the last.
    own = [
        [(at, kind[name]) for at, name in enumerate(names) if kind.get(name)] or [(len(names), 1)]
        for kind in kinds
    ]
    position = {pair: at for at, pair in enumerate(sorted({*chain(*own)}))}
    resource_of, amounts = np.array([*position], np.float64).reshape(-1, 2).T
    depth = max(map(len, own), default=1)
    columns = [[position[pair] for pair in (each * depth)[:depth]] for each in own]
    return Needs(
        tuple(names),
        resource_of.astype(np.intp),
        amounts.astype(np.float32)[:, None],
        (1 / amounts).astype(np.float32)[:, None],
        np.array(columns, np.intp).reshape(-1, depth).T.copy(),
    )
