"""What some hosts have free, as it is and as a VM would leave it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.fit import rows_of, suitable
from scheduler_worker.engine.rules.hardware.need import DeviceNeed, Need, need_of
from scheduler_worker.engine.rules.waste.kinds import Kinds, of_host, of_node
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Mask, Rows
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.blocks import Block
from scheduler_worker.engine.state.hardware.counters import MEMORY
from scheduler_worker.engine.state.mix import Kind


class Hosts(NamedTuple):
    """Some hosts of one shape."""

    rows: Rows
    block: Block | None
    columns: Rows
    """In the block."""
    positions: Rows
    """Among the rows that were sorted by shape."""


class Devices(NamedTuple):
    """Those of one kind. Each array is by device and host."""

    free: NDArray[np.int16]
    present: Mask
    shareable: Mask


class Free(NamedTuple):
    """Of the resources that some kinds ask for. The last axis is the host."""

    amounts: Amounts
    """By resource."""
    nodes: Amounts
    """By resource and node."""
    devices: dict[str, Devices]


def by_shape(rows: Rows, fleet: Fleet) -> Iterator[Hosts]:
    blocks = [None, *fleet.hardware.blocks.values()]

    def build() -> Rows:
        places = np.zeros((2, len(fleet.hosts)), np.intp)
        for number, block in enumerate(fleet.hardware.blocks.values(), 1):
            own = rows_of(block, fleet)
            places[0, own], places[1, own] = number, np.arange(len(own))
        return places

    numbers, columns = fleet.cached("places in blocks", build).take(rows, axis=1)
    for number in sorted(set(numbers.tolist())):
        own = (numbers == number).nonzero()[0]
        yield Hosts(rows[own], blocks[number], columns[own], own)


def free_on(hosts: Hosts, kinds: Kinds, fleet: Fleet) -> Free:
    rows, block, columns, _ = hosts
    names = kinds.of_host.resources
    amounts = fleet.cached(("beside free", *names), lambda: _beside_free(names, fleet))
    amounts = amounts.take(rows, axis=1)
    for own, name in zip(amounts, names, strict=True):
        own += fleet.hosts.column(name).free[rows]
        if name == MEMORY and block and block.shape.page_sizes:
            np.minimum(own, fleet.hardware.ordinary_free()[rows], out=own)
    names = kinds.of_node.resources
    nodes = np.zeros((len(names), block.shape.nodes if block else 0, len(rows)), np.int64)
    devices = {}
    if block:
        for at, name in enumerate(names):
            if name in block.index:
                nodes[at] = block.free[block.index[name]].take(columns, axis=1)
        for name in kinds.of_devices if block.shape.devices else ():
            any_whole = DeviceNeed(name, ONE, (), "any", is_stated=False)
            present = suitable(any_whole, block, fleet).take(columns, axis=1)
            free = block.device_free.take(columns, axis=1) * present
            devices[name] = Devices(free, present, block.shareable.take(columns, axis=1))
    return Free(amounts, nodes, devices)


def after(demand: Demand, hosts: Hosts, free: Free, kinds: Kinds, fleet: Fleet) -> Free:
    """As if it took its part from every node. `node_sets` says from which it would."""
    need, block = need_of(demand, fleet), hosts.block
    sizes = need.page_sizes(block.shape.page_sizes) if need and need.page_kb and block else []
    kind = Kind(need.nodes if need else 0, sizes[0] if sizes else 0, demand.resources)
    amounts, nodes, devices = free
    if need and block:
        devices = devices | dict(_devices_after(need, hosts, block, free, fleet))
    if kind.nodes:
        nodes = nodes - _column(of_node(kind), kinds.of_node.resources)[:, None]
    return Free(amounts - _column(of_host(kind), kinds.of_host.resources), nodes, devices)


def node_sets(need: Need | None, before: Free, after: Free) -> Mask:
    """By node, place and host: each node in turn for a VM of one, or else its one usual place."""
    count = before.nodes.shape[1]
    if not (need and 0 < need.nodes < count):
        return np.ones((count, 1, 1), bool)
    if need.nodes == 1:
        return np.eye(count, dtype=bool)[:, :, None]
    load = ((before.nodes - after.nodes) / np.maximum(before.nodes, 1)).max(axis=0, initial=0)
    return _first(load, need.nodes)[:, None]


def _beside_free(resources: tuple[str, ...], fleet: Fleet) -> Amounts:
    """By resource and host, what to add to a column's `free` for the amount that VMs can have."""
    found = np.empty((len(resources), len(fleet.hosts)), np.int64)
    for at, name in enumerate(resources):
        column = fleet.hosts.column(name)
        # Placing a VM here or there changes nothing for what comes from a pool.
        lacking = UNLIMITED if name in fleet.pools.resources else 0
        found[at] = np.where(column.present, -column.floor, lacking)
    return found


def _column(amounts: dict[str, int], names: tuple[str, ...]) -> Amounts:
    return np.array([amounts.get(name, 0) for name in names], np.int64)[:, None]


def _devices_after(
    need: Need, hosts: Hosts, block: Block, free: Free, fleet: Fleet
) -> Iterator[tuple[str, Devices]]:
    """It takes the fullest that will do."""
    for each in need.devices:
        if devices := free.devices.get(each.kind):
            will_do = suitable(each, block, fleet).take(hosts.columns, axis=1)
            will_do &= devices.free >= each.each
            taken = will_do & _first(np.where(will_do, devices.free, ONE + 1), each.devices)
            yield each.kind, devices._replace(free=devices.free - each.each * taken)


def _first(values: np.ndarray, count: int) -> Mask:
    """In each column, so many of the least."""
    chosen = np.zeros(values.shape, bool)
    chosen[values.argsort(axis=0, kind="stable")[:count], np.arange(values.shape[1])] = True
    return chosen
