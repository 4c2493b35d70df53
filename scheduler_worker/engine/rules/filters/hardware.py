"""The VM's amounts must lie on the host's nodes and devices as it asks.

One check decides. Those before it are its parts, so that a refusal can say which is lacking.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from scheduler_worker.contract.fields import from_milli
from scheduler_worker.contract.sizes import spell_beside, spell_exactly
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.fit import Fit, by_host, count, fits
from scheduler_worker.engine.rules.hardware.need import (
    DeviceNeed,
    Need,
    need_of,
    ordinary_memory_of,
)
from scheduler_worker.engine.rules.rule import Check, Detail, Filter, Stage
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import UNLIMITED, Amounts, Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.blocks import Block
from scheduler_worker.engine.state.hardware.counters import MEMORY, ORDINARY
from scheduler_worker.engine.state.world import World

_TOGETHER = "room on the same NUMA nodes"


@dataclass(frozen=True)
class Short(Detail):
    _resource: str
    needed: float
    available: float
    text: str
    """What is available, in words."""

    def __str__(self) -> str:
        return f"needs {spell_exactly(self._resource, self.needed)}, has {self.text}"


@dataclass(frozen=True)
class Apart(Detail):
    def __str__(self) -> str:
        return "has each part, but not on the same nodes"


def most_on_nodes(fit: Fit, resource: str, able: Mask | None = None) -> Amounts:
    """For each host, the most that each of the VM's nodes could have, among those that are able."""
    need, offer = fit.need, fit.offer(resource)
    if need.nodes > len(offer):
        return np.zeros(len(fit.block), np.int64)
    first = fit.offer(resource, need.emulator)
    if able is not None:
        offer, first = offer * able, first * able
    nth = np.sort(offer, axis=0)[-need.nodes] if need.nodes > 1 else offer.max(axis=0)
    most: Amounts = np.minimum(nth, first.max(axis=0)).clip(0)
    return most


def most_of_devices(found: dict[Block, Fit], each: DeviceNeed, fleet: Fleet) -> Amounts:
    """For each host, the whole devices that it could give or, for a share, the largest."""

    def most(fit: Fit) -> Amounts:
        is_whole = each.amount >= ONE
        has = count(fit.devices[each.kind]) * np.int64(ONE) if is_whole else fit.largest_share(each)
        return np.where(fit.devices_wanted(each) > 0, has, UNLIMITED)

    return by_host(found, most, 0 if each.is_stated else UNLIMITED, fleet)


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    fleet = world.fleet
    if need := need_of(demand, fleet):
        yield _deciding(need, fleet, if_empty=False)
    if fleet.hardware.paged and (memory := ordinary_memory_of(demand)):
        yield _short(ORDINARY, memory, fleet.hardware.ordinary_free(), "{} free")


def _room_parts(demand: Demand, world: World) -> Iterator[Check]:
    if need := need_of(demand, world.fleet):
        yield from _parts(need, world.fleet, if_empty=False)


def _size_checks(demand: Demand, world: World) -> Iterator[Check]:
    fleet = world.fleet
    if need := need_of(demand, fleet):
        if need.nodes:
            found = fits(need, fleet, if_empty=True)
            nodes = by_host(found, lambda fit: np.array(fit.block.shape.nodes * ONE), 0, fleet)
            yield _short("NUMA nodes", need.nodes * ONE, nodes, "{}")
        yield from _parts(need, fleet, if_empty=True)
        yield _deciding(need, fleet, if_empty=True)
    if fleet.hardware.paged and (memory := ordinary_memory_of(demand)):
        yield _short(ORDINARY, memory, fleet.hardware.ordinary_capacity(), "{} in all")


def _deciding(need: Need, fleet: Fleet, *, if_empty: bool) -> Check:
    passes = fits(need, fleet, if_empty=if_empty).hosts()
    return Check(_TOGETHER, passes, lambda row: Apart(), _TOGETHER)


def _parts(need: Need, fleet: Fleet, *, if_empty: bool) -> Iterator[Check]:
    found, free = fits(need, fleet, if_empty=if_empty), "" if if_empty else " free"
    where = "one NUMA node" if need.nodes == 1 else f"each of {need.nodes} NUMA nodes"
    for resource, amount in need.share.items():
        if amount:
            most = by_host(found, partial(most_on_nodes, resource=resource), 0, fleet)
            on = "a node" if need.nodes == 1 else f"each of {need.nodes} nodes"
            yield _short(
                f"{_form(resource, need)} on {where}", amount, most, f"at most {{}}{free} on {on}"
            )
    for each in need.devices:
        most = most_of_devices(found, each, fleet)
        tests = " and ".join(test.text for test in each.constraints)
        if each.amount < ONE:
            text, has = f"{each.kind} on one shareable device", f"at most {{}}{free} on one"
        else:
            text, has = f"whole {each.kind} devices", f"{{}} whole{' and free' if free else ''}"
        yield _short(f"{text} with {tests}" if tests else text, each.amount, most, has)


def _form(resource: str, need: Need) -> str:
    if resource == MEMORY and need.page_kb not in (None, "any"):
        return f"{resource} in {'huge' if need.page_kb == 'large' else f'{need.page_kb} KiB'} pages"
    if resource != "pcpu":
        return resource
    form = {"require": " as sibling threads", "isolate": " as whole cores"}.get(need.threads, "")
    return f"pcpu{form}{' and an emulator thread' if need.emulator else ''}"


def _short(text: str, needed: int, most: Amounts, has: str) -> Check:
    def detail(row: int) -> Detail:
        available = from_milli(max(0, most.item(row)))
        resource = text.partition(" ")[0]
        words = has.format(spell_beside(resource, available, from_milli(needed)))
        return Short(resource, from_milli(needed), available, words)

    return Check(text, most >= needed, detail, text, lambda: 1 - most.clip(0, needed) / needed)


SIZE_FILTER = Filter("hardware", Stage.SIZE, _size_checks, only_explains=True)
PARTS_FILTER = Filter("hardware", Stage.ROOM, _room_parts, only_explains=True)
FILTER = Filter("hardware", Stage.ROOM, _checks)
