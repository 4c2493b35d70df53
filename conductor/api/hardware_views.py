"""A host's nodes and devices as the API shows them: what they have, and who holds it."""

from collections.abc import Mapping

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.contract.topology import Node
from scheduler_worker.engine.state.allocation import ONE, Allocation, sites
from scheduler_worker.engine.state.hardware import counters
from scheduler_worker.engine.state.hardware.counters import DEVICE, MEMORY, NODE, PAGES, THREAD
from scheduler_worker.worker.rendering import render_amounts


def inventory(record: Host | Pool | Node) -> Json:
    return {name: each.model_dump(exclude_none=True) for name, each in record.inventory.items()}


def of_host(
    host: Host, used: Mapping[str, int], residents: Mapping[str, Allocation] | None
) -> Json:
    nodes = {node.id: _node(node, used) for node in host.numa}
    devices = {
        each.id: each.model_dump() | {"used": from_milli(used.get(DEVICE + each.id, 0))}
        for each in host.devices
    }
    if residents is not None:
        _name_holders(host.name, nodes, devices, residents)
    return {"numa": list(nodes.values()), "devices": list(devices.values())}


def _node(node: Node, used: Mapping[str, int]) -> Json:
    def held(name: str) -> int:
        return used.get(f"{NODE}{node.id}/{name}", 0)

    stock = counters.node_inventory(node)
    capacity = {name: stock[name].capacity_milli for name in node.stock}
    amounts = {name: held(name) for name in node.stock}
    pages = {size: held(f"{PAGES}{size}") // ONE for size in node.pages}
    if pages and MEMORY in capacity:
        capacity[MEMORY] += round(node.pages_mb * ONE)
        amounts[MEMORY] += sum(size * count for size, count in pages.items()) * ONE // 1024
    return node.model_dump(mode="json", exclude={"inventory"}) | {
        "inventory": inventory(node),
        "capacity": render_amounts(capacity),
        "used": render_amounts(amounts),
        "used_cpus": sorted(t for core in node.cores for t in core if f"{THREAD}{t}" in used),
        "used_pages": {str(size): count for size, count in pages.items()},
    }


def _name_holders(
    host: str, nodes: dict[int, Json], devices: dict[str, Json], residents: Mapping[str, Allocation]
) -> None:
    """They were read a moment after the host, so one may hold what that does not have yet."""
    for part in (*nodes.values(), *devices.values()):
        part["instances"] = {}
    for name, allocation in sorted(residents.items()):
        for site in (each for each in sites(allocation) if each["host"] == host):
            for node in (each for each in site.get("numa", ()) if each["node"] in nodes):
                holders = nodes[node["node"]]["instances"]
                holders[name] = sorted({*holders.get(name, ()), *counters.threads_of(node)})
            for device in (each for each in site.get("devices", ()) if each["id"] in devices):
                holders = devices[device["id"]]["instances"]
                holders[name] = max(holders.get(name, 0), from_milli(device["amount"]))
