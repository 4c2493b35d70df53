"""VM groups, as the hosts that each member must keep to or keep off.

The engine's own groups do not serve here: these span projects, and have members on hosts that
the call does not describe.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula import vms
from conductor.clouds.opennebula.elements import ids, text

Whereabouts = Mapping[str, set[str]]
"""The hosts that each VM is on or is going to."""


@dataclass(eq=False)
class Role:
    name: str
    vms: set[str]
    only_hosts: set[str]
    never_hosts: set[str]
    apart_from: list["Role"] = field(default_factory=list)
    together: set[str] = field(default_factory=set)
    """The VMs of all the roles that are affined to this one, however indirectly."""

    def anchors(self, moving: Collection[str], whereabouts: Whereabouts) -> set[str]:
        """The hosts of the affined VMs that are not `moving`."""
        staying = self.together.difference(moving)
        return {host for vm in staying for host in whereabouts.get(vm, ())}

    def bars(
        self, vm: str, hosts: set[str], anchors: set[str], whereabouts: Whereabouts
    ) -> Iterator[tuple[str, set[str]]]:
        """Each rule's name, with those of `hosts` that it forbids."""
        if self.only_hosts:
            yield f"HOST_AFFINED of role {self.name}", hosts - self.only_hosts
        yield f"HOST_ANTI_AFFINED of role {self.name}", hosts & self.never_hosts
        if anchors:
            yield f"affinity of role {self.name}", hosts - anchors
        for other in self.apart_from:
            taken = {host for each in other.vms - {vm} for host in whereabouts.get(each, ())}
            yield f"anti-affinity with role {other.name}", hosts & taken

    def repels(self, vms: set[str]) -> bool:
        return any(other.vms & vms for other in self.apart_from)


def whereabouts(call: Element) -> defaultdict[str, set[str]]:
    found = defaultdict(set)
    for host in call.iterfind("HOST_POOL/HOST"):
        for vm in ids(host, "VMS/ID"):
            found[vm].add(text(host, "ID"))
    # The call has only the hosts that some VM may have, and a group's member may be on another.
    for element in call.iterfind("VM_POOL/VM"):
        if text(element, "STATE") in vms.ON_A_HOST:
            found[text(element, "ID")].update(ids(element, "HISTORY_RECORDS/HISTORY/HID")[-1:])
    return found


def roles_by_vm(call: Element) -> dict[str, Role]:
    found = (role for group in call.iterfind("VM_GROUP_POOL/VM_GROUP") for role in roles(group))
    return {vm: role for role in found for vm in role.vms}


def roles(group: Element) -> list[Role]:
    found = {}
    for element in group.iterfind("ROLES/ROLE"):
        name = text(element, "NAME")
        role = found[name] = Role(
            name,
            vms=_listed(element, "VMS"),
            only_hosts=_listed(element, "HOST_AFFINED"),
            never_hosts=_listed(element, "HOST_ANTI_AFFINED"),
        )
        policy = text(element, "POLICY").upper()
        if policy == "ANTI_AFFINED":
            role.apart_from.append(role)
        elif policy == "AFFINED":
            role.together = role.vms

    def linked(tag: str) -> Iterator[list[Role]]:
        for rule in group.iterfind(f"TEMPLATE/{tag}"):
            yield [found[name] for name in sorted(_listed(rule, ".") & found.keys())]

    for apart in linked("ANTI_AFFINED"):
        for role in apart:
            role.apart_from += [other for other in apart if other is not role]
    joined = {role: {role} for role in found.values()}
    for affined in linked("AFFINED"):
        family = {member for role in affined for member in joined[role]}
        members = {vm for role in family for vm in role.vms}
        for role in family:
            joined[role], role.together = family, members
    return list(found.values())


def _listed(element: Element, path: str) -> set[str]:
    return {item.strip() for item in text(element, path).split(",")} - {""}
