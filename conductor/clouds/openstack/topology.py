"""The `numa_topology` of a compute node and of a server, as Nova's databases hold them."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from conductor.clouds.foreign import Foreign
from conductor.clouds.openstack.guests import LARGEST_SMALL_PAGE_KB
from conductor.clouds.units import KIB
from conductor.clouds.withholding import Use
from scheduler_worker.contract import Inventory
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.hardware import HeldNode


def _unwrapped(value: Any) -> Any:
    return value.get("nova_object.data", value) if isinstance(value, dict) else value


def _listed(value: Any) -> Any:
    topology = _unwrapped(json.loads(value or "{}") if isinstance(value, str) else value or {})
    return topology.get("cells", []) if isinstance(topology, dict) else topology


class _Pages(Foreign):
    size_kb: int
    total: int
    used: int = 0
    reserved: int = 0


class HostNode(Foreign):
    id: int
    cpuset: set[int]
    pcpuset: set[int] = Field(default_factory=set)
    siblings: list[set[int]] = Field(default_factory=list)
    memory: int
    mempages: list[Annotated[_Pages, BeforeValidator(_unwrapped)]] = Field(default_factory=list)
    cpu_usage: int = 0
    memory_usage: int = 0
    pinned_cpus: set[int] = Field(default_factory=set)

    @property
    def huge_pages(self) -> list[_Pages]:
        return [each for each in self.mempages if each.size_kb > LARGEST_SMALL_PAGE_KB]

    @property
    def pages(self) -> dict[int, int]:
        """Those that guests may have, by size."""
        return {p.size_kb: p.total - p.reserved for p in self.huge_pages if p.total > p.reserved}


class _GuestNode(Foreign):
    id: int
    """The host's node, once nova-compute has claimed one."""
    cpuset: set[int] = Field(default_factory=set)
    pcpuset: set[int] = Field(default_factory=set)
    cpuset_reserved: set[int] = Field(default_factory=set)
    memory: int
    pagesize: int = 0


HostNodes = Annotated[
    list[Annotated[HostNode, BeforeValidator(_unwrapped)]], BeforeValidator(_listed)
]
_GUEST: TypeAdapter[list[_GuestNode]] = TypeAdapter(
    Annotated[list[Annotated[_GuestNode, BeforeValidator(_unwrapped)]], BeforeValidator(_listed)]
)


def nodes(
    numa: list[HostNode], inventory: Mapping[str, Inventory], name_threads: bool
) -> list[Json]:
    """With the host's own ratios. Unless its threads are named, a node only counts them."""
    ratios = {name: each.ratio for name, each in inventory.items()}
    found = []
    for node in numa:
        # Nova lists every CPU in both sets on a host that has no dedicated ones.
        pinnable = node.pcpuset if "pcpu" in inventory else set()
        kept_kb = sum(each.size_kb * min(each.reserved, each.total) for each in node.huge_pages)
        totals = {"vcpu": len(node.cpuset), "memory_mb": node.memory - kept_kb // KIB}
        stock: Json = {r: {"total": n, "ratio": ratios.get(r, 1)} for r, n in totals.items()}
        cores = [core & pinnable for core in node.siblings]
        cores += [{thread} for thread in pinnable.difference(*cores)]
        found.append(
            {
                "id": node.id,
                "inventory": stock | ({} if name_threads else {"pcpu": len(pinnable)}),
                "cores": sorted(sorted(core) for core in cores if core and name_threads),
                "pages": node.pages,
            }
        )
    return found


def use(numa: list[HostNode]) -> Use:
    found = Use()
    for node in numa:
        found.threads |= node.pinned_cpus
        found.amounts[node.id, "vcpu"] = node.cpu_usage
        found.amounts[node.id, "memory_mb"] = node.memory_usage
        found.pages.update({(node.id, each.size_kb): each.used for each in node.huge_pages})
    return found


def held(topology: str | None) -> list[HeldNode]:
    """What a server has on each of its host's nodes."""
    found = []
    for node in sorted(_GUEST.validate_python(topology), key=lambda node: node.id):
        pinned = len(node.pcpuset) + len(node.cpuset_reserved)
        amounts = {"vcpu": len(node.cpuset), "pcpu": pinned, "memory_mb": node.memory}
        found.append(
            HeldNode(
                node=node.id,
                resources={name: amount for name, amount in amounts.items() if amount},
                page_kb=node.pagesize if node.pagesize > LARGEST_SMALL_PAGE_KB else None,
            )
        )
    return found
