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


def _cells(value: Any) -> Any:
    topology = _unwrapped(json.loads(value or "{}") if isinstance(value, str) else value or {})
    return topology.get("cells", []) if isinstance(topology, dict) else topology


class _Pages(Foreign):
    size_kb: int
    total: int
    used: int = 0
    reserved: int = 0


class HostCell(Foreign):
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


class _GuestCell(Foreign):
    id: int
    """The host's node, once nova-compute has claimed one."""
    cpuset: set[int] = Field(default_factory=set)
    pcpuset: set[int] = Field(default_factory=set)
    cpuset_reserved: set[int] = Field(default_factory=set)
    memory: int
    pagesize: int = 0


HostCells = Annotated[
    list[Annotated[HostCell, BeforeValidator(_unwrapped)]], BeforeValidator(_cells)
]
_GUEST: TypeAdapter[list[_GuestCell]] = TypeAdapter(
    Annotated[list[Annotated[_GuestCell, BeforeValidator(_unwrapped)]], BeforeValidator(_cells)]
)


def nodes(
    cells: list[HostCell], inventory: Mapping[str, Inventory], name_threads: bool
) -> list[Json]:
    """With the host's own ratios. Unless its threads are named, a node only counts them."""
    ratios = {name: each.ratio for name, each in inventory.items()}
    found = []
    for cell in cells:
        # Nova lists every CPU in both sets on a host that has no dedicated ones.
        pinnable = cell.pcpuset if "pcpu" in inventory else set()
        pages = {each.size_kb: max(each.total - each.reserved, 0) for each in cell.huge_pages}
        kept_kb = sum(each.size_kb * min(each.reserved, each.total) for each in cell.huge_pages)
        totals = {"vcpu": len(cell.cpuset), "memory_mb": cell.memory - kept_kb // KIB}
        stock: Json = {r: {"total": n, "ratio": ratios.get(r, 1)} for r, n in totals.items()}
        cores = [core & pinnable for core in cell.siblings]
        cores += [{thread} for thread in pinnable.difference(*cores)]
        found.append(
            {
                "id": cell.id,
                "inventory": stock | ({} if name_threads else {"pcpu": len(pinnable)}),
                "cores": sorted(sorted(core) for core in cores if core and name_threads),
                "pages": {size: count for size, count in pages.items() if count},
            }
        )
    return found


def use(cells: list[HostCell]) -> Use:
    found = Use()
    for cell in cells:
        found.threads |= cell.pinned_cpus
        found.amounts[cell.id, "vcpu"] = cell.cpu_usage
        found.amounts[cell.id, "memory_mb"] = cell.memory_usage
        found.pages.update({(cell.id, each.size_kb): each.used for each in cell.huge_pages})
    return found


def held(topology: str | None) -> list[HeldNode]:
    """What a server has on each of its host's nodes."""
    found = []
    for cell in sorted(_GUEST.validate_python(topology), key=lambda cell: cell.id):
        pinned = len(cell.pcpuset) + len(cell.cpuset_reserved)
        amounts = {"vcpu": len(cell.cpuset), "pcpu": pinned, "memory_mb": cell.memory}
        found.append(
            HeldNode(
                node=cell.id,
                resources={name: amount for name, amount in amounts.items() if amount},
                page_kb=cell.pagesize if cell.pagesize > LARGEST_SMALL_PAGE_KB else None,
            )
        )
    return found
