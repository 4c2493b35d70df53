"""A domain as an instance, with the very threads, pages and devices that it has."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from conductor.clouds.libvirt.elements import kib, numbers, pci_address, whole
from conductor.clouds.libvirt.hosts import GIB
from conductor.clouds.libvirt.machine import Storage
from conductor.clouds.units import KIB, round_up
from conductor.files.report import Warn
from scheduler_worker.contract import Adoption, Host
from scheduler_worker.contract.fields import Json

_PASSED_THROUGH = ("hostdev[@type='pci']", "interface[@type='hostdev']")


def instance_id(domain: Element, by_uuid: bool) -> str:
    return domain.findtext("uuid" if by_uuid else "name", "")


def adoption(domain: Element, host: Host, storage: Storage | None, warn: Warn) -> Adoption:
    vcpu = domain.find("vcpu")
    vcpus = whole(vcpu, "current" if vcpu is not None and "current" in vcpu.attrib else "")
    node_of = {thread: node.id for node in host.numa for core in node.cores for thread in core}
    own = {whole(pin, "vcpu"): numbers(pin, "cpuset") for pin in domain.iterfind("cputune/vcpupin")}
    pins = [pin for number, pin in own.items() if number < vcpus]
    if len(pins) < vcpus:
        pins.append(numbers(vcpu, "cpuset"))  # where those with no pin of their own run
    threads = sorted({thread for pin in pins if len(pin) == 1 for thread in pin} & node_of.keys())
    if any(len(pin) > 1 and pin & node_of.keys() for pin in pins):
        warn("has a vCPU that may run on several dedicated CPUs; it counts as shared")
    beside = numbers(domain.find("cputune/emulatorpin"), "cpuset")
    emulator = sorted(beside.difference(threads)) if threads and beside <= node_of.keys() else []

    page_kb = _page_kb(domain, host)
    memory = _memory(domain, host, sorted({node_of[each] for each in threads}), page_kb, warn)
    shared = vcpus - len(threads)
    numa: defaultdict[int, Json] = defaultdict(lambda: {"resources": Counter()})
    for node, memory_kb in memory.items():
        numa[node]["resources"]["memory_mb"] = round_up(memory_kb, KIB)
        numa[node] |= {"page_kb": page_kb} if page_kb else {}
    for node, count in _split(shared, sorted(memory)):
        numa[node]["resources"]["vcpu"] = count
    for thread in threads:
        numa[node_of[thread]].setdefault("cpus", []).append(thread)
        numa[node_of[thread]]["resources"]["pcpu"] += 1
    for thread in emulator:
        numa[node_of[thread]].setdefault("emulator_cpus", []).append(thread)

    addresses = set(_addresses(domain))
    devices = [device for device in host.devices if device.id in addresses]
    resources: Json = {
        "vcpu": shared,
        "pcpu": len(threads),
        "memory_mb": round_up(kib(domain.find("memory")), KIB),
        "disk_gb": round_up(sum(_disks(domain, storage)), GIB) if storage else 0,
        **Counter(device.kind for device in devices),
    }
    return Adoption.model_validate(
        {
            "host": host.name,
            "resources": {name: amount for name, amount in resources.items() if amount},
            "numa": [{"node": node, **part} for node, part in sorted(numa.items())],
            "devices": [{"id": each.id, "kind": each.kind, "amount": 1} for each in devices],
        }
    )


def _page_kb(domain: Element, host: Host) -> int:
    if domain.find("memoryBacking/hugepages") is None:
        return 0
    if (page := domain.find("memoryBacking/hugepages/page")) is not None:
        return kib(page, "size")
    return min((size for node in host.numa for size in node.pages), default=0)


def _memory(
    domain: Element, host: Host, pinned_on: list[int], page_kb: int, warn: Warn
) -> Counter[int]:
    """KiB by node: where it is bound, or else beside its threads. Empty if it is free to roam."""
    nodes = sorted(numbers(domain.find("numatune/memory"), "nodeset")) or pinned_on
    bound = {whole(e, "cellid"): numbers(e, "nodeset") for e in domain.iterfind("numatune/memnode")}
    parts = [
        (kib(cell, "memory"), sorted(bound.get(whole(cell, "id"), nodes)))
        for cell in domain.iterfind("cpu/numa/cell")
    ] or [(kib(domain.find("memory")), nodes)]
    usable = [node.id for node in host.numa if not page_kb or page_kb in node.pages]
    unit_kb, found = page_kb or KIB, Counter[int]()
    for memory_kb, stated in parts:
        on = [node for node in stated if node in usable]
        if page_kb and not on:
            on = usable
            if len(on) > 1:
                warn("has huge pages on no stated node; they are charged evenly to all")
        for node, units in _split(-(-memory_kb // unit_kb), on):
            found[node] += units * unit_kb
    return found


def _split(count: int, nodes: list[int]) -> Iterator[tuple[int, int]]:
    for place, node in enumerate(nodes):
        if share := count // len(nodes) + (place < count % len(nodes)):
            yield node, share


def _addresses(domain: Element) -> Iterator[str]:
    for path in _PASSED_THROUGH:
        for at in domain.iterfind(f"devices/{path}/source/address"):
            yield pci_address(*(whole(at, part) for part in ("domain", "bus", "slot", "function")))


def _disks(domain: Element, storage: Storage) -> Iterator[int]:
    for source in domain.iterfind("devices/disk[@device='disk']/source"):
        in_pool = f"{source.get('pool')}/{source.get('volume')}"
        yield storage.volumes.get(source.get("file") or source.get("dev") or in_pool, 0)
