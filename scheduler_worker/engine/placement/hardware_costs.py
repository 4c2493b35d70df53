"""What nodes, threads and devices add to a request's work, in the units of `costs`.

`python -m tests.benchmarks.wide_hosts` times the costliest requests that these estimates allow.
"""

from math import comb

from scheduler_worker.engine.rules.hardware.need import Need
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.machine import Size

_USUAL_COUNTERS = 256
"""A choice of host pays for so many."""


def of_accounts(hosts: int, fleet: Fleet) -> int:
    """Of a commit that rewrites so many hosts' accounts, with a counter for each part in use."""
    cost = 0
    for size, count in _sizes(fleet):
        cost += min(count, hosts) * max(0, size.counters - _USUAL_COUNTERS)
        if (hosts := hosts - count) <= 0:
            break
    return cost


def of_sorting_devices(need: Need, fleet: Fleet) -> int:
    """Of finding, once, the devices that are of each kind that it needs."""
    blocks = fleet.hardware.blocks
    places = sum(shape.devices * len(block) for shape, block in blocks.items())
    return len(need.devices) * (30 * len(blocks) + places // 50)


def of_need(need: Need, fleet: Fleet) -> int:
    """Of finding the hosts whose nodes and devices would do, and a place in one."""
    return _of_finding_hosts(need, fleet) + _of_place(need, fleet)


def _of_finding_hosts(need: Need, fleet: Fleet) -> int:
    cost, kinds = 0, len(need.devices)
    sums = sum(each.policy == "required" for each in need.devices) + (need.page_kb == "any")
    for (nodes, sizes, devices), block in fleet.hardware.blocks.items():
        cells = nodes * (3 + len(sizes)) * bool(need.nodes) + kinds * devices * (1 + nodes) // 8
        cost += 20 * (1 + kinds) + len(block) * (2 + cells) // 1500
        cost += kinds * devices * (1 + nodes) // 50  # however few the hosts
        if sums and need.nodes > 1:  # every set of nodes is tried
            cost += comb(nodes, need.nodes) * (1 + sums) * (1000 + need.nodes * len(block)) // 1000
    return cost


def _of_place(need: Need, fleet: Fleet) -> int:
    """In a host that is as wide, in every way, as any in the fleet."""
    sizes, shapes = fleet.hardware.sizes or [Size(0, 0, 1)], fleet.hardware.blocks
    counters, cores, siblings = Size(*map(max, zip(*sizes, strict=True)))
    nodes = max((shape.nodes for shape in shapes), default=0)
    devices = max((shape.devices for shape in shapes), default=0)
    threads = need.total("pcpu") // ONE * (siblings if need.threads == "isolate" else 1)
    # A device's ID can be long, and Lua is slow with many long keys.
    held = min(threads, counters) + 3 * min(sum(each.devices for each in need.devices), devices)
    on_a_node = 40 + siblings + (cores if threads else 0)
    choosing = nodes * (6 + 2 * len(need.devices)) + devices // 2 if need.nodes else 0
    return (
        50
        + 8 * held
        + min(need.nodes, nodes) * on_a_node
        + choosing
        + (10 * len(need.devices) + 2 * devices if need.devices else 0)
    )


def _sizes(fleet: Fleet) -> list[tuple[Size, int]]:
    """The largest first."""
    return fleet.cached("sizes", lambda: sorted(fleet.hardware.sizes.items(), reverse=True))
