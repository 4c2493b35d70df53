"""PCI devices, pinned threads and huge pages. oned picks the very ones when it deploys."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.driver.supplies import Need, Supply
from conductor.clouds.opennebula.elements import number, text
from conductor.clouds.units import KIB

_PCI_IDS = ("VENDOR", "DEVICE", "CLASS")
_PINNED = ("CORE", "THREAD", "SHARED")

Device = dict[str, int | str]


class Wanted(NamedTuple):
    """What a VM asks of a host's hardware."""

    devices: list[Device]
    nodes: list[tuple[int, int]]
    """For each of its NUMA nodes, the CPUs to pin and the memory in KiB."""
    whole_cores: bool
    page_kb: int
    only_node: str


def wanted(vm: Element) -> Wanted:
    devices: list[Device] = [
        _pci_ids(pci) or {"SHORT_ADDRESS": text(pci, "SHORT_ADDRESS")}
        for pci in vm.iterfind("TEMPLATE/PCI")
    ]
    devices.sort(key=lambda device: "SHORT_ADDRESS" not in device)
    policy = text(vm, "TEMPLATE/TOPOLOGY/PIN_POLICY").upper()
    page_kb = int(number(vm, "TEMPLATE/TOPOLOGY/HUGEPAGE_SIZE", 0)) * KIB
    only_node = text(vm, "TEMPLATE/TOPOLOGY/NODE_AFFINITY").removeprefix("-1")
    nodes = []
    if policy in _PINNED and not only_node:
        nodes = [
            (int(number(node, "TOTAL_CPUS", 0)), int(number(node, "MEMORY", 0)))
            for node in vm.iterfind("TEMPLATE/NUMA_NODE")
        ]
    elif page_kb or only_node:
        nodes = [(0, int(number(vm, "TEMPLATE/MEMORY")) * KIB)]
    return Wanted(devices, nodes, policy == "CORE", page_kb, only_node)


class Hardware:
    """One host's."""

    def __init__(self, host: Element) -> None:
        self.free: dict[Supply, int] = {}
        self._host = text(host, "ID")
        self._devices: dict[Supply, Device] = {}
        self._nodes: list[str] = []
        self._threads_in_core = 1
        devices = host.iterfind("HOST_SHARE/PCI_DEVICES/PCI")
        for pci in sorted(devices, key=lambda each: text(each, "ADDRESS")):
            address = text(pci, "SHORT_ADDRESS")
            supply = ("device", self._host, text(pci, "ADDRESS") or address)
            self._devices[supply] = _pci_ids(pci) | {"SHORT_ADDRESS": address}
            self.free[supply] = int(number(pci, "VMID", -1) == -1)
        for node in host.iterfind("HOST_SHARE/NUMA_NODES/NODE"):
            self._add_node(text(node, "NODE_ID"), node)

    def needs(self, vm: Wanted) -> Iterator[Need]:
        for device in vm.devices:
            alike = [key for key, has in self._devices.items() if device.items() <= has.items()]
            yield Need("no such PCI device free", 1, alike)
        for cpus, memory_kb in vm.nodes:
            if cpus:
                threads = cpus * self._threads_in_core if vm.whole_cores else cpus
                yield Need("too few CPUs to pin on a NUMA node", threads, self._on("threads", vm))
            yield Need("too little memory on a NUMA node", memory_kb, self._on("memory", vm))
            if vm.page_kb:
                pages = self._on(f"pages of {vm.page_kb}", vm)
                yield Need("too few huge pages", memory_kb // vm.page_kb, pages)

    def _on(self, kind: str, vm: Wanted) -> list[Supply]:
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
            threads = {pair.partition(":")[0] for pair in text(core, "CPUS").split(",")}
            self._threads_in_core = len(threads)


def _pci_ids(pci: Element) -> Device:
    try:
        return {name: int(text(pci, name), 16) for name in _PCI_IDS if text(pci, name)}
    except ValueError:
        raise ValueError(f"PCI: {', '.join(_PCI_IDS)} take hexadecimal numbers") from None
