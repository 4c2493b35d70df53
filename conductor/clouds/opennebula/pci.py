"""The PCI devices that a host has, and that a VM asks for or holds."""

from collections import Counter, defaultdict
from xml.etree.ElementTree import Element

from conductor.clouds.hardware import pci_kind
from conductor.clouds.opennebula.elements import number, text
from conductor.clouds.rules import all_of, any_of, flatten, where
from conductor.files.report import Warn
from scheduler_worker.contract import Host
from scheduler_worker.contract.fields import Json

_IDS = ("VENDOR", "DEVICE", "CLASS")
_NAMES = ("VENDOR_NAME", "DEVICE_NAME", "CLASS_NAME")

Fields = dict[str, str]


def of_host(host: Element) -> list[Element]:
    """In the order in which oned gives them out."""
    return sorted(host.iterfind("HOST_SHARE/PCI_DEVICES/PCI"), key=address)


def address(pci: Element) -> str:
    return text(pci, "ADDRESS") or text(pci, "SHORT_ADDRESS")


def is_free(pci: Element) -> bool:
    return number(pci, "VMID", -1) == -1


def has(pci: Element) -> Fields:
    """What a VM may ask for a device by."""
    return _ids(pci) | {"SHORT_ADDRESS": text(pci, "SHORT_ADDRESS")}


def asks(pci: Element) -> Fields:
    """A VM that has run keeps its last address, which oned then ignores."""
    return _ids(pci) or {"SHORT_ADDRESS": text(pci, "SHORT_ADDRESS")}


def offered(host: Element, nodes: list[int]) -> list[Json]:
    by_text = {str(node): node for node in nodes}
    return [
        {
            "id": address(pci),
            "kind": pci_kind(has(pci).get("CLASS", "")),
            "numa": by_text.get(text(pci, "NUMA_NODE")),
            "attributes": has(pci) | {name: text(pci, name) for name in _NAMES if text(pci, name)},
        }
        for pci in of_host(host)
    ]


def wanted(vm: Element, warn: Warn) -> tuple[Counter[str], Json, list[str]]:
    """The amount of each kind, a request's `devices`, and what that cannot express."""
    by_kind = defaultdict(list)
    for pci in vm.iterfind("TEMPLATE/PCI"):
        fields = asks(pci)
        kind = "nic" if text(pci, "TYPE").upper() == "NIC" else "gpu"
        if "CLASS" in fields:
            kind = pci_kind(fields["CLASS"])
        else:
            warn(f"a PCI without a CLASS is taken for a {kind}")
        by_kind[kind].append(all_of(*(where(name, "=", each) for name, each in fields.items())))
    rules, unsupported = {}, []
    for kind, tests in by_kind.items():
        distinct = list({str(test): test for test in tests}.values())
        rules[kind] = {"constraints": flatten([any_of(*distinct)])}
        # As many addresses as devices leave no choice, so "any of them" says it exactly.
        by_address = len(distinct) == len(tests) and all(
            test.attribute == "SHORT_ADDRESS" for test in tests
        )
        if len(distinct) > 1 and not by_address:
            unsupported.append(f"TEMPLATE/PCI (unlike {kind} devices in one VM)")
    return Counter({kind: len(tests) for kind, tests in by_kind.items()}), rules, unsupported


def held(vm: Element, host: Host) -> list[Json]:
    addresses = set(map(address, vm.iterfind("TEMPLATE/PCI")))
    return [{"id": each.id, "kind": each.kind} for each in host.devices if each.id in addresses]


def _ids(pci: Element) -> Fields:
    try:
        return {name: f"{int(text(pci, name), 16):04x}" for name in _IDS if text(pci, name)}
    except ValueError:
        raise ValueError(f"PCI: {', '.join(_IDS)} take hexadecimal numbers") from None
