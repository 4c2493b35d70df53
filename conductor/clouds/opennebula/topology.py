"""A host's NUMA nodes, and a VM's TOPOLOGY: what it asks for, and what oned gave it."""

from collections import Counter, defaultdict
from typing import NamedTuple
from xml.etree.ElementTree import Element

from conductor.clouds.hardware import number_set
from conductor.clouds.opennebula.elements import number, text
from conductor.clouds.units import KIB, round_down, round_up
from conductor.clouds.withholding import Use
from conductor.files.report import field
from scheduler_worker.contract import Host
from scheduler_worker.contract.fields import Json

NODES = "HOST_SHARE/NUMA_NODES/NODE"

_PINNED = ("CORE", "THREAD", "SHARED")
# In the place of a VM's ID, after a thread's number.
_FREE, _ISOLATED = -1, -2


class Topology(NamedTuple):
    """What a VM asks for."""

    nodes: list[tuple[int, int]]
    """For each of its NUMA nodes, the CPUs to pin and the memory in KiB."""
    whole_cores: bool
    siblings: bool
    page_kb: int
    only_node: str

    @property
    def pinned(self) -> int:
        return sum(cpus for cpus, _ in self.nodes)

    @property
    def is_even(self) -> bool:
        return len(set(self.nodes)) <= 1

    def numa(self) -> Json | None:
        if not self.nodes or not self.is_even:
            return None
        threads = "isolate" if self.whole_cores else "require" if self.siblings else "prefer"
        return {"nodes": len(self.nodes), "page_kb": self.page_kb or None, "threads": threads}

    def unsupported(self) -> list[str]:
        needs = {
            "TEMPLATE/TOPOLOGY/NODE_AFFINITY (a named NUMA node)": self.only_node,
            "TEMPLATE/NUMA_NODE (NUMA nodes of unlike sizes)": not self.is_even,
        }
        return [need for need, is_asked in needs.items() if is_asked]


def wanted(vm: Element) -> Topology:
    policy = text(vm, "TEMPLATE/TOPOLOGY/PIN_POLICY").upper()
    page_kb = int(number(vm, "TEMPLATE/TOPOLOGY/HUGEPAGE_SIZE", 0)) * KIB
    only_node = text(vm, "TEMPLATE/TOPOLOGY/NODE_AFFINITY").removeprefix("-1")
    memory_kb = int(number(vm, "TEMPLATE/MEMORY")) * KIB
    if policy not in _PINNED or only_node:
        nodes = [(0, memory_kb)] if page_kb or only_node else []
        return Topology(nodes, False, False, page_kb, only_node)
    nodes = [
        (int(number(node, "TOTAL_CPUS", 0)), int(number(node, "MEMORY", 0)))
        for node in vm.iterfind("TEMPLATE/NUMA_NODE")
    ] or [(int(number(vm, "TEMPLATE/VCPU", 1)), memory_kb)]
    siblings = number(vm, "TEMPLATE/TOPOLOGY/THREADS", 0) > 1
    return Topology(nodes, policy == "CORE", siblings, page_kb, only_node)


def threads(core: Element) -> dict[int, int]:
    """Each with the VM that is pinned to it, or a negative number."""
    listed = text(core, "CPUS")
    try:
        pairs = (pair.partition(":") for pair in listed.split(",") if pair.strip())
        return {int(thread): int(vm or _FREE) for thread, _, vm in pairs}
    except ValueError:
        raise ValueError(f"CORE/CPUS: takes pairs such as 0:-1,8:42, not {listed!r:.60}") from None


def nodes(host: Element, can_pin: bool) -> list[Json]:
    found = []
    for node in host.iterfind(NODES):
        cores = [threads(core) for core in node.iterfind("CORE")]
        usable = [sorted(t for t, vm in core.items() if vm != _ISOLATED) for core in cores]
        pages = _pages(node, "PAGES")
        memory_kb = max(int(number(node, "MEMORY/TOTAL", 0)), sum(k * n for k, n in pages.items()))
        inventory = {
            # oned counts shared CPUs for the whole host only.
            "vcpu": {"total": sum(map(len, usable)), "enforced": False},
            "memory_mb": round_down(memory_kb, KIB),
        }
        found.append(
            {
                "id": int(number(node, "NODE_ID")),
                "inventory": inventory,
                "cores": sorted(filter(None, usable)) if can_pin else [],
                "pages": pages,
            }
        )
    return sorted(found, key=lambda node: node["id"])


def use(host: Element) -> Use:
    found = Use()
    for node in host.iterfind(NODES):
        index = int(number(node, "NODE_ID"))
        found.amounts[index, "memory_mb"] = int(number(node, "MEMORY/USAGE", 0)) // KIB
        found.pages.update({(index, size): n for size, n in _pages(node, "USAGE").items()})
        for core in node.iterfind("CORE"):
            found.threads.update(thread for thread, vm in threads(core).items() if vm >= 0)
    return found


def held(vm: Element, host: Host) -> list[Json]:
    """oned may put two guest nodes on one of the host's, or a node's memory on another."""
    asked = wanted(vm)
    core_of = {thread: core for node in host.numa for core in node.cores for thread in core}
    cpus, memory_kb = defaultdict[int, set[int]](set), Counter[int]()
    for node in vm.iterfind("TEMPLATE/NUMA_NODE"):
        if (index := int(number(node, "NODE_ID", -1))) >= 0:
            memory_kb[int(number(node, "MEMORY_NODE_ID", index))] += int(number(node, "MEMORY", 0))
            with field("NUMA_NODE/CPUS"):
                # A VM that is not pinned has all the node's CPUs listed.
                cpus[index] |= (
                    number_set(text(node, "CPUS")) & core_of.keys() if asked.pinned else set()
                )
    found, pages = [], {node.id: node.pages for node in host.numa}
    for index in sorted((cpus.keys() | memory_kb.keys()) & pages.keys()):
        own, has_pages = cpus[index], memory_kb[index] and asked.page_kb in pages[index]
        idle = {sibling for thread in own for sibling in core_of[thread] if asked.whole_cores} - own
        resources = {"pcpu": len(own), "memory_mb": round_up(memory_kb[index], KIB)}
        found.append(
            {
                "node": index,
                "resources": {name: amount for name, amount in resources.items() if amount},
                "cpus": sorted(own),
                "idle_cpus": sorted(idle),
                "page_kb": asked.page_kb if has_pages else None,
            }
        )
    return found


def _pages(node: Element, count: str) -> dict[int, int]:
    sizes = {int(number(e, "SIZE")): int(number(e, count, 0)) for e in node.iterfind("HUGEPAGE")}
    return {size: pages for size, pages in sizes.items() if pages > 0}
