"""Counts PCI devices, threads and pages as oned does. It picks the very ones when it deploys.

The engine's model would refuse VMs that oned can run: oned may put two guest nodes on one of the
host's, share a thread, or keep a VM on a named node.
"""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import pci, topology
from conductor.clouds.opennebula.driver.supplies import Need, Supply
from conductor.clouds.opennebula.elements import number, text
from conductor.clouds.opennebula.topology import Topology


class Wanted(NamedTuple):
    """What a VM asks of a host's hardware."""

    devices: list[pci.Fields]
    topology: Topology

    @property
    def nodes(self) -> list[tuple[int, int]]:
        return self.topology.nodes


def wanted(vm: Element) -> Wanted:
    devices = map(pci.asks, vm.iterfind("TEMPLATE/PCI"))
    by_address_first = sorted(devices, key=lambda device: "SHORT_ADDRESS" not in device)
    return Wanted(by_address_first, topology.wanted(vm))


class Hardware:
    """One host's."""

    def __init__(self, host: Element) -> None:
        self.free: dict[Supply, int] = {}
        self._host = text(host, "ID")
        self._devices: dict[Supply, pci.Fields] = {}
        self._nodes: list[str] = []
        self._threads_in_core = 1
        for device in pci.of_host(host):
            supply = ("device", self._host, pci.address(device))
            self._devices[supply], self.free[supply] = pci.has(device), int(pci.is_free(device))
        for node in host.iterfind(topology.NODES):
            self._add_node(text(node, "NODE_ID"), node)

    def needs(self, wanted: Wanted) -> Iterator[Need]:
        for device in wanted.devices:
            alike = [key for key, has in self._devices.items() if device.items() <= has.items()]
            yield Need("no such PCI device free", 1, alike)
        vm = wanted.topology
        for cpus, memory_kb in wanted.nodes:
            if cpus:
                threads = cpus * self._threads_in_core if vm.whole_cores else cpus
                yield Need("too few CPUs to pin on a NUMA node", threads, self._on("threads", vm))
            yield Need("too little memory on a NUMA node", memory_kb, self._on("memory", vm))
            if vm.page_kb:
                pages = self._on(f"pages of {vm.page_kb}", vm)
                yield Need("too few huge pages", memory_kb // vm.page_kb, pages)

    def _on(self, kind: str, vm: Topology) -> list[Supply]:
        return [(kind, self._host, node) for node in self._nodes if vm.only_node in ("", node)]

    def _add_node(self, name: str, node: Element) -> None:
        self._nodes.append(name)
        cores = node.findall("CORE")
        free = {
            "threads": sum(number(core, "FREE", 0) for core in cores),
            "memory": number(node, "MEMORY/TOTAL", 0) - number(node, "MEMORY/USAGE", 0),
        }
        for pages in node.iterfind("HUGEPAGE"):
            left = number(pages, "PAGES", 0) - number(pages, "USAGE", 0)
            free[f"pages of {text(pages, 'SIZE')}"] = left
        self.free |= {(kind, self._host, name): int(amount) for kind, amount in free.items()}
        for core in cores[:1]:
            self._threads_in_core = len(topology.threads(core))
