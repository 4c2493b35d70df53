"""A HOST element as a host, with the attributes that OpenNebula's expressions can see."""

import re
from decimal import Decimal
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.datastores import Storage
from conductor.clouds.opennebula.elements import number, required, text
from conductor.clouds.opennebula.expressions import CURRENT_VMS, SEARCH_PATH
from conductor.clouds.units import KIB, round_down, round_up
from conductor.files.report import Warn
from scheduler_worker.contract import Host, limits
from scheduler_worker.contract.fields import Json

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
    found: dict[str, list[str]] = {}
    for section in sections:
        if section is not None:
            found = _leaves(section) | found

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
    attributes[CURRENT_VMS] = [text(vm, ".") for vm in element.iterfind("VMS/ID")]
    return attributes


def _leaves(section: Element) -> dict[str, list[str]]:
    leaves: dict[str, list[str]] = {}
    for child in section:
        # Outside a template, an empty element is a list with nothing in it.
        if len(child) == 0 and (text(child, ".") or section.tag == "TEMPLATE"):
            leaves.setdefault(child.tag, []).append(text(child, "."))
    return leaves
