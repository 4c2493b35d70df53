"""One host's hardware, and what is held of it.

A fleet has few models of host, so what they are made of is shared between them.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from pydantic_core import to_json

from scheduler_worker.contract import topology
from scheduler_worker.contract.hosts import Host
from scheduler_worker.contract.inventory import Inventory
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.columns import ABSENT, Stock, stock_of
from scheduler_worker.engine.state.hardware.counters import (
    DEVICE,
    NODE,
    THREAD,
    node_inventory,
)

PAIRED, WHOLE = "paired", "whole"
"""Free threads that have a free sibling; cores that are wholly free."""

_MODELS_SHARED = 1024
Cores = tuple[tuple[int, ...], ...]


class Node(NamedTuple):
    id: int
    stocks: Mapping[str, Stock]
    """As `node_inventory` names them."""


class Threads(NamedTuple):
    """Each thread is a bit of one number, which is far smaller than a counter for each."""

    cores: tuple[Cores, ...]
    """For each node."""
    starts: tuple[int, ...]
    """For each node, the position of its first thread. The others follow, core by core."""
    firsts: tuple[Mapping[int, int], ...]
    """For each node, by a core's number of threads: the bits of such cores' first threads."""
    by_counter: Mapping[str, tuple[int, int]]
    """A thread's bit, and the position of its node."""


class Device(NamedTuple):
    id: str
    kind: str
    node: int
    """The position of its node in the host; -1 if unknown."""
    shareable: bool
    model: int
    """The same for devices of the same kind and attributes."""


class Size(NamedTuple):
    """What the cost of working on a host follows from."""

    counters: int
    """The most that its hardware adds to its account."""
    cores: int
    """On one node."""
    siblings: int
    """In one core."""


class Machine:
    """Nodes and devices are known by their positions in the host's definition."""

    __slots__ = ("_held", "_used", "device_at", "devices", "node_at", "nodes", "threads")

    def __init__(self, host: Host) -> None:
        self.nodes, self.node_at = _nodes(
            tuple([(node.id, tuple(node_inventory(node).items())) for node in host.numa])
        )
        self.threads = _threads(tuple([tuple(map(tuple, node.cores)) for node in host.numa]))
        position = {node.id: at for at, node in enumerate(host.numa)}
        self.devices, self.device_at = _devices(
            tuple(
                Device(
                    d.id,
                    d.kind,
                    -1 if d.numa is None else position.get(d.numa, -1),
                    d.shareable,
                    _model_of(d),
                )
                for d in host.devices
            )
        )
        self._held = 0
        self._used: dict[str, int] = {}
        """Every counter in use, but for the threads that are held just once."""

    @property
    def size(self) -> Size:
        widest = max((width for each in self.threads.firsts for width in each), default=1)
        cores = max(map(len, self.threads.cores), default=0)
        counters = len(self.node_at) + len(self.threads.by_counter) + len(self.devices)
        return Size(counters, cores, widest)

    def is_made_like(self, other: "Machine") -> bool:
        ours, theirs = ((m.nodes, m.threads.cores, m.devices) for m in (self, other))
        return ours == theirs

    def used(self, counter: str) -> int:
        if counter in self._used:
            return self._used[counter]
        thread = self.threads.by_counter.get(counter)
        return ONE if thread and self._held & thread[0] else 0

    def usage(self) -> dict[str, int]:
        held = self._held
        threads = self.threads.by_counter.items() if held else ()
        return {counter: ONE for counter, (bit, _) in threads if held & bit} | self._used

    def set_used(self, counter: str, amount: int) -> None:
        if thread := self.threads.by_counter.get(counter):
            self._held = self._held | thread[0] if amount > 0 else self._held & ~thread[0]
        if amount and not (thread and amount == ONE):
            self._used[counter] = amount
        else:
            self._used.pop(counter, None)

    def limit(self, counter: str) -> int | None:
        """None if it has none, or is not one of a node, thread or device."""
        if not counter.startswith(NODE):
            return ONE if counter.startswith((THREAD, DEVICE)) else None
        if counter not in self.node_at:
            return 0
        stock = self.nodes[self.node_at[counter]].stocks[counter.split("/", 2)[2]]
        return stock.capacity if stock.is_enforced else None

    def overfull(self) -> Iterator[tuple[str, int, int]]:
        """Each counter that is past its limit, with its usage and that limit."""
        for counter, used in self._used.items():
            if (limit := self.limit(counter)) is not None and used > limit:
                yield counter, used, limit

    def free(self, position: int) -> dict[str, int]:
        """What more a node could give to all VMs together: by its stocks, PAIRED and WHOLE."""
        node, used = self.nodes[position], self._used
        prefix = f"{NODE}{node.id}/"
        free = {
            name: max(0, capacity - floor - used.get(prefix + name, 0))
            for name, (capacity, _, floor) in node.stocks.items()
        }
        if firsts := self.threads.firsts[position]:
            threads = single = whole = 0
            for width, cores in firsts.items():
                some, several, every = 0, 0, cores  # the cores with so many threads free
                for sibling in range(width):
                    left = cores & ~(self._held >> sibling)
                    some, several, every = some | left, several | some & left, every & left
                    threads += left.bit_count()
                single, whole = single + (some ^ several).bit_count(), whole + every.bit_count()
            free["pcpu"] = min(free["pcpu"], threads * ONE)
            free[PAIRED], free[WHOLE] = (threads - single) * ONE, whole * ONE
        return free

    def largest(self, position: int, name: str) -> int:
        """The most of one of those that a single VM may take."""
        return (
            self.nodes[position]
            .stocks.get("pcpu" if name in (PAIRED, WHOLE) else name, ABSENT)
            .largest
        )

    def held_on(self, position: int) -> int:
        """A bit for each of a node's threads, core by core, that is set if the thread is held."""
        start, *later = self.threads.starts[position : position + 2]
        return (self._held & (1 << later[0]) - 1 if later else self._held) >> start

    def device_free(self, position: int) -> int:
        return max(0, ONE - self._used.get(DEVICE + self.devices[position].id, 0))


def _model_of(device: topology.Device) -> int:
    text = to_json([device.kind, sorted(device.attributes.items())])
    return int.from_bytes(blake2b(text, digest_size=8).digest()) >> 1


@lru_cache(_MODELS_SHARED)
def _nodes(
    inventories: tuple[tuple[int, tuple[tuple[str, Inventory], ...]], ...],
) -> tuple[tuple[Node, ...], Mapping[str, int]]:
    """With the position of the node that each counter is of."""
    nodes = tuple(Node(id_, {r: stock_of(n) for r, n in stock}) for id_, stock in inventories)
    return nodes, _node_positions(tuple((node.id, tuple(node.stocks)) for node in nodes))


@lru_cache(_MODELS_SHARED)
def _node_positions(names: tuple[tuple[int, tuple[str, ...]], ...]) -> Mapping[str, int]:
    return {f"{NODE}{id_}/{r}": at for at, (id_, stocks) in enumerate(names) for r in stocks}


@lru_cache(_MODELS_SHARED)
def _threads(cores: tuple[Cores, ...]) -> Threads:
    by_counter: dict[str, tuple[int, int]] = {}
    starts, firsts = [], tuple(Counter[int]() for _ in cores)
    for position, own in enumerate(cores):
        starts.append(len(by_counter))
        for core in own:
            firsts[position][len(core)] += 1 << len(by_counter)
            for thread in core:
                by_counter[f"{THREAD}{thread}"] = 1 << len(by_counter), position
    return Threads(cores, tuple(starts), firsts, by_counter)


@lru_cache(_MODELS_SHARED)
def _devices(devices: tuple[Device, ...]) -> tuple[tuple[Device, ...], Mapping[str, int]]:
    return devices, {DEVICE + each.id: position for position, each in enumerate(devices)}
