"""Hosts of one shape, with their nodes and devices as arrays. The last axis is the host.

So a test of every node is one comparison, and one very wide host widens no other's rows.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.hardware.counters import DEVICE, PAGES
from scheduler_worker.engine.state.hardware.machine import PAIRED, WHOLE, Machine

_MOST_AMOUNTS = 16
_ARRAYS = ("free", "room", "empty", "device_free", "device_node", "device_model", "shareable")


class Shape(NamedTuple):
    nodes: int
    page_sizes: tuple[int, ...]
    """The largest first."""
    devices: int
    """Rounded up to a power of two, to keep the shapes few."""


def shape_of(machine: Machine) -> Shape:
    names = {name for node in machine.nodes for name in node.stocks if name.startswith(PAGES)}
    sizes = sorted((int(name.removeprefix(PAGES)) for name in names), reverse=True)
    count = len(machine.devices)
    return Shape(len(machine.nodes), tuple(sizes), count and 1 << (count - 1).bit_length())


class Block:
    def __init__(self, shape: Shape, machines: Mapping[str, Machine]) -> None:
        """The machines are taken to be unused."""
        self.shape = shape
        self.columns = {name: column for column, name in enumerate(machines)}
        names = (*NODE_RESOURCES, PAIRED, WHOLE, *(f"{PAGES}{size}" for size in shape.page_sizes))
        self.index = {name: at for at, name in enumerate(names)}
        self.free = np.zeros((len(names), shape.nodes, len(machines)), np.int64)
        """By `index` and node: `Machine.free`."""
        self.room = self.free.copy()
        """Of that, the most that one VM may take."""
        self._with_room: defaultdict[str, dict[int, Mask]] = defaultdict(dict)
        self.flips = 0
        """While this stays the same, so does every answer that `with_room` has given."""
        self.device_free = np.zeros((shape.devices, len(machines)), np.int16)
        self.device_node = np.full(self.device_free.shape, -1, np.int8)
        self.device_model = np.full(self.device_free.shape, -1, np.int64)
        self.shareable = np.zeros(self.device_free.shape, bool)
        for column, machine in enumerate(machines.values()):
            for position in range(shape.nodes):
                self.read_node(column, machine, position)
            for at, device in enumerate(machine.devices):
                self.device_node[at, column] = device.node
                self.device_model[at, column] = device.model
                self.shareable[at, column] = device.shareable
                self.read_device(column, machine, at)
        self.empty = self.room.copy()
        """What `room` would be if nothing were in use."""

    def __len__(self) -> int:
        return len(self.columns)

    def with_room(self, name: str, amount: int) -> Mask:
        """The nodes whose `room` is at least so much or, for DEVICE, the devices with so much free.

        VMs come in few sizes, and a mask is an eighth as much to read as the amounts.
        It is kept up to date, so do not change it.
        """
        known = self._with_room[name]
        if amount not in known:
            if len(known) == _MOST_AMOUNTS:
                del known[next(iter(known))]
                self.flips += 1
            room = self.device_free if name == DEVICE else self.room[self.index[name]]
            known[amount] = room >= amount
        return known[amount]

    def read_node(self, column: int, machine: Machine, position: int) -> None:
        for name, free in machine.free(position).items():
            if self.free.item(at := (self.index[name], position, column)) != free:
                room = min(free, machine.largest(position, name))
                self._flip(name, (position, column), self.room.item(at), room)
                self.free[at], self.room[at] = free, room

    def read_device(self, column: int, machine: Machine, position: int) -> None:
        at, free = (position, column), machine.device_free(position)
        self._flip(DEVICE, at, self.device_free.item(at), free)
        self.device_free[at] = free

    def _flip(self, name: str, at: tuple[int, int], before: int, room: int) -> None:
        for amount, mask in self._with_room[name].items():
            if (before >= amount) != (room >= amount):
                mask[at] = room >= amount
                self.flips += 1

    def extend(self, other: "Block") -> None:
        self._with_room.clear()
        self.columns |= {name: len(self) + column for name, column in other.columns.items()}
        for name in _ARRAYS:
            setattr(self, name, np.concatenate([getattr(self, name), getattr(other, name)], -1))

    def remove(self, names: Collection[str]) -> None:
        self._with_room.clear()
        gone = [self.columns.pop(name) for name in names]
        self.columns = {name: column for column, name in enumerate(self.columns)}
        for name in _ARRAYS:
            setattr(self, name, np.ascontiguousarray(np.delete(getattr(self, name), gone, -1)))
