"""A demand's amounts, laid out as its `numa` and `devices` say."""

from collections.abc import Mapping
from functools import cached_property
from math import gcd
from typing import NamedTuple

from scheduler_worker.contract.hardware import DevicePolicy
from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.rules.demand import Condition, Demand, DeviceTests, Layout
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY


class DeviceNeed(NamedTuple):
    kind: str
    amount: int
    constraints: tuple[Condition, ...]
    policy: DevicePolicy
    """`any` if the VM has no nodes to be near."""
    is_stated: bool
    """If not, a host that has only a plain amount of the kind will do."""

    @property
    def each(self) -> int:
        """How much it takes of a device."""
        return min(self.amount, ONE)

    @property
    def devices(self) -> int:
        return -(-self.amount // ONE)


class Need:
    """One is made for each kind of demand, so it is known by its identity."""

    def __init__(self, demand: Demand, kinds: Mapping[str, int]) -> None:
        rules, resources = demand.hardware, demand.resources
        self.numa = rules.numa if rules else None
        self.nodes = self.numa.nodes if self.numa else 0
        self.emulator = emulator_cost(rules) if "pcpu" in resources else 0
        self.share: dict[str, int] = {}
        """What it takes of each node, without the emulator's thread."""
        self.first: dict[str, int] = {}
        """Of the first, which has the remainder if it was adopted with uneven nodes."""
        for name in NODE_RESOURCES if self.numa else ():
            if amount := resources.get(name, 0) - (self.emulator if name == "pcpu" else 0):
                step = self.step(name, amount)
                self.share[name] = (
                    amount // (step * self.nodes) * step if self.nodes > 1 else amount
                )
                self.first[name] = amount - self.share[name] * (self.nodes - 1)
        self.memory = resources.get(MEMORY, 0)
        stated = {each.kind: each for each in (rules.devices if rules else ())}
        self.devices: list[DeviceNeed] = []
        for kind, amount in resources.items():
            if kind in stated or kind in kinds:
                _, tests, policy = stated.get(kind, DeviceTests(kind, (), "preferred"))
                policy = policy if self.numa else "any"
                self.devices.append(DeviceNeed(kind, amount, tests, policy, kind in stated))
        self.names_devices = any(each.is_stated for each in self.devices)
        """If so, no plain amount will do."""
        self._page_sizes: dict[tuple[int, ...], list[int]] = {}

    @cached_property
    def page_kb(self) -> int | str | None:
        return self.numa.page_kb if self.numa and self.memory else None

    @cached_property
    def threads(self) -> str:
        return self.numa.threads if self.numa else "prefer"

    @cached_property
    def is_even(self) -> bool:
        """Whether its first node is like the others."""
        return self.first == self.share and not self.emulator

    def total(self, name: str) -> int:
        return self.first.get(name, 0) + self.share.get(name, 0) * (self.nodes - 1)

    def page_sizes(self, sizes: tuple[int, ...]) -> list[int]:
        """Those of some sizes that it accepts, and that its memory is whole pages of."""
        if sizes not in self._page_sizes:
            common, wanted = gcd(self.first[MEMORY], self.share[MEMORY]) * 1024, self.page_kb
            self._page_sizes[sizes] = [
                n for n in sizes if wanted in (n, "large", "any") and not common % (n * ONE)
            ]
        return self._page_sizes[sizes]

    def step(self, name: str, amount: int) -> int:
        """What a node's part of an amount is a multiple of."""
        if name == MEMORY and self.numa and isinstance(self.numa.page_kb, int):
            return max(ONE, self.numa.page_kb * ONE // 1024)
        return 1 if amount % ONE else ONE


def emulator_cost(layout: Layout | None) -> int:
    """In `pcpu`."""
    return ONE if layout and layout.numa and layout.numa.emulator == "isolate" else 0


def ordinary_memory_of(demand: Demand) -> int:
    """Its memory, unless that may be in huge pages."""
    numa = demand.hardware and demand.hardware.numa
    return 0 if numa and numa.page_kb else demand.resources.get(MEMORY, 0)


def need_of(demand: Demand, fleet: Fleet) -> Need | None:
    """None for a demand that takes only amounts, on whichever host."""
    kinds = fleet.hardware.kinds
    if demand.hardware is None and (not kinds or kinds.keys().isdisjoint(demand.resources)):
        return None
    # One decision asks many times, and its key is slow to look up.
    latest: tuple[Demand, Need] | None = fleet.hardware.worked_out.get(Need)
    if latest is None or latest[0] is not demand:
        key = ("need", demand.hardware, *demand.resources.items())
        latest = demand, fleet.cached(key, lambda: Need(demand, kinds))
        fleet.hardware.worked_out[Need] = latest
    return latest[1]
