"""A HOST element as a host, with the attributes that OpenNebula's expressions can see."""

from decimal import Decimal
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import pci, topology
from conductor.clouds.opennebula.attributes import attributes
from conductor.clouds.opennebula.datastores import Storage
from conductor.clouds.opennebula.elements import ids, leaves, number, required
from conductor.clouds.opennebula.expressions import CURRENT_VMS, SEARCH_PATH
from conductor.clouds.units import KIB, round_down, round_up
from conductor.clouds.withholding import Use
from conductor.files.report import Warn
from scheduler_worker.contract import Host
from scheduler_worker.contract.fields import Json

MEASURED = ("FREE_CPU", "USED_CPU", "FREE_MEMORY", "USED_MEMORY")

_PER_CPU = 100
_MONITORED = ("1", "2")
_STATES = {
    "0": "INIT", "6": "INIT", "3": "ERROR", "5": "ERROR",
    "4": "DISABLED", "7": "DISABLED", "8": "OFFLINE",
}  # fmt: skip


def host(element: Element, cluster: Element | None, storage: Storage, warn: Warn) -> Host:
    # MAX is what is left of TOTAL once RESERVED, which may be negative, has been applied.
    inventory = {
        "vcpu": round_down(max(number(element, "HOST_SHARE/MAX_CPU"), Decimal(0)), _PER_CPU),
        "memory_mb": round_down(max(number(element, "HOST_SHARE/MAX_MEM"), Decimal(0)), KIB),
    }
    return Host(
        name=required(element, "NAME"),
        inventory=inventory | storage.inventory,
        attributes=_attributes(element, cluster, warn) | storage.attributes,
        pools=[space.name for space in storage.pools.values()],
    )


def with_hardware(plain: Host, element: Element, use: Use, warn: Warn) -> Host:
    # The policy may be its cluster's, which need not be in the import.
    can_pin = plain.attributes.get("PIN_POLICY") == "PINNED" or bool(use.threads)
    if can_pin and plain.attributes.get("VMS_THREAD", "1") != "1":
        warn("VMS_THREAD is not honoured: a thread is given to one VM")
    numa = topology.nodes(element, can_pin)
    if _pages_back_plain_vms(element, numa, use):
        warn("its huge pages count as ordinary memory, since VMs that ask for none must be in them")
        numa = [node | {"pages": {}} for node in numa]
    devices = pci.offered(element, [node["id"] for node in numa])
    return Host.model_validate(plain.to_json() | {"numa": numa, "devices": devices})


def hardware_use(element: Element) -> Use:
    found = topology.use(element)
    found.devices = {pci.address(each) for each in pci.of_host(element) if not pci.is_free(each)}
    return found


def usage(element: Element, storage: Storage) -> Json:
    return {
        "vcpu": round_up(number(element, "HOST_SHARE/CPU_USAGE"), _PER_CPU),
        "memory_mb": round_up(number(element, "HOST_SHARE/MEM_USAGE"), KIB),
    } | storage.usage


def cordon(element: Element) -> str | None:
    state = required(element, "STATE")
    return None if state in _MONITORED else f"{_STATES.get(state, state)} in OpenNebula"


def _pages_back_plain_vms(element: Element, numa: list[Json], use: Use) -> bool:
    """A site can back every VM with huge pages in its driver's settings, unknown to oned."""
    pages_kb = sum(size * count for node in numa for size, count in node["pages"].items())
    if not pages_kb or use.pages:
        return False
    outside = max(number(element, "HOST_SHARE/MAX_MEM") - pages_kb, Decimal(0))
    return number(element, "HOST_SHARE/MEM_USAGE") > outside


def _attributes(element: Element, cluster: Element | None, warn: Warn) -> Json:
    sections = [element, *map(element.find, SEARCH_PATH)]
    if cluster is not None:
        sections.append(cluster.find("TEMPLATE"))
    found = _estimates(element) | leaves(*sections)
    return attributes(found, warn) | {CURRENT_VMS: ids(element, "VMS/ID")}


def _estimates(element: Element) -> dict[str, list[str]]:
    """The load if every VM used all that it has, for a host that comes without its monitoring."""
    found: dict[str, list[str]] = {}
    for name, share in (("CPU", "CPU"), ("MEMORY", "MEM")):
        total = number(element, f"HOST_SHARE/TOTAL_{share}", 0)
        total = total or number(element, f"HOST_SHARE/MAX_{share}")
        used = min(number(element, f"HOST_SHARE/{share}_USAGE"), total)
        found |= {f"USED_{name}": [str(used)], f"FREE_{name}": [str(total - used)]}
    return found
