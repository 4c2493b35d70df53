"""What hosts have free, of the resources that the cell's kinds of VM ask for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.rules.hardware.fit import rows_of, suitable
from scheduler_worker.engine.rules.hardware.need import DeviceNeed
from scheduler_worker.engine.rules.waste.kinds import Kinds
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Mask, Rows
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.blocks import Block
from scheduler_worker.engine.state.hardware.counters import MEMORY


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
    """The last axis is the host."""

    amounts: Amounts
    """By resource."""
    nodes: Amounts
    """By resource and node."""
    devices: dict[str, Devices]


class Reader:
    """It holds until a host is redefined, or the kinds ask for other resources."""

    def __init__(self, kinds: Kinds, fleet: Fleet) -> None:
        self._fleet, self._kinds = fleet, kinds
        self._blocks = [None, *fleet.hardware.blocks.values()]
        self._places = np.zeros((2, len(fleet.hosts)), np.intp)
        """For each host, which of those it is in, and its column there."""
        for number, block in enumerate(fleet.hardware.blocks.values(), 1):
            own = rows_of(block, fleet)
            self._places[0, own], self._places[1, own] = number, np.arange(len(own))
        self._beside_free = _beside_free(kinds.of_host.resources, fleet)
        self._amounts = np.empty_like(self._beside_free)
        """By host and resource. One host's are side by side, which is the quickest to read."""
        self.nbytes = self._places.nbytes + 2 * self._amounts.nbytes

    def by_shape(self, rows: Rows) -> list[Hosts]:
        numbers, columns = self._places.take(rows, axis=1)
        if len(shapes := sorted(set(numbers.tolist()))) == 1:
            return [Hosts(rows, self._blocks[shapes[0]], columns, slice(None))]
        members = ((number, (numbers == number).nonzero()[0]) for number in shapes)
        return [Hosts(rows[own], self._blocks[n], columns[own], own) for n, own in members]

    def free(self, hosts: Hosts) -> Free:
        """Call `update` first for any whose usage has changed."""
        rows, block, columns, _ = hosts
        amounts, names = self._amounts.take(rows, axis=0).T, self._kinds.of_node.resources
        nodes = np.zeros((len(names), block.shape.nodes if block else 0, len(rows)), np.int64)
        devices = {}
        if block:
            for at, name in enumerate(names):
                if name in block.index:
                    block.free[block.index[name]].take(columns, 1, nodes[at], "clip")
            for name in self._kinds.of_devices if block.shape.devices else ():
                present = _of_kind(name, block, self._fleet).take(columns, axis=1)
                free = block.device_free.take(columns, axis=1) * present
                devices[name] = Devices(free, present, block.shareable.take(columns, axis=1))
        return Free(amounts, nodes, devices)

    def update(self, rows: Rows) -> None:
        table, hardware = self._fleet.hosts, self._fleet.hardware
        for at, name in enumerate(self._kinds.of_host.resources):
            amounts = table.column(name).free[rows] + self._beside_free[rows, at]
            if name == MEMORY:
                amounts = np.minimum(amounts, hardware.ordinary_free(rows))
            self._amounts[rows, at] = amounts

    def update_one(self, row: int) -> tuple[list[int], list[list[tuple[int, bool]]]]:
        """As `update` and `free` in plain numbers, which for one host is several times as quick.

        Its amounts and its nodes'; then by kind, each device's free share and if it is shareable.
        """
        table, hardware, kinds = self._fleet.hosts, self._fleet.hardware, self._kinds
        amounts: list[int] = self._beside_free[row].tolist()
        for at, name in enumerate(kinds.of_host.resources):
            amounts[at] += table.column(name).free.item(row)
            if name == MEMORY:
                amounts[at] = min(amounts[at], int(hardware.ordinary_free(row)))
        self._amounts[row] = amounts
        block, column = self._blocks[self._places.item(0, row)], self._places.item(1, row)
        if not block:
            return amounts, []
        nodes = block.free[:, :, column].tolist()
        for name in kinds.of_node.resources:
            amounts += nodes[block.index[name]] if name in block.index else [0] * block.shape.nodes
        devices = []
        for name in kinds.of_devices if block.shape.devices else ():
            arrays = block.device_free, block.shareable, _of_kind(name, block, self._fleet)
            each = zip(*[array[:, column].tolist() for array in arrays], strict=True)
            devices.append(
                [(free, shared) if there else (0, False) for free, shared, there in each]
            )
        return amounts, devices


def _beside_free(resources: tuple[str, ...], fleet: Fleet) -> Amounts:
    """By host and resource, what to add to a column's `free` for the amount that VMs can have."""
    found = np.empty((len(fleet.hosts), len(resources)), np.int64)
    for at, name in enumerate(resources):
        column = fleet.hosts.column(name)
        # Placing a VM here or there changes nothing for what comes from a pool.
        lacking = UNLIMITED if name in fleet.pools.resources else 0
        found[:, at] = np.where(column.present, -column.floor, lacking)
    return found


def _of_kind(kind: str, block: Block, fleet: Fleet) -> Mask:
    return suitable(DeviceNeed(kind, ONE, (), "any", is_stated=False), block, fleet)
