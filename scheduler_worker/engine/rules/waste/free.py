"""What some hosts have free, as it is and as a VM would leave it."""

from collections.abc import Iterator
from functools import cache, lru_cache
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
    positions: Rows | slice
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


def by_shape(rows: Rows, fleet: Fleet) -> list[Hosts]:
    blocks = [None, *fleet.hardware.blocks.values()]

    def build() -> Rows:
        places = np.zeros((len(fleet.hosts), 2), np.intp)
        for number, block in enumerate(fleet.hardware.blocks.values(), 1):
            own = rows_of(block, fleet)
            places[own, 0], places[own, 1] = number, np.arange(len(own))
        return places

    places = fleet.cached("places in blocks", build).take(rows, axis=0)
    numbers, columns = places[:, 0], places[:, 1].copy()
    if len(shapes := sorted(set(numbers.tolist()))) == 1:
        return [Hosts(rows, blocks[shapes[0]], columns, slice(None))]
    members = ((number, (numbers == number).nonzero()[0]) for number in shapes)
    return [Hosts(rows[own], blocks[number], columns[own], own) for number, own in members]


def free_on(hosts: Hosts, kinds: Kinds, fleet: Fleet) -> Free:
    rows, block, columns, _ = hosts
    names = kinds.of_host.resources
    amounts = np.array([fleet.hosts.column(name).free[rows] for name in names], np.int64)
    amounts = amounts.reshape(len(names), len(rows)) + _beside_free(names, fleet)[rows].T
    if block and block.shape.page_sizes and MEMORY in names:
        memory = amounts[names.index(MEMORY)]
        np.minimum(memory, fleet.hardware.ordinary_free(rows), out=memory)
    names = kinds.of_node.resources
    nodes = np.zeros((len(names), block.shape.nodes if block else 0, len(rows)), np.int64)
    devices = {}
    if block:
        for at, name in enumerate(names):
            if name in block.index:
                nodes[at] = block.free[block.index[name]].take(columns, axis=1)
        for name in kinds.of_devices if block.shape.devices else ():
            present = _of_kind(name, block, fleet).take(columns, axis=1)
            free = block.device_free.take(columns, axis=1) * present
            devices[name] = Devices(free, present, block.shareable.take(columns, axis=1))
    return Free(amounts, nodes, devices)


def free_on_one(
    row: int, kinds: Kinds, fleet: Fleet
) -> tuple[list[int], list[list[tuple[int, bool]]]]:
    """As `free_on` in plain numbers, which for one host is several times as quick.

    Its amounts, followed by its nodes'; and by kind, each device's free share and if it is shared.
    """
    host, hardware, names = fleet.hosts.names[row], fleet.hardware, kinds.of_host.resources
    amounts = _beside_free(names, fleet)[row].tolist()
    for at, name in enumerate(names):
        amounts[at] += fleet.hosts.column(name).free.item(row)
    if host not in hardware.hosts:
        return amounts, []
    block = hardware.block_of(host)
    if block.shape.page_sizes and MEMORY in names:
        at = names.index(MEMORY)
        amounts[at] = min(amounts[at], int(hardware.ordinary_free(row)))
    column = block.columns[host]
    nodes = block.free[:, :, column].tolist()
    for name in kinds.of_node.resources:
        amounts += nodes[block.index[name]] if name in block.index else [0] * block.shape.nodes
    devices = []
    for name in kinds.of_devices if block.shape.devices else ():
        arrays = block.device_free, block.shareable, _of_kind(name, block, fleet)
        each = zip(*[array[:, column].tolist() for array in arrays], strict=True)
        devices.append(
            [(free, shared) if present else (0, False) for free, shared, present in each]
        )
    return amounts, devices


def after(demand: Demand, hosts: Hosts, free: Free, kinds: Kinds, fleet: Fleet) -> Free:
    """As if it took its part from every node. `node_sets` says from which it would."""
    need, block = need_of(demand, fleet), hosts.block
    sizes = need.page_sizes(block.shape.page_sizes) if need and need.page_kb and block else []
    count, page_kb = need.nodes if need else 0, sizes[0] if sizes else 0
    amounts, nodes, devices = free
    if need and need.devices and block:
        devices = devices | dict(_devices_after(need, hosts, block, free, fleet))
    names = kinds.of_host.resources, kinds.of_node.resources
    from_host, from_node = _taken(names, count, page_kb, *demand.resources.items())
    return Free(amounts - from_host, nodes - from_node if count else nodes, devices)


def node_sets(need: Need | None, before: Free, after: Free) -> Mask:
    """By node, place and host: each node in turn for a VM of one, or else its one usual place."""
    count = before.nodes.shape[1]
    if not (need and 0 < need.nodes < count):
        return _fixed_sets(count, in_turn=False)
    if need.nodes == 1:
        return _fixed_sets(count, in_turn=True)
    load = ((before.nodes - after.nodes) / np.maximum(before.nodes, 1)).max(axis=0, initial=0)
    return _first(load, need.nodes)[:, None]


@cache
def _fixed_sets(nodes: int, *, in_turn: bool) -> Mask:
    return np.eye(nodes, dtype=bool)[:, :, None] if in_turn else np.ones((nodes, 1, 1), bool)


def _beside_free(resources: tuple[str, ...], fleet: Fleet) -> Amounts:
    """By host and resource, what to add to a column's `free` for the amount that VMs can have."""

    def build() -> Amounts:
        found = np.empty((len(fleet.hosts), len(resources)), np.int64)
        for at, name in enumerate(resources):
            column = fleet.hosts.column(name)
            # Placing a VM here or there changes nothing for what comes from a pool.
            lacking = UNLIMITED if name in fleet.pools.resources else 0
            found[:, at] = np.where(column.present, -column.floor, lacking)
        return found

    return fleet.cached(("beside free", resources), build)


def _of_kind(kind: str, block: Block, fleet: Fleet) -> Mask:
    return suitable(DeviceNeed(kind, ONE, (), "any", is_stated=False), block, fleet)


@lru_cache(256)
def _taken(
    names: tuple[tuple[str, ...], ...], nodes: int, page_kb: int, *resources: tuple[str, int]
) -> tuple[Amounts, Amounts]:
    """What a VM takes of the host's resources of these names, and of a node's."""
    kind = Kind(nodes, page_kb, dict(resources))
    from_host, from_node = (
        np.array([amounts.get(name, 0) for name in own], np.int64)
        for amounts, own in zip((of_host(kind), of_node(kind) if nodes else {}), names, strict=True)
    )
    return from_host[:, None], from_node[:, None, None]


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
