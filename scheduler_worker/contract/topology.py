"""What a host is made of: NUMA nodes, with their threads and huge pages, and devices."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import (
    INSTANCES,
    AttributeName,
    AttributeValue,
    Name,
    Record,
    Reply,
    without,
)
from scheduler_worker.contract.inventory import Inventories, Inventory

NODE_RESOURCES = ("vcpu", "pcpu", "memory_mb")
"""Those that lie on NUMA nodes."""

Index = Annotated[int, Field(strict=True, ge=0, le=limits.MAX_AMOUNT)]
PageSize = Annotated[int, Field(gt=4, le=limits.MAX_AMOUNT)]
"""In KiB. It is not strict, because as a key in JSON it is text."""


def check_distinct(what: str, items: Iterable[Hashable]) -> None:
    listed = list(items)
    if len(set(listed)) < len(listed):
        raise ValueError(f"names {what} {Counter(listed).most_common(1)[0][0]} twice")


def check_node_resources(names: Iterable[str]) -> None:
    for name in names:
        if name not in NODE_RESOURCES:
            raise ValueError(f"a node has only {', '.join(NODE_RESOURCES)}, and no {name}")


def _can_be_a_device(kind: str) -> str:
    if kind in (*NODE_RESOURCES, INSTANCES):
        raise ValueError(f"{kind} cannot be a kind of device")
    return kind


Kind = Annotated[Name, AfterValidator(_can_be_a_device)]


class Node(Record):
    """One NUMA node of a host."""

    id: Index
    inventory: Inventories = Field(default_factory=dict)
    """It binds the VMs that have `numa`. Its `memory_mb` includes the huge pages."""
    cores: list[Annotated[list[Index], Field(min_length=1)]] = Field(default_factory=list)
    """The threads that can be pinned, as lists of siblings."""
    pages: dict[PageSize, Index] = Field(default_factory=dict)
    """For each size of huge page, how many there are."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(("capacity", "used", "used_cpus", "used_pages", "instances"), data)

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        check_node_resources(self.inventory)
        memory = self.inventory["memory_mb"].total if "memory_mb" in self.inventory else 0
        if self.pages_mb > memory:
            raise ValueError(
                f"its pages come to {self.pages_mb:.0f} MiB, "
                f"more than the memory_mb that includes them, {memory}"
            )
        return self

    @property
    def pages_mb(self) -> float:
        return sum(size * count for size, count in self.pages.items()) / 1024

    @property
    def stock(self) -> dict[str, Inventory]:
        """Its inventory, with a `pcpu` for each thread unless it says otherwise."""
        if not self.cores or "pcpu" in self.inventory:
            return self.inventory
        return self.inventory | {"pcpu": Inventory(total=sum(map(len, self.cores)))}


class Device(Record):
    """Something that a VM is given by name, such as a GPU. It is one of the resource `kind`."""

    id: Name
    kind: Kind
    numa: Index | None = None
    """The node that it is attached to, if that is known."""
    shareable: StrictBool = False
    """Whether several VMs may each have a fraction of it."""
    attributes: dict[AttributeName, AttributeValue] = Field(
        default_factory=dict, max_length=limits.MAX_ATTRIBUTES
    )

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(("used", "instances"), data)


def _sound_nodes(nodes: list[Node]) -> list[Node]:
    check_distinct("the node", (node.id for node in nodes))
    threads = [thread for node in nodes for core in node.cores for thread in core]
    if len(threads) > limits.MAX_THREADS:
        raise ValueError(f"takes at most {limits.MAX_THREADS} threads")
    check_distinct("the thread", threads)
    if len({size for node in nodes for size in node.pages}) > limits.MAX_PAGE_SIZES:
        raise ValueError(f"takes at most {limits.MAX_PAGE_SIZES} sizes of page")
    return nodes


def _sound_devices(devices: list[Device]) -> list[Device]:
    check_distinct("the device", (device.id for device in devices))
    if len({device.kind for device in devices}) > limits.MAX_RESOURCES:
        raise ValueError(f"takes at most {limits.MAX_RESOURCES} kinds")
    return devices


Nodes = Annotated[list[Node], Field(max_length=limits.MAX_NODES), AfterValidator(_sound_nodes)]
Devices = Annotated[
    list[Device], Field(max_length=limits.MAX_DEVICES), AfterValidator(_sound_devices)
]


class NodeStatus(Reply):
    id: int
    inventory: dict[str, Inventory]
    cores: list[list[int]]
    pages: dict[int, int]
    capacity: dict[str, int | float]
    used: dict[str, int | float]
    """With `capacity`, its `memory_mb` includes the huge pages."""
    used_cpus: list[int]
    used_pages: dict[int, int]
    instances: dict[str, list[int]] | None = None
    """The VMs on it, each with the threads that it holds there. Only when one host is read."""


class DeviceStatus(Reply):
    id: str
    kind: str
    numa: int | None
    shareable: bool
    attributes: dict[str, AttributeValue]
    used: int | float
    instances: dict[str, int | float] | None = None
    """The VMs that hold it, each with its amount. Only when one host is read."""
