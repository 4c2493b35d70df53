"""Hardware as further counters on a host's account, so that the commit guards it as any amount.

    numa/0/vcpu, numa/0/pcpu     of node 0
    numa/0/memory_mb             its ordinary memory
    numa/0/pages/2048            its pages of that size
    cpu/17, device/ID            one thread or device: the limit is 1, and is not stored
    pages/memory_mb              all the host's memory that is held as huge pages

The account's own `memory_mb` counts ordinary memory alone, so no other VM can take the pages.
"""

from collections.abc import Iterator, Mapping, Sequence

from scheduler_worker.contract.fields import to_milli
from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.contract.inventory import Inventory
from scheduler_worker.contract.topology import Node
from scheduler_worker.engine.state.allocation import HOST, ONE, DeviceHeld, NodeHeld, Site

NODE, THREAD, DEVICE, PAGES = "numa/", "cpu/", "device/", "pages/"
MEMORY = "memory_mb"
PAGED = PAGES + MEMORY
ORDINARY = f"{MEMORY} outside huge pages"
"""As people are told of it."""


def is_hardware(counter: str) -> bool:
    return counter.find("/") > 0


def spoken(counter: str) -> str:
    """A counter as a message names it."""
    match counter.split("/"):
        case ["numa", node, "pages", size]:
            return f"pages of {size} KiB on node {node}"
        case ["numa", node, resource]:
            return f"{resource} on node {node}"
        case ["cpu", thread]:
            return f"thread {thread}"
        case ["device", name]:
            return f"device {name}"
    return f"{MEMORY} in huge pages" if counter == PAGED else counter


def page_count(memory: int, page_kb: int) -> int:
    """How many pages some memory is, both in thousandths."""
    return memory * 1024 // page_kb


def node_inventory(node: Node) -> dict[str, Inventory]:
    """By the name that follows the node's own in a counter."""
    stock = node.stock | {f"{PAGES}{size}": Inventory(total=n) for size, n in node.pages.items()}
    if node.pages and MEMORY in stock:
        stock[MEMORY] = _without_pages(stock[MEMORY], node.pages_mb)
    return stock


def ordinary_memory(host: Host) -> int | None:
    """The limit on memory that is not in huge pages, if the host has any such pages."""
    pages_mb, whole = sum(node.pages_mb for node in host.numa), host.inventory.get(MEMORY)
    if not (pages_mb and whole and whole.enforced):
        return None
    rest = whole.capacity_milli - to_milli(pages_mb)
    return max(0, min(_without_pages(whole, pages_mb).capacity_milli, rest))


def limits_of(record: Host | Pool) -> dict[str, int]:
    limits = {r: each.capacity_milli for r, each in record.stock.items() if each.enforced}
    if isinstance(record, Pool):
        return limits
    for node in record.numa:
        stock = node_inventory(node).items()
        limits |= {f"{NODE}{node.id}/{r}": n.capacity_milli for r, n in stock if n.enforced}
    if (ordinary := ordinary_memory(record)) is not None:
        limits |= {PAGED: limits[MEMORY], MEMORY: ordinary}
    return limits


def dropped(before: Host | Pool, after: Host | Pool) -> list[str]:
    """The counters of what a new definition takes away, or turns into something else."""
    kept = set(_parts(after))
    return [counter for counter, what in _parts(before) if (counter, what) not in kept]


def hold(site: Site, nodes: Sequence[NodeHeld], devices: Sequence[DeviceHeld]) -> None:
    """Give a site these parts of its host, and charge it for them."""
    held, paged = {DEVICE + each["id"]: each["amount"] for each in devices}, 0
    for each in nodes:
        node, amounts = f"{NODE}{each['node']}/", dict(each.get("resources", ()))
        if "emulator" in each:
            amounts["pcpu"] = amounts.get("pcpu", 0) + each["emulator"]
        if (size := each.get("page_kb")) and MEMORY in amounts:
            paged += amounts[MEMORY]
            amounts[f"{PAGES}{size}"] = page_count(amounts.pop(MEMORY), size)
        held |= {node + name: amount for name, amount in amounts.items()}
        held |= {f"{THREAD}{thread}": ONE for thread in threads_of(each)}
    charges = site["charges"][HOST + site["host"]]
    if paged and MEMORY in charges:  # or else it comes from a pool
        held[PAGED] = paged
        if ordinary := charges.pop(MEMORY) - paged:
            held[MEMORY] = ordinary
    charges.update(held)
    if nodes:
        site["numa"] = list(nodes)
    if devices:
        site["devices"] = list(devices)


def threads_of(node: NodeHeld) -> list[int]:
    return [*node.get("cpus", ()), *node.get("emulator_cpus", ()), *node.get("idle_cpus", ())]


def plain_amounts(counters: Mapping[str, int]) -> dict[str, int]:
    """A host's counters without its hardware, and with memory of both kinds as `memory_mb`."""
    plain = {name: amount for name, amount in counters.items() if not is_hardware(name)}
    if PAGED in counters:
        plain[MEMORY] = plain.get(MEMORY, 0) + counters[PAGED]
    return plain


def _without_pages(memory: Inventory, pages_mb: float) -> Inventory:
    return memory.model_copy(update={"total": max(memory.total - pages_mb, memory.reserved)})


def _parts(record: Host | Pool) -> Iterator[tuple[str, object]]:
    """Each counter, with what must stay the same about it while it is in use."""
    yield from ((resource, None) for resource in record.stock)
    if MEMORY in record.inventory:
        yield PAGED, None
    if isinstance(record, Host):
        yield from ((DEVICE + device.id, device.kind) for device in record.devices)
        for node in record.numa:
            yield from ((f"{NODE}{node.id}/{name}", None) for name in node_inventory(node))
            yield from ((f"{THREAD}{thread}", node.id) for core in node.cores for thread in core)
