"""A flavor's `hw:` specs as the shape of its guest: pinned CPUs, NUMA nodes and pages."""

import re
from collections.abc import Mapping
from typing import Any

from conductor.clouds.hardware import number_set
from conductor.clouds.units import KIB
from conductor.files.report import field
from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.hardware import Numa, check_amounts

KEYS = re.compile(
    r"hw:(cpu_(policy|thread_policy|dedicated_mask)|emulator_threads_policy|mem_page_size"
    r"|numa_(nodes|cpus\.[0-9]+|mem\.[0-9]+))"
)
LARGEST_SMALL_PAGE_KB = 64
UNEVEN = "hw:numa_nodes (NUMA nodes of unlike sizes)"

_SIZE = re.compile(r"([0-9]{1,9})(?:([KMG])i?B)?")

Specs = Mapping[str, str]


def pinned(specs: Specs, vcpus: int) -> set[int]:
    """The guest's CPUs that a `mixed` policy pins; none under any other."""
    if _choice(specs, "hw:cpu_policy", "shared", "dedicated", "mixed") != "mixed":
        return set()
    key = "hw:cpu_dedicated_mask" if "hw:cpu_dedicated_mask" in specs else "hw:cpu_realtime_mask"
    if not (mask := specs.get(key, "").strip()):
        raise ValueError("hw:cpu_policy: mixed needs hw:cpu_dedicated_mask")
    with field(key):
        every = f"0-{vcpus - 1}," if mask.startswith("^") else ""
        return {cpu for cpu in number_set(every + mask) if cpu < vcpus}


def isolates_emulator(specs: Specs) -> bool:
    return _choice(specs, "hw:emulator_threads_policy", "share", "isolate") == "isolate"


def has_nodes(specs: Specs) -> bool:
    """As in Nova, pinning or a page size implies one."""
    return (
        any(map(specs.get, ("hw:numa_nodes", "hw:mem_page_size")))
        or specs.get("hw:cpu_policy") in ("dedicated", "mixed")
        or specs.get("resources:PCPU", "0") != "0"
    )


def numa(specs: Specs) -> Json | None:
    if not has_nodes(specs):
        return None
    nodes, size = specs.get("hw:numa_nodes"), specs.get("hw:mem_page_size")
    if nodes and not nodes.isdecimal():
        raise ValueError(f"hw:numa_nodes: takes a whole number, not {nodes!r:.60}")
    return {
        "nodes": int(nodes or 1),
        "page_kb": _page_kb(size or "small"),
        "threads": _choice(specs, "hw:cpu_thread_policy", "prefer", "require", "isolate"),
        "emulator": "isolate" if isolates_emulator(specs) else "share",
    }


def is_even(specs: Specs, vcpus: int) -> bool:
    """Whether all the guest's nodes are alike."""
    nodes = specs.get("hw:numa_nodes", "")
    if not nodes.isdecimal() or not 1 < int(nodes) <= min(vcpus, limits.MAX_NODES):
        return True
    cpus, memory = [], set()
    for key, value in specs.items():
        with field(key):
            cpus += [number_set(value)] if key.startswith("hw:numa_cpus.") else []
            memory |= {value.strip()} if key.startswith("hw:numa_mem.") else set()
    mixed, each = pinned(specs, vcpus), vcpus // int(nodes)
    shapes = {(len(node), len(node & mixed)) for node in cpus}
    if mixed and not cpus:
        shapes = {(each, sum(cpu // each == n for cpu in mixed)) for n in range(int(nodes))}
    return len(shapes) <= 1 and len(memory) <= 1


def of_allocation(shape: Mapping[str, Any] | None, resources: Mapping[str, float]) -> Numa | None:
    """For Placement's amounts, which include an emulator's CPU. None if they split unevenly."""
    if shape is None:
        return None
    try:
        found = Numa.model_validate({**shape, "emulator": "share"})
        check_amounts(found, {}, resources)
    except ValueError:
        return None
    return found


def _page_kb(size: str) -> int | str | None:
    if size in ("small", "large", "any"):
        return None if size == "small" else size
    if not (match := _SIZE.fullmatch(size)):
        raise ValueError(f"hw:mem_page_size: takes small, large, any or a size, not {size!r:.60}")
    page_kb: int = int(match[1]) * KIB ** "KMG".index(match[2] or "K")
    return page_kb if page_kb > LARGEST_SMALL_PAGE_KB else None


def _choice(specs: Specs, key: str, *values: str) -> str:
    """The first is the default."""
    if (value := specs.get(key) or values[0]) not in values:
        raise ValueError(f"{key}: takes one of {', '.join(values)}, not {value!r:.60}")
    return value
