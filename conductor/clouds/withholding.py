"""Keeps from new VMs the hardware that a source says is in use and no imported VM explains."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from conductor.clouds.units import KIB, round_down
from conductor.files.import_data import ImportData
from conductor.files.report import Report
from scheduler_worker.contract import Adoption, Host
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.topology import Node


@dataclass
class Use:
    """Of one host's hardware."""

    threads: set[int] = field(default_factory=set)
    devices: set[str] = field(default_factory=set)
    amounts: Counter[tuple[int, str]] = field(default_factory=Counter)
    """By node, of `vcpu` and of `memory_mb` with the huge pages in it."""
    pages: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By node and size."""

    def add(self, vm: Adoption) -> None:
        self.devices.update(device.id for device in vm.devices)
        for held in vm.numa:
            self.threads.update(held.threads)
            self.amounts.update({(held.node, r): round(n) for r, n in held.resources.items()})
            if held.page_kb:
                memory_kb = int(held.resources["memory_mb"] * KIB)
                self.pages[held.node, held.page_kb] += memory_kb // held.page_kb


def withhold(data: ImportData, reported: Mapping[str, Use], report: Report) -> None:
    """Take it out of the hosts' definitions, so that the next import works it out afresh."""
    explained = defaultdict[str, Use](Use)
    for vm in data.instances:
        explained[vm.host].add(vm)
    for index, host in enumerate(data.hosts):
        if host.name in reported and (host.numa or host.devices):
            with report.at(f"host {host.name}") as warn:
                data.hosts[index] = _less(host, reported[host.name], explained[host.name])
                if data.hosts[index] != host:
                    warn("has hardware in use by no imported VM, which is left out")
            for device in host.devices:
                data.host_usage.get(host.name, {}).pop(device.kind, None)


def _less(host: Host, used: Use, explained: Use) -> Host:
    taken = used.devices - explained.devices
    record = host.to_json()
    for device in host.devices:
        if device.id in taken and device.kind in host.inventory:
            record["inventory"][device.kind]["total"] -= 1
    record["devices"] = [device for device in host.devices if device.id not in taken]
    record["numa"] = [_node_less(node, used, explained) for node in host.numa]
    return Host.model_validate(record)


def _node_less(node: Node, used: Use, explained: Use) -> Json:
    taken, amounts = used.threads - explained.threads, used.amounts - explained.amounts
    # A thread whose sibling was simply left out would pass for a whole core.
    cores = [
        c if taken.isdisjoint(c) else [t for t in c if t in explained.threads] for c in node.cores
    ]
    busy = used.pages - explained.pages
    pages = {size: max(count - busy[node.id, size], 0) for size, count in node.pages.items()}
    pages_mb = sum(size * count for size, count in pages.items()) / KIB

    inventory = {}
    for name, stock in node.inventory.items():
        in_pages = node.pages_mb - pages_mb if name == "memory_mb" else 0
        total, ordinary = stock.total - in_pages, max(amounts[node.id, name] - in_pages, 0)
        most = total - (pages_mb if name == "memory_mb" else 0)
        reserved = min(stock.reserved + ordinary / (stock.ratio or 1), most)
        inventory[name] = stock.to_json() | {
            "total": round_down(total),
            "reserved": round_down(reserved),
        }
    return {"id": node.id, "inventory": inventory, "cores": [*filter(None, cores)], "pages": pages}
