"""The places that one host has for a VM: which of its nodes, and which of its devices."""

from collections.abc import Collection, Iterator
from itertools import chain, combinations, product
from math import inf
from typing import NamedTuple

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.fit import Fit, fits
from scheduler_worker.engine.rules.hardware.need import DeviceNeed, Need
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY, PAGES
from scheduler_worker.engine.state.hardware.machine import Machine


class Place(NamedTuple):
    """By their positions in the host's `Machine`."""

    nodes: tuple[int, ...]
    """In the guest's order."""
    devices: tuple[int, ...]


def places(demand: Demand, need: Need, host: str, fleet: Fleet, preferred: int) -> Iterator[Place]:
    """Those in a host that fits, the best first. Read them while the host is as it was.

    There is one for each set of nodes and, for a share, each device that differs from the others.
    The best is where the VM already is; then near the devices that it wants, and away from those
    that it does not; then on `preferred`, a node's position; then on the emptiest nodes under
    `spread`, and otherwise on the fullest.
    """
    block = fleet.hardware.block_of(host)
    inside = _Host(demand, fits(need, fleet)[block], host, fleet.hardware.hosts[host])
    for nodes in inside.node_sets(preferred):
        for devices in product(*(inside.device_sets(each, nodes) for each in need.devices)):
            yield Place(nodes, tuple(chain(*devices)))


class _Host:
    def __init__(self, demand: Demand, fit: Fit, host: str, machine: Machine) -> None:
        self._fit, self._need, self._machine = fit, fit.need, machine
        self._column = column = fit.block.columns[host]
        self._spreads = demand.strategy == "spread"
        source = demand.source if demand.source and demand.source["host"] == host else None
        self._own_nodes = [each["node"] for each in source.get("numa", ())] if source else []
        self._own_devices = {each["id"] for each in source.get("devices", ())} if source else set()
        self._available = {
            kind: mask[:, column].nonzero()[0].tolist() for kind, mask in fit.devices.items()
        }
        self._near = [
            (each.devices, fit.near(each)[:, column].tolist())
            for each in fit.need.devices
            if each.policy != "any"
        ]
        """For each kind that should be near, how many it wants, and how many each node has."""
        self._with_free_devices: Collection[int] = ()
        if fit.need.nodes == 1 and machine.devices and not fit.need.devices:
            free = fit.block.device_free[:, column] > 0
            self._with_free_devices = {*fit.block.device_node[:, column][free].tolist()}

    def node_sets(self, preferred: int) -> Iterator[tuple[int, ...]]:
        fit, column = self._fit, self._column
        if not self._need.nodes:
            yield ()
            return
        possible = [at for at, holds in enumerate(fit.nodes[:, column].tolist()) if holds]
        sums = [(counts[:, column].tolist(), least.item(column)) for counts, least in fit.sums]
        for counts, least in sums if self._need.nodes == 1 else ():
            possible = [at for at in possible if counts[at] >= least]
        if len(possible) > self._need.nodes:
            possible.sort(key=lambda position: self._rank(position, preferred))
        if self._need.nodes == 1:
            yield from zip(possible)
            return
        can_be_first = fit.first_nodes[:, column].tolist()
        for chosen in combinations(possible, self._need.nodes):
            if all(sum([counts[at] for at in chosen]) >= least for counts, least in sums):
                ordered = sorted(chosen, key=self._guest_order)
                for first in ordered[: 1 if self._need.is_even else None]:
                    if can_be_first[first]:
                        yield first, *(at for at in ordered if at != first)

    def device_sets(self, wanted: DeviceNeed, nodes: tuple[int, ...]) -> list[list[int]]:
        """A share goes to the fullest device, which keeps the others whole."""
        machine, found = self._machine, {}
        if not self._fit.devices_wanted(wanted).item(self._column):
            return [[]]
        free = self._fit.block.device_free[:, self._column].tolist()
        for at in self._available[wanted.kind]:
            device = machine.devices[at]
            is_far = wanted.policy != "any" and device.node not in nodes
            if not (is_far and wanted.policy == "required"):
                found[at] = device.id not in self._own_devices, is_far, free[at]
        ranked = sorted(found, key=found.__getitem__)
        if wanted.devices > 1:
            return [ranked[: wanted.devices]]
        unlike: dict[object, list[int]] = {}
        for at in ranked:
            unlike.setdefault((found[at], machine.devices[at][2:]), [at])
        return list(unlike.values())

    def _rank(self, position: int, preferred: int) -> tuple[bool, int, int, bool, float]:
        need, machine = self._need, self._machine
        near = sum([min(wanted, by_node[position]) for wanted, by_node in self._near])
        in_the_way = position in self._with_free_devices
        # A VM over several nodes takes the emptiest, or it could leave room on too few of them.
        sign = -1 if self._spreads or need.nodes > 1 else 1
        is_new = machine.nodes[position].id not in self._own_nodes
        return is_new, -near, in_the_way, position != preferred, sign * self._room(position)

    def _room(self, position: int) -> float:
        """How many times over a node holds its part of the VM."""
        need, block, times = self._need, self._fit.block, inf
        for name, amount in need.first.items():
            free = block.free.item(block.index[name], position, self._column)
            if name == MEMORY and need.page_kb:
                free *= need.page_kb == "any"
                for size in need.page_sizes(block.shape.page_sizes):
                    at = block.index[f"{PAGES}{size}"]
                    free += block.free.item(at, position, self._column) * size >> 10
            times = min(times, free / amount)
        return times

    def _guest_order(self, position: int) -> tuple[int, int]:
        node, own = self._machine.nodes[position].id, self._own_nodes
        return own.index(node) if node in own else len(own), position
