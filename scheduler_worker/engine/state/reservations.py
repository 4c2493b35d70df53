"""Room that is kept for a waiting request, in the form that the ledger stores.

It is counted beside what is in use: `/kept/vcpu` next to `vcpu`. A fleet that plans has the two
added up, so every rule takes kept room as taken. ledger/lua/lib/reservations.lua keeps the books.
"""

from collections.abc import Mapping
from typing import NotRequired

from typing_extensions import TypedDict

from scheduler_worker.contract.fields import Name
from scheduler_worker.contract.requests import Priority
from scheduler_worker.engine.state.allocation import ONE, Charges, Membership, Site, Whole
from scheduler_worker.engine.state.groups import GroupState

KEPT = "/kept"
"""The counter of an owner's reserved places, and the start of those of their amounts."""


class Place(TypedDict):
    """What one instance's claim would add to what it holds."""

    instance_id: Name
    project: Name
    site: Site
    groups: NotRequired[list[Membership]]
    """Those in which it keeps other members out of its domain."""


class Victim(TypedDict):
    instance_id: Name
    host: Name


class Reservation(TypedDict):
    project: Name
    priority: Priority
    order: Whole
    """Of two with the same priority, the lower is the older."""
    places: list[Place]
    victims: list[Victim]
    """Those that it has named, until each is released."""
    has_preempted: bool


def kept(resource: str) -> str:
    return f"{KEPT}/{resource}"


def kept_charges(charges: Charges) -> Charges:
    """The counters that stand for keeping these charges."""
    return {
        owner: {KEPT: ONE} | {kept(resource): amount for resource, amount in amounts.items()}
        for owner, amounts in charges.items()
    }


def kept_in(used: Mapping[str, int]) -> dict[str, int]:
    """By resource, the amounts that an account's counters say are kept."""
    prefix = kept("")
    return {name.removeprefix(prefix): n for name, n in used.items() if name.startswith(prefix)}


def as_planned_on(used: dict[str, int]) -> dict[str, int]:
    """An account's counters, with what is kept counted as used."""
    return used | {name: used.get(name, 0) + amount for name, amount in kept_in(used).items()}


def as_in_use(used: dict[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in used.items() if not name.startswith(KEPT)}


def holder(request_id: str, place: Place) -> str:
    """The name under which a place is in its groups. No instance's has a slash."""
    return f"{place['instance_id']}/{request_id}"


def without_holders(group: GroupState) -> GroupState:
    """The group as its VMs alone make it."""
    holders = {name for name in group.members if "/" in name}
    if not holders:
        return group
    domains = {
        domain: {name: label for name, label in members.items() if name not in holders}
        for domain, members in group.domains.items()
    }
    return GroupState(group.rule, group.size - len(holders), domains)


def hosts_of(reservation: Reservation) -> dict[str, str]:
    """By instance."""
    return {place["instance_id"]: place["site"]["host"] for place in reservation["places"]}


def size_of(reservation: Reservation) -> int:
    """The entries that it makes, which `limits.MAX_RESERVED` counts."""
    places = sum(1 + len(place.get("groups", ())) for place in reservation["places"])
    return places + len(reservation["victims"])
