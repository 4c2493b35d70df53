"""What hosts would have free once a VM had taken its part."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.fit import suitable
from scheduler_worker.engine.rules.hardware.need import Need, need_of
from scheduler_worker.engine.rules.waste.free import Devices, Free, Hosts
from scheduler_worker.engine.rules.waste.kinds import Kinds, of_host, of_node
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Amounts, Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.blocks import Block
from scheduler_worker.engine.state.mix import Kind


class After(NamedTuple):
    free: Free
    in_turn: bool
    """The VM has one node, and each is a place for it: `free.nodes` has it on all at once."""


def after(demand: Demand, hosts: Hosts, free: Free, kinds: Kinds, fleet: Fleet) -> After:
    """A VM of several nodes is taken to be on the emptiest."""
    need, block = need_of(demand, fleet), hosts.block
    sizes = need.page_sizes(block.shape.page_sizes) if need and need.page_kb and block else []
    count, page_kb = need.nodes if need else 0, sizes[0] if sizes else 0
    amounts, nodes, devices = free
    if need and need.devices and block:
        devices = devices | dict(_devices_after(need, hosts, block, free, fleet))
    names = kinds.of_host.resources, kinds.of_node.resources
    from_host, from_node = _taken(names, count, page_kb, *demand.resources.items())
    if 1 < count < nodes.shape[1]:
        load = (from_node / np.maximum(nodes, 1)).max(axis=0, initial=0)
        from_node = from_node * _first(load, count)
    left = Free(amounts - from_host, nodes - from_node if count else nodes, devices)
    return After(left, in_turn=count == 1 < nodes.shape[1])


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
    least = values.argmin(axis=0) if count == 1 else values.argsort(axis=0, kind="stable")[:count]
    chosen = np.zeros(values.shape, bool)
    chosen[least, np.arange(values.shape[1])] = True
    return chosen
