"""Kinds of VM as arrays, with a column for each."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Rows
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY, PAGES, page_count
from scheduler_worker.engine.state.mix import Kind

Floats = NDArray[np.float32]

MOST_RESOURCES = 8
"""Of a host, and again of a node. Those that fewer kinds ask for are left out."""


class Needs(NamedTuple):
    resources: tuple[str, ...]
    asked: Rows
    """For each kind, a column of the resources that it asks for: repeated, to make them as long."""
    inverses: Floats
    """One over each of those amounts, with an axis for the hosts."""


class DeviceNeeds(NamedTuple):
    """Those of the kinds that ask for one kind of device."""

    kinds: Rows
    amounts: Floats
    shares: Floats
    """The distinct amounts that they take of one device."""
    share_of: Rows
    """For each of them, its position in `shares`."""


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
            name: _device_needs(np.array([k.resources.get(name, 0) for k in kinds], np.float32))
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
        [(at, 1 / kind[name]) for at, name in enumerate(names) if kind.get(name)]
        or [(len(names), 1.0)]
        for kind in kinds
    ]
    depth = max(map(len, own), default=1)
    pairs = np.array([(each * depth)[:depth] for each in own]).reshape(len(kinds), depth, 2).T
    rows, inverses = pairs[0].astype(np.intp, "C"), pairs[1].astype(np.float32, "C")
    return Needs(tuple(names), rows, inverses[:, :, None])


def _device_needs(amounts: Floats) -> DeviceNeeds:
    kinds = np.flatnonzero(amounts)
    shares, share_of = np.unique(np.minimum(amounts[kinds], ONE), return_inverse=True)
    return DeviceNeeds(kinds, amounts[kinds, None], shares, share_of)
