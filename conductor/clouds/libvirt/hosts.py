"""A machine's capabilities and PCI devices as a host."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from conductor.clouds.hardware import pci_kind
from conductor.clouds.libvirt.elements import kib, numbers, pci_address, whole
from conductor.clouds.libvirt.machine import Machine, UnreadableError
from conductor.clouds.units import KIB
from conductor.files.loading import parse_xml
from conductor.files.report import some
from scheduler_worker.contract import Host
from scheduler_worker.contract.fields import Json

GIB = KIB**3


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What the operator gives to VMs, of all that the machine has."""

    name: str
    heartbeat_s: float | None = None
    cpu_ratio: float = 1
    reserved_memory_mb: int = 0
    reserved_cpus: Collection[int] = ()
    dedicated_cpus: Collection[int] = ()
    devices: Mapping[str, str] = field(default_factory=dict)
    """By address or by `VENDOR:PRODUCT`, the kind of each; if empty, that of its class."""


def host(machine: Machine, offer: Offer) -> Host:
    capabilities = parse_xml(machine.capabilities)
    hypervisors = {each.get("type") for each in capabilities.iterfind("guest/arch/domain")}
    if "qemu" in hypervisors and "kvm" not in hypervisors:
        raise UnreadableError("libvirt cannot use KVM, and could only emulate VMs")
    cells = capabilities.findall("host/topology/cells/cell")
    threads = {whole(cpu, "id") for cell in cells for cpu in cell.iterfind("cpus/cpu")}
    if missing := sorted({*offer.dedicated_cpus, *offer.reserved_cpus} - threads):
        raise UnreadableError(f"libvirt lists no CPU {some([*map(str, missing)])}")

    nodes = _nodes(cells, offer)
    inventory = _cpus(threads or set(range(machine.cpus)), offer)
    # The nodes' sum, where there are nodes, so that the two never disagree.
    memory_mb = sum(kib(cell.find("memory")) // KIB for cell in cells) or machine.memory_mb
    inventory["memory_mb"] = {"total": memory_mb, "reserved": offer.reserved_memory_mb}
    if machine.storage:
        inventory["disk_gb"] = machine.storage.capacity // GIB
    cpu = {name: capabilities.findtext(f"host/cpu/{name}") for name in ("arch", "vendor", "model")}
    devices = _devices(machine.devices, offer, [node["id"] for node in nodes])
    return Host.model_validate(
        {
            "name": offer.name,
            "inventory": inventory,
            "attributes": {f"cpu.{name}": text.strip() for name, text in cpu.items() if text},
            "heartbeat_s": offer.heartbeat_s,
            "numa": nodes,
            "devices": sorted(devices, key=lambda device: str(device["id"])),
        }
    )


def absent(offer: Offer, found: Host) -> list[str]:
    """The devices that the operator names and the machine lacks."""
    models = ("{vendor_id}:{product_id}".format_map(each.attributes) for each in found.devices)
    return sorted(offer.devices.keys() - models - {each.id for each in found.devices})


def _cpus(threads: set[int], offer: Offer) -> Json:
    usable = threads.difference(offer.reserved_cpus)
    shared = usable.difference(offer.dedicated_cpus)
    inventory: Json = {"vcpu": {"total": len(shared), "ratio": offer.cpu_ratio}}
    return inventory | ({"pcpu": len(usable - shared)} if usable - shared else {})


def _nodes(cells: list[Element], offer: Offer) -> list[Json]:
    pinnable = set(offer.dedicated_cpus).difference(offer.reserved_cpus)
    all_kb = sum(kib(cell.find("memory")) for cell in cells)
    nodes = []
    for cell in cells:
        siblings = {whole(c, "id"): numbers(c, "siblings") for c in cell.iterfind("cpus/cpu")}
        ours = pinnable & siblings.keys()
        cores = {tuple(sorted((siblings[thread] | {thread}) & ours)) for thread in ours}
        memory_kb = kib(cell.find("memory"))
        # The first size is that of ordinary memory.
        _, *huge = sorted((kib(e, "size"), whole(e)) for e in cell.iterfind("pages")) or [(0, 0)]
        small_mb = (memory_kb - sum(size * count for size, count in huge)) // KIB
        share_mb = -(-offer.reserved_memory_mb * memory_kb // max(all_kb, 1))
        memory = {"total": memory_kb // KIB, "reserved": max(min(share_mb, small_mb), 0)}
        nodes.append(
            {
                "id": whole(cell, "id"),
                "inventory": {"vcpu": _cpus(set(siblings), offer)["vcpu"], "memory_mb": memory},
                "cores": sorted(map(list, cores)),
                "pages": {str(size): count for size, count in huge if count},
            }
        )
    return nodes


def _devices(described: list[str], offer: Offer, nodes: list[int]) -> Iterator[Json]:
    """Those that the operator names, and those that are bound for passthrough already."""
    for device in map(parse_xml, described):
        pci = device.find("capability[@type='pci']")
        if pci is None:
            continue
        parts = (whole(pci.find(part)) for part in ("domain", "bus", "slot", "function"))
        address = pci_address(*parts)
        vendor, product = (f"{whole(pci.find(tag), 'id'):04x}" for tag in ("vendor", "product"))
        kind = offer.devices.get(address, offer.devices.get(f"{vendor}:{product}"))
        if kind is None and "vfio" not in device.findtext("driver/name", ""):
            continue
        class_code = pci.findtext("class", "").strip().removeprefix("0x")[:4]
        attributes = {
            "vendor_id": vendor,
            "product_id": product,
            "class": class_code,
            "vendor": pci.findtext("vendor", "").strip(),
            "model": pci.findtext("product", "").strip(),
        }
        near = numbers(pci.find("numa"), "node").intersection(nodes)
        yield {
            "id": address,
            "kind": kind or pci_kind(class_code),
            # A machine of one node gives its devices none.
            "numa": nodes[0] if len(nodes) == 1 else min(near, default=None),
            "attributes": {name: value for name, value in attributes.items() if value},
        }
