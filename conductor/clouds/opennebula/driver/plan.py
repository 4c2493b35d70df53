"""The answer to a call, and the PLAN document that carries it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from scheduler_worker.contract.errors import printable

MOST_REASON_BYTES = 99
"""oned cuts a message of 100 bytes or more."""


class Action(NamedTuple):
    vm: str
    operation: str
    host: str
    datastore: str
    networks: dict[str, str]
    """By the ID of the NIC."""


@dataclass
class Plan:
    id: str = "-1"
    """That of the cluster which it optimizes; -1 to place VMs."""
    actions: list[Action] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """For each VM that is left out."""
    warnings: list[str] = field(default_factory=list)
    """Each goes to oned's log or, if it starts with a VM's ID, to that VM's."""

    def xml(self) -> str:
        root = _filled(Element("PLAN"), ID=self.id)
        for action in _in_rounds(self.actions):
            element = _filled(
                SubElement(root, "ACTION"),
                VM_ID=action.vm,
                OPERATION=action.operation,
                HOST_ID=action.host,
                DS_ID=action.datastore,
            )
            for nic, network in action.networks.items():
                _filled(SubElement(element, "NIC"), NIC_ID=nic, NETWORK_ID=network)
        indent(root)
        return tostring(root, encoding="unicode")

    def log(self) -> list[str]:
        """The lines for standard error. An ERROR becomes its VM's SCHED_MESSAGE."""
        return [f"WARN: {printable(warning)}" for warning in self.warnings] + [
            f"ERROR: {vm} {_shortened(printable(reason))}" for vm, reason in self.reasons.items()
        ]


def _filled(element: Element, **fields: str) -> Element:
    for tag, value in fields.items():
        SubElement(element, tag).text = value
    return element


def _in_rounds(actions: list[Action]) -> list[Action]:
    """Each host's first action, then each one's second: oned stops at the first busy host."""
    taken: Counter[str] = Counter()
    rounds = {}
    for action in actions:
        rounds[action.vm] = taken[action.host]
        taken[action.host] += 1
    return sorted(actions, key=lambda action: rounds[action.vm])


def _shortened(reason: str) -> str:
    if len(reason.encode()) <= MOST_REASON_BYTES:
        return reason
    return reason.encode()[: MOST_REASON_BYTES - 3].decode(errors="ignore") + "..."
