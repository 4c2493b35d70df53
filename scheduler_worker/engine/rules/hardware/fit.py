"""Which hosts' nodes and devices meet a need. It is exact, and works on a block at a time."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial, reduce
from itertools import combinations
from operator import and_, or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.hardware.need import DeviceNeed, Need
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.blocks import Block
from scheduler_worker.engine.state.hardware.counters import DEVICE, MEMORY, PAGES, page_count
from scheduler_worker.engine.state.hardware.machine import PAIRED, WHOLE

Counts = NDArray[Any]


class Fit:
    """Arrays are by node or device, and then by the block's column."""

    def __init__(self, need: Need, block: Block, fleet: Fleet, *, if_empty: bool) -> None:
        self.need, self.block, self._fleet, self._if_empty = need, block, fleet, if_empty
        self._room = block.empty if if_empty else block.room
        self.rows = rows_of(block, fleet)
        self._near: dict[str, Counts] = {}
        self._wanted: dict[str, Counts] = {}
        self._flips, self._changes = block.flips, fleet.hosts.changes

    def is_outdated(self) -> bool:
        """What it keeps follows from `with_room`, but for `sums` where any memory will do."""
        if self.need.page_kb == "any":
            return self._changes != self._fleet.hosts.changes
        return self._flips != self.block.flips

    @cached_property
    def hosts(self) -> Mask:
        need, shape = self.need, self.block.shape
        if need.nodes > shape.nodes or (need.names_devices and not shape.devices):
            return np.zeros(len(self.block), bool)
        passes = self._has_nodes() if need.nodes else np.ones(len(self.block), bool)
        for each in need.devices if shape.devices else ():
            if each.policy != "required":
                passes &= self.has_devices(each)
        return passes

    @cached_property
    def devices(self) -> dict[str, Mask]:
        """By kind, those that would do and are free enough."""
        return {each.kind: self._available(each) for each in self.need.devices}

    @cached_property
    def nodes(self) -> Mask:
        """Those that could be one of the VM's."""
        need = self.need
        return self.first_nodes if need.is_even or need.nodes == 1 else self.holding(need.share, 0)

    @cached_property
    def first_nodes(self) -> Mask:
        return self.holding(self.need.first, self.need.emulator)

    @cached_property
    def sums(self) -> list[tuple[Counts, Counts]]:
        """What the VM's nodes must have between them: each node's count, and the least in all."""
        need = self.need
        found = [
            (self.near(each), self.devices_wanted(each))
            for each in need.devices
            if each.policy == "required"
        ]
        if need.page_kb == "any" and not self._if_empty:
            # Only so many may fall back on ordinary memory, of which the host has its own limit.
            ordinary = self._fleet.hardware.ordinary_free(self.rows) // need.first[MEMORY]
            found.append((self.in_pages() >= need.first[MEMORY], need.nodes - ordinary.clip(0)))
        return found

    def offer(self, resource: str, emulator: int = 0) -> Amounts:
        """The most of a resource that each node could give, in the form that is needed."""
        need, offer = self.need, self._of(resource)
        if resource == MEMORY and need.page_kb:
            return np.maximum(self.in_pages(), offer) if need.page_kb == "any" else self.in_pages()
        if resource != "pcpu":
            return offer
        if need.threads == "isolate":
            offer = np.minimum(offer, self._of(WHOLE))
        if emulator:
            offer = offer - emulator
        return np.minimum(offer, self._of(PAIRED)) if need.threads == "require" else offer

    def in_pages(self) -> Amounts:
        """The most memory that each node could give in pages of one size."""
        sizes = self.need.page_sizes(self.block.shape.page_sizes)
        each = [self._of(f"{PAGES}{size}") * size >> 10 for size in sizes]
        most: Amounts = (
            each[0] if len(each) == 1 else np.maximum.reduce([*each, 0 * self._of(MEMORY)])
        )
        return most

    def largest_share(self, each: DeviceNeed) -> Amounts:
        free = ONE if self._if_empty else self.block.device_free
        shares = suitable(each, self.block, self._fleet) * free
        most: Amounts = shares.max(axis=0, initial=0).astype(np.int64)
        return most

    def has_devices(self, each: DeviceNeed) -> Mask:
        """Whether a host has enough of them, wherever they are."""
        return count(self.devices[each.kind]) >= self.devices_wanted(each)

    def devices_wanted(self, each: DeviceNeed) -> Counts:
        """For each host. One that has a plain amount of the kind is asked for none, if it may."""

        def build() -> Counts:
            of_its_kind = suitable(
                each._replace(constraints=(), amount=ONE), self.block, self._fleet
            )
            asked = any_of(of_its_kind) | each.is_stated
            return (asked * min(each.devices, 2**15 - 1)).astype(np.int16)

        if each.kind not in self._wanted:
            key = ("devices wanted", each, self.block.shape)
            self._wanted[each.kind] = self._fleet.cached(key, build)
        return self._wanted[each.kind]

    def near(self, each: DeviceNeed) -> Counts:
        """How many available devices each node has."""
        if each.kind not in self._near:
            self._near[each.kind] = count(self.devices[each.kind] & self.attached, axis=1)
        return self._near[each.kind]

    @property
    def attached(self) -> Mask:
        """By node, device and host: whether the device is on the node."""

        def build() -> Mask:
            positions = np.arange(self.block.shape.nodes, dtype=np.int8)
            attached: Mask = self.block.device_node == positions[:, None, None]
            return attached

        return self._fleet.cached(("attached", self.block.shape), build)

    def _of(self, name: str) -> Amounts:
        room: Amounts = self._room[self.block.index[name]]
        return room

    def _has(self, name: str, amount: int) -> Mask:
        return self._of(name) >= amount if self._if_empty else self.block.with_room(name, amount)

    def holding(self, part: dict[str, int], emulator: int) -> Mask:
        """The nodes whose `offer` is enough, found by comparisons alone, which are far quicker."""
        need, tests = self.need, []
        for resource, amount in part.items():
            if resource == MEMORY and need.page_kb:
                sizes = need.page_sizes(self.block.shape.page_sizes)
                ways = [self._has(f"{PAGES}{size}", page_count(amount, size)) for size in sizes]
                ways += [self._has(MEMORY, amount)] if need.page_kb == "any" else []
                tests.append(reduce(or_, ways) if ways else np.zeros(self._room.shape[1:], bool))
            elif resource == "pcpu":
                tests.append(self._has(resource, amount + emulator))
                if need.threads == "isolate":
                    tests.append(self._has(WHOLE, amount + emulator))
                elif need.threads == "require":
                    tests.append(self._has(PAIRED, amount))
            else:
                tests.append(self._has(resource, amount))
        return reduce(and_, tests) if tests else np.ones(self._room.shape[1:], bool)

    def _available(self, each: DeviceNeed) -> Mask:
        would_do = suitable(each, self.block, self._fleet)
        return would_do if self._if_empty else would_do & self.block.with_room(DEVICE, each.each)

    def _has_nodes(self) -> Mask:
        wanted, first = self.need.nodes, self.first_nodes
        if wanted == 1:
            for counts, least in self.sums:
                first = first & (counts >= least)
            return any_of(first)
        if not self.sums:
            enough = count(self.nodes) >= wanted
            return enough if self.need.is_even else enough & any_of(first)
        sets = _node_sets(self.block.shape.nodes, wanted)
        passes: Mask = np.logical_and(self.nodes[sets].all(axis=1), first[sets].any(axis=1))
        for counts, least in self.sums:
            passes &= counts[sets].sum(axis=1, dtype=np.int16) >= least
        return any_of(passes)


class Fits(dict[Block, Fit]):
    """A need's fit in each block. Most charges change none, so they are kept between decisions."""

    def __init__(self, need: Need, fleet: Fleet, *, if_empty: bool) -> None:
        self._need, self._fleet = need, fleet
        self._fit = partial(Fit, need, fleet=fleet, if_empty=if_empty)
        super().__init__({block: self._fit(block) for block in fleet.hardware.blocks.values()})
        self._hosts: Mask | None = None
        self.nbytes = len(fleet.hosts) + sum(
            len(block) * (1 + 2 * nodes + len(need.devices) * (nodes + devices))
            for (nodes, _, devices), block in fleet.hardware.blocks.items()
        )

    def catch_up(self) -> None:
        for block, fit in self.items():
            if fit.is_outdated():
                self[block] = now = self._fit(block)
                if self._hosts is not None and len(differ := (now.hosts != fit.hosts).nonzero()[0]):
                    self._hosts = self._hosts.copy()  # a caller may still have it
                    self._hosts[now.rows[differ]] = now.hosts[differ]

    def hosts(self) -> Mask:
        """Those of the whole fleet that meet the need. Do not change it."""
        if self._hosts is None:
            plain_will_do = not (self._need.nodes or self._need.names_devices)
            self._hosts = by_host(self, lambda fit: fit.hosts, plain_will_do, self._fleet)
        return self._hosts


def fits(need: Need, fleet: Fleet, *, if_empty: bool = False) -> Fits:
    """It holds until anything is charged."""
    found = fleet.cached((need, if_empty), lambda: Fits(need, fleet, if_empty=if_empty))
    found.catch_up()
    return found


def by_host(
    found: dict[Block, Fit], read: Callable[[Fit], NDArray[Any]], otherwise: Any, fleet: Fleet
) -> NDArray[Any]:
    """A value for each host, in its row. `otherwise` is for hosts without hardware."""
    values = np.full(len(fleet.hosts), otherwise)
    for fit in found.values():
        values[fit.rows] = read(fit)
    return values


def rows_of(block: Block, fleet: Fleet) -> Rows:
    rows = fleet.hosts.rows
    return fleet.cached(
        ("rows of", block.shape),
        lambda: np.fromiter(map(rows.__getitem__, block.columns), np.intp, len(block)),
    )


def suitable(each: DeviceNeed, block: Block, fleet: Fleet) -> Mask:
    """The devices that would do if they were free."""
    is_share, is_possible = each.amount < ONE, each.amount < ONE or not each.amount % ONE

    def build() -> Mask:
        models = fleet.device_models
        passes = models.hosts.column(each.kind).present & is_possible
        for condition in each.constraints:
            passes &= meeting(condition, models)
        numbers = models.cached("numbers", lambda: np.array(models.hosts.names, np.int64))
        found = np.isin(block.device_model, numbers[passes])
        return found & block.shareable if is_share else found

    key = ("suitable", each.kind, each.constraints, is_share, is_possible, block.shape)
    return fleet.cached(key, build)


def count(mask: Mask, axis: int = 0) -> Counts:
    """Adding bytes is many times quicker than counting booleans."""
    counts: Counts = np.add.reduce(
        mask.view(np.uint8), axis, np.uint8 if mask.shape[axis] < 256 else np.int16
    )
    return counts


def any_of(mask: Mask) -> Mask:
    """For each host, whether it holds of any of its nodes or devices."""
    found: Mask = np.logical_or.reduce(mask, 0)
    return found


@lru_cache(16)
def _node_sets(nodes: int, wanted: int) -> Rows:
    return np.array([*combinations(range(nodes), wanted)], np.intp).reshape(-1, wanted)
