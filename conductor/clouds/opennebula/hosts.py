"""A HOST element as a host, with the attributes that OpenNebula's expressions can see."""

import re
from decimal import Decimal
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.datastores import Storage
from conductor.clouds.opennebula.elements import ids, leaves, number, required
from conductor.clouds.opennebula.expressions import CURRENT_VMS, SEARCH_PATH
from conductor.clouds.units import KIB, round_down, round_up
from conductor.files.report import Warn
from scheduler_worker.contract import Host, limits
from scheduler_worker.contract.fields import Json

MEASURED = ("FREE_CPU", "USED_CPU", "FREE_MEMORY", "USED_MEMORY")

_PER_CPU = 100
_MONITORED = ("1", "2")
_STATES = {
    "0": "INIT", "6": "INIT", "3": "ERROR", "5": "ERROR",
    "4": "DISABLED", "7": "DISABLED", "8": "OFFLINE",
}  # fmt: skip
_SECRET = re.compile(r"PASSWORD|SECRET|TOKEN|EC2_ACCESS")
_NUMBER_WITH_SUFFIX = re.compile(r"[0-9]+(\.[0-9]+)? ?[A-Za-z%]+")


def host(element: Element, cluster: Element | None, storage: Storage, warn: Warn) -> Host:
    # MAX is what is left of TOTAL once RESERVED, which may be negative, has been applied.
    inventory = {
        "vcpu": round_down(max(number(element, "HOST_SHARE/MAX_CPU"), Decimal(0)), _PER_CPU),
        "memory_mb": round_down(max(number(element, "HOST_SHARE/MAX_MEM"), Decimal(0)), KIB),
    }
    if element.find("HOST_SHARE/PCI_DEVICES/PCI") is not None:
        warn("PCI_DEVICES are not counted")
    return Host(
        name=required(element, "NAME"),
        inventory=inventory | storage.inventory,
        attributes=_attributes(element, cluster, warn),
        pools=[space.name for space in storage.pools.values()],
    )


def usage(element: Element, storage: Storage) -> Json:
    return {
        "vcpu": round_up(number(element, "HOST_SHARE/CPU_USAGE"), _PER_CPU),
        "memory_mb": round_up(number(element, "HOST_SHARE/MEM_USAGE"), KIB),
    } | storage.usage


def cordon(element: Element) -> str | None:
    state = required(element, "STATE")
    return None if state in _MONITORED else f"{_STATES.get(state, state)} in OpenNebula"


def _attributes(element: Element, cluster: Element | None, warn: Warn) -> Json:
    sections = [element, *map(element.find, SEARCH_PATH)]
    if cluster is not None:
        sections.append(cluster.find("TEMPLATE"))
    found = _estimates(element) | leaves(*sections)

    attributes: Json = {}
    for name, values in sorted(found.items()):
        if _SECRET.search(name):
            warn(f"{name} looks like a credential, so it is left out")
        elif any(len(value.encode()) > limits.MAX_TEXT for value in values):
            warn(f"{name} is longer than {limits.MAX_TEXT} bytes, so it is left out")
        elif len(values) > 1:
            warn(f"{name} is repeated, so it becomes a list; test it with @>")
            attributes[name] = values
        else:
            if _NUMBER_WITH_SUFFIX.fullmatch(values[0]):
                warn(f"{name} has letters after its number, so < and > fail on it")
            attributes[name] = values[0]
    attributes[CURRENT_VMS] = ids(element, "VMS/ID")
    return attributes


def _estimates(element: Element) -> dict[str, list[str]]:
    """The load if every VM used all that it has, for a host that comes without its monitoring."""
    found: dict[str, list[str]] = {}
    for name, share in (("CPU", "CPU"), ("MEMORY", "MEM")):
        total = number(element, f"HOST_SHARE/TOTAL_{share}", 0)
        total = total or number(element, f"HOST_SHARE/MAX_{share}")
        used = min(number(element, f"HOST_SHARE/{share}_USAGE"), total)
        found |= {f"USED_{name}": [str(used)], f"FREE_{name}": [str(total - used)]}
    return found
