"""What an instance holds, in the form that the ledger stores.

An allocation is charges against owners, plus places in groups. Amounts are whole thousandths.
Optional fields are left out when empty, because Lua cannot tell an empty map from an empty list.
The annotations are checked only when an export is read back.
"""

from typing import Annotated, Literal, NotRequired

from pydantic import Field, StringConstraints
from typing_extensions import TypedDict  # pydantic cannot check typing's before Python 3.12

from scheduler_worker.contract.fields import INSTANCES, Name, Text
from scheduler_worker.contract.requests import Group, Priority

HOST, POOL, PROJECT = "host/", "pool/", "project/"
"""An owner is one of these prefixes and a name. Names have no slash, so none can collide."""

BUILDS = "/builds"
"""The counter of a host's unconfirmed holds."""

PREEMPTIBLE = "/preemptible"
"""The counter of a host's preemptible VMs. `/preemptible/BAND/RESOURCE` counts what they use."""

ONE = 1000

Whole = Annotated[int, Field(strict=True, ge=0, lt=2**53)]
"""A number that Lua holds exactly."""

Owner = Annotated[str, StringConstraints(pattern=r"^(host|pool|project)/[^/]+$")]
CounterName = Annotated[
    str, StringConstraints(max_length=300, pattern=r"^((numa|cpu|device|pages)/.+|[^/]+)$")
]
Amounts = Annotated[dict[CounterName, Annotated[Whole, Field(gt=0)]], Field(min_length=1)]
Charges = Annotated[dict[Owner, Amounts], Field(min_length=1)]
"""Owner to resource to amount."""


class Membership(TypedDict):
    name: str
    policy: str
    scope: str
    max_per_domain: Whole
    partition: NotRequired[str]


class NodeHeld(TypedDict):
    node: Whole
    resources: NotRequired[Amounts]
    emulator: NotRequired[Whole]
    """The `pcpu` that its emulator takes besides."""
    cpus: NotRequired[list[Whole]]
    emulator_cpus: NotRequired[list[Whole]]
    idle_cpus: NotRequired[list[Whole]]
    page_kb: NotRequired[Annotated[Whole, Field(gt=0)]]


class DeviceHeld(TypedDict):
    id: Name
    kind: Name
    amount: Whole


class Site(TypedDict):
    """A claim on one host."""

    host: Name | Literal[""]
    charges: Charges
    domains: NotRequired[Annotated[dict[Name, Text], Field(min_length=1)]]
    """By group name; a group is missing if the host lacks its scope."""
    numa: NotRequired[list[NodeHeld]]
    devices: NotRequired[list[DeviceHeld]]
    """With `numa`, where its amounts lie. `hardware/counters.py` says how they are charged."""
    claim: NotRequired[Name]
    rules: NotRequired[str]
    """For a resize that replaces the allocation's rules, what they become when it is confirmed."""


class Allocation(TypedDict):
    project: Name
    site: Site
    target: NotRequired[Site]
    """Where it is moving."""
    groups: NotRequired[list[Membership]]
    rules: NotRequired[str]
    """Its constraints, preferences, strategy and labels, as JSON."""
    expires: NotRequired[Whole]
    """When an unconfirmed hold ends."""
    tried: NotRequired[list[Name]]
    aborted: NotRequired[list[Name]]
    """The latest hosts to which a move was aborted, since one was last confirmed."""
    revision: NotRequired[int]
    since: NotRequired[Whole]
    """When it last changed."""
    running: NotRequired[bool]
    """Whether anyone has said that it booted."""
    settled: NotRequired[list[tuple[Name, Literal["confirm", "abort"]]]]
    """The latest pairs of claim and `confirm` or `abort`, to tell a repeat from a mismatch."""
    source: NotRequired[Name]
    """The system whose import lists it."""
    priority: NotRequired[Priority]
    preemptible: NotRequired[Literal[True]]
    preempted_by: NotRequired[Name]
    """The waiting request that has named it as a victim. Only the ledger sets and clears it."""


class Account(TypedDict, total=False):
    """An owner's counters and status."""

    revision: int
    used: dict[str, int]
    limits: dict[str, int]
    cordon: str
    unhealthy: str
    """The reason that its last heartbeat gave."""
    heartbeat_ms: int
    seen: int
    """When its silence began."""
    reported: int
    """When the last heartbeat came."""
    min_free: dict[str, int]
    free: dict[str, int]
    penalised_until: int


def membership(group: Group) -> Membership:
    member = Membership(
        name=group.name, policy=group.policy, scope=group.scope, max_per_domain=group.max_per_domain
    )
    if group.partition:
        member["partition"] = group.partition
    return member


def set_priority(allocation: Allocation, priority: int, preemptible: bool) -> None:
    allocation.pop("priority", None)
    allocation.pop("preemptible", None)
    if priority:
        allocation["priority"] = priority
    if preemptible:
        allocation["preemptible"] = True


def band(priority: int) -> int:
    """Rounded down to zero or a power of two, either side of it, so that a host has few bands."""
    if priority < 0:
        return -(1 << (-priority - 1).bit_length())
    return 1 << priority.bit_length() >> 1


def sites(allocation: Allocation) -> list[Site]:
    target = allocation.get("target")
    return [allocation["site"], target] if target else [allocation["site"]]


def footprint(allocation: Allocation) -> Charges:
    """All that an allocation is charged: for each counter, the most that either site needs.

    So a move pays once for its quota and a shared pool, and a resize in place holds the larger
    of each amount.
    """
    site = allocation["site"]
    if not ("target" in allocation or "expires" in allocation or "preemptible" in allocation):
        return site["charges"]
    charges: Charges = {}
    for part in sites(allocation):
        for owner, amounts in part["charges"].items():
            held = charges.setdefault(owner, {})
            for resource, amount in amounts.items():
                held[resource] = max(amount, held.get(resource, 0))
    if "expires" in allocation:
        charges[HOST + site["host"]][BUILDS] = ONE
    if "preemptible" in allocation and "target" not in allocation:
        host, prefix = HOST + site["host"], f"{PREEMPTIBLE}/{band(allocation.get('priority', 0))}/"
        plain = {prefix + name: n for name, n in site["charges"][host].items() if "/" not in name}
        charges[host] |= plain | {PREEMPTIBLE: ONE}
    return charges


def domains_of(allocation: Allocation, group: str) -> set[str]:
    found = (site.get("domains", {}).get(group) for site in sites(allocation))
    return {domain for domain in found if domain is not None}


def resources_of(site: Site) -> dict[str, int]:
    return {
        resource: amount
        for owner, amounts in site["charges"].items()
        if owner.startswith(PROJECT)
        for resource, amount in amounts.items()
        if resource != INSTANCES
    }


def asked_of(site: Site) -> dict[str, int]:
    """Its resources as a request states them: without an emulator's thread."""
    resources = resources_of(site)
    if emulators := sum(node.get("emulator", 0) for node in site.get("numa", ())):
        resources["pcpu"] -= emulators
    return resources


def is_unexplained(allocation: Allocation) -> bool:
    """Whether it stands for usage that no VM explains. Every VM is counted in `instances`."""
    return INSTANCES not in allocation["site"]["charges"][PROJECT + allocation["project"]]


def pools_of(site: Site) -> dict[str, str]:
    """The pool that each pooled resource comes from."""
    return {
        resource: owner.removeprefix(POOL)
        for owner, amounts in site["charges"].items()
        if owner.startswith(POOL)
        for resource in amounts
    }


def charges_for(
    project: str, host: str, resources: dict[str, int], pools: dict[str, str]
) -> Charges:
    whole = resources.copy()
    whole[INSTANCES] = ONE
    charges = {PROJECT + project: whole, HOST + host: whole.copy()}
    for resource, pool in pools.items():
        charges.setdefault(POOL + pool, {})[resource] = charges[HOST + host].pop(resource)
    return charges


def low_resources(account: Account) -> dict[str, tuple[int, int]]:
    """The resources whose reported free amount is under `min_free`, with both figures."""
    free = account.get("free", {})
    return {
        resource: (free[resource], least)
        for resource, least in account.get("min_free", {}).items()
        if free.get(resource, least) < least
    }


def fresh_until(account: Account) -> int | None:
    """The last moment at which a host that sends heartbeats is not stale."""
    return account["seen"] + account["heartbeat_ms"] if "heartbeat_ms" in account else None
