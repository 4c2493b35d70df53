"""How many copies of a VM each host's nodes and devices would take."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.fit import Fit, by_host, fits
from scheduler_worker.engine.rules.hardware.need import DeviceNeed, need_of, ordinary_memory_of
from scheduler_worker.engine.state.arrays import PLENTY, Amounts
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY, ORDINARY, PAGES, page_count
from scheduler_worker.engine.state.hardware.machine import PAIRED, WHOLE


def limits(demand: Demand, fleet: Fleet) -> Iterator[tuple[str, Amounts]]:
    """As `slots.host_limits`."""
    if fleet.hardware.paged and (memory := ordinary_memory_of(demand)):
        yield ORDINARY, fleet.hardware.ordinary_free() // memory
    if need := need_of(demand, fleet):
        found = fits(need, fleet)
        for each in need.devices:
            on_devices = partial(_on_devices, device=each)
            yield f"{each.kind} devices", by_host(found, on_devices, PLENTY, fleet)
        if need.nodes:
            yield "NUMA nodes", by_host(found, _on_nodes, 0, fleet)


def is_counted_exactly(demand: Demand, fleet: Fleet) -> bool:
    """Whether `limits` are reached wherever each copy is put. If not, they are upper bounds."""
    if not (need := need_of(demand, fleet)):
        return True
    has_choice = any(shape.nodes > need.nodes for shape in fleet.hardware.blocks)
    if need.nodes > 1 and (has_choice or not need.is_even):
        return False
    return need.threads != "require" and need.page_kb != "any"


def _on_nodes(fit: Fit) -> Amounts:
    need, wanted = fit.need, fit.need.nodes
    if wanted > fit.block.shape.nodes:
        return np.zeros(len(fit.block), np.int64)
    each = _parts_on_each_node(fit)
    if wanted == 1:
        for device in need.devices:
            if device.policy == "required":
                shares = (_shares(fit, device) * fit.attached).sum(axis=1) // device.devices
                each = np.where(fit.devices_wanted(device) > 0, np.minimum(each, shares), each)
        total: Amounts = each.sum(axis=0)
        return total
    # No VM has two parts on one node. So all but the i fullest nodes hold the rest of each VM.
    totals = np.sort(each, axis=0).cumsum(axis=0)
    most: Amounts = np.min([totals[-1 - i] // (wanted - i) for i in range(wanted)], axis=0)
    return most


def _on_devices(fit: Fit, device: DeviceNeed) -> Amounts:
    shares = _shares(fit, device)
    if device.policy == "required":
        shares = shares * (fit.block.device_node >= 0)
    return np.where(fit.devices_wanted(device) > 0, shares.sum(axis=0) // device.devices, PLENTY)


def _parts_on_each_node(fit: Fit) -> Amounts:
    need, block = fit.need, fit.block

    def times(name: str, amount: int) -> Amounts:
        at = block.index[name]
        found: Amounts = block.free[at] // amount * (block.room[at] >= amount)
        return found

    parts = fit.nodes * np.int64(PLENTY)
    for resource, amount in need.share.items():
        if not amount:
            continue
        taken = amount + (need.emulator if resource == "pcpu" and need.nodes == 1 else 0)
        most = times(resource, taken)
        if resource == MEMORY and need.page_kb:
            most *= need.page_kb == "any"
            for size in need.page_sizes(block.shape.page_sizes):
                most += times(f"{PAGES}{size}", page_count(amount, size))
        elif resource == "pcpu" and need.threads == "isolate":
            np.minimum(most, times(WHOLE, taken), out=most)
        elif resource == "pcpu" and need.threads == "require":
            np.minimum(most, times(PAIRED, amount), out=most)
        np.minimum(parts, most, out=parts)
    return parts


def _shares(fit: Fit, device: DeviceNeed) -> Amounts:
    """How many times each device could give what the VM takes of one."""
    shares: Amounts = fit.devices[device.kind] * (fit.block.device_free // device.each)
    return shares
