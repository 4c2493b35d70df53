"""The very threads, pages and devices that a VM gets on its host."""

from collections.abc import Set
from functools import lru_cache
from itertools import islice

from scheduler_worker.contract.topology import NODE_RESOURCES
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.hardware.need import Need
from scheduler_worker.engine.rules.hardware.places import Place, places
from scheduler_worker.engine.state.allocation import ONE, DeviceHeld, NodeHeld, Site
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import (
    DEVICE,
    MEMORY,
    PAGES,
    page_count,
    threads_of,
)
from scheduler_worker.engine.state.hardware.machine import Cores, Machine
from scheduler_worker.engine.state.world import World

Assignment = tuple[list[NodeHeld], list[DeviceHeld]]


def assignment(
    demand: Demand, need: Need, host: str, world: World, skip: int, preferred: int
) -> Assignment | None:
    """On a host that fits: that of the best place but `skip`, if it has so many."""
    fleet = world.fleet
    if host not in fleet.hardware.hosts:
        return None if skip else ([], [])
    if host == demand.may_stay_on and demand.source:
        return None if skip else trimmed(demand.source, need, fleet.hardware.hosts[host])
    place = next(islice(places(demand, need, host, fleet, preferred), skip, None), None)
    return place and _assigned(demand, need, host, place, fleet)


def _assigned(demand: Demand, need: Need, host: str, place: Place, fleet: Fleet) -> Assignment:
    machine, source = fleet.hardware.hosts[host], demand.source
    own = source.get("numa", []) if source and source["host"] == host else []
    own_threads = frozenset([thread for node in own for thread in threads_of(node)])
    block = fleet.hardware.block_of(host)
    sizes = need.page_sizes(block.shape.page_sizes) if need.page_kb else []
    nodes: list[NodeHeld] = []
    for position in place.nodes:
        part, emulator = (need.share, 0) if nodes else (need.first, need.emulator)
        node = NodeHeld(node=machine.nodes[position].id)
        if amounts := {name: amount for name, amount in part.items() if amount}:
            node["resources"] = amounts
        if "pcpu" in amounts and (cores := machine.threads.cores[position]):
            held, count = machine.held_on(position), part["pcpu"] // ONE
            pinned = _pin(cores, held, count, bool(emulator), need.threads, own_threads)
            set_threads(node, *map(list.copy, pinned))
        if emulator:
            node["emulator"] = emulator
        if sizes and MEMORY in amounts:
            for size in sizes:
                free = block.free.item(block.index[f"{PAGES}{size}"], position, block.columns[host])
                if free >= page_count(need.first[MEMORY], size):
                    node["page_kb"] = size
                    break
        nodes.append(node)
    amounts = {each.kind: each.each for each in need.devices}
    chosen = (machine.devices[at] for at in place.devices)
    return nodes, [DeviceHeld(id=d.id, kind=d.kind, amount=amounts[d.kind]) for d in chosen]


def trimmed(source: Site, need: Need, machine: Machine) -> Assignment | None:
    """For a VM in which nothing grows, the part that it keeps. None if it needs anything else."""
    held = source.get("numa", [])
    nodes = [node.copy() for node in held]
    for name in NODE_RESOURCES:
        had, total = [node.get("resources", {}).get(name, 0) for node in held], need.total(name)
        for position, node in enumerate(nodes if total < sum(had) else ()):
            amount = (need.share if position else need.first).get(name, 0)
            if amount > had[position] or not _cut(node, name, amount, machine):
                return None
    devices: list[DeviceHeld] = []
    for each in need.devices:
        for device in [d for d in source.get("devices", ()) if d["kind"] == each.kind][
            : each.devices
        ]:
            is_shareable = machine.devices[machine.device_at[DEVICE + device["id"]]].shareable
            if each.amount % ONE and (each.amount > ONE or not is_shareable):
                return None
            devices.append({**device, "amount": min(each.each, device["amount"])})
    return nodes, devices


def _cut(node: NodeHeld, name: str, amount: int, machine: Machine) -> bool:
    """Returns whether the node can have that amount."""
    amounts = {r: n for r, n in (node.pop("resources", {}) | {name: amount}).items() if n}
    if amounts:
        node["resources"] = amounts
    if name == "pcpu":
        cpus, idle = node.pop("cpus", [])[: amount // ONE], node.pop("idle_cpus", [])
        in_use = {*cpus, *node.get("emulator_cpus", ())}
        cores = (core for own in machine.threads.cores for core in own if in_use.intersection(core))
        set_threads(node, cpus, [], [each for core in cores for each in core if each in idle])
    return name != MEMORY or not amount * 1024 % (ONE * node.get("page_kb", 1))


@lru_cache(256)
def _pin(
    cores: Cores, held: int, count: int, emulator: bool, policy: str, own: frozenset[int]
) -> tuple[list[int], list[int], list[int]]:
    """The VM's threads, its emulator's and the idle ones. Many nodes are in the same state.

    Siblings go together, and what is left over goes to a core that is partly taken already.
    """
    free = _free_threads(cores, held, whole_cores=policy == "isolate")
    for threads in free if own else ():
        threads.sort(key=lambda thread: thread not in own)
    if policy == "isolate":
        taken = sorted(free, key=lambda core: (core[0] not in own, len(core)))[: count + emulator]
        firsts, idle = [core[0] for core in taken], [each for core in taken for each in core[1:]]
        return firsts[:count], firsts[count:], idle
    cpus = _take([core for core in free if len(core) > (policy == "require")], count, own)
    return cpus, _take([core for core in free if core], 1, own) if emulator else [], []


def _free_threads(cores: Cores, held: int, *, whole_cores: bool) -> list[list[int]]:
    """Of each core that has any."""
    found = []
    for core in cores:
        mask = (1 << len(core)) - 1
        if not held & mask:
            found.append(list(core))
        elif held & mask != mask and not whole_cores:
            found.append([each for i, each in enumerate(core) if not held >> i & 1])
        held >>= len(core)
    return found


def _take(cores: list[list[int]], count: int, own: Set[int]) -> list[int]:
    """Removes them from the cores."""
    taken: list[int] = []
    ranked = sorted(cores, key=len, reverse=True)
    if own:
        ranked.sort(key=lambda core: core[0] not in own)
    for core in ranked:
        if len(core) >= count - len(taken):
            break
        taken += core
        core.clear()
    rest = count - len(taken)
    enough = [core for core in cores if len(core) >= rest]
    last = min((own and [core for core in enough if core[0] in own]) or enough, key=len)
    taken += last[:rest]
    del last[:rest]
    return taken


def set_threads(node: NodeHeld, cpus: list[int], emulator: list[int], idle: list[int]) -> None:
    if cpus:
        node["cpus"] = cpus
    if emulator:
        node["emulator_cpus"] = emulator
    if idle:
        node["idle_cpus"] = idle
