"""How a VM's amounts must lie on a host's nodes and devices, and how they came to lie."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import Constraints, affordable
from scheduler_worker.contract.fields import (
    Amount,
    Name,
    Record,
    Reply,
    Resources,
    from_milli,
    to_milli,
)
from scheduler_worker.contract.topology import (
    NODE_RESOURCES,
    Index,
    Kind,
    PageSize,
    check_distinct,
    check_node_resources,
)

DevicePolicy = Literal["required", "preferred", "any"]


def _page_wanted(value: Any) -> Any:
    if value in ("large", "any") or (type(value) is int and 4 < value <= limits.MAX_AMOUNT):
        return value
    raise ValueError("takes a huge page's size in KiB, large or any; for small pages leave it out")


class Numa(Record):
    nodes: Annotated[int, Field(strict=True, ge=1, le=limits.MAX_NODES)] = 1
    """Over how many of a host's nodes the VM is split evenly."""
    page_kb: Annotated[int | Literal["large", "any"], BeforeValidator(_page_wanted)] | None = None
    """`large` is any size of huge page, and `any` falls back on ordinary memory."""
    threads: Literal["prefer", "require", "isolate"] = "prefer"
    """`require` takes threads only from cores with two free; `isolate` a whole core for each."""
    emulator: Literal["share", "isolate"] = "share"
    """`isolate` costs one more `pcpu`, on the first node."""


class DeviceRule(Record):
    constraints: Constraints = Field(default_factory=list)
    """Tests of a device's attributes."""
    numa: DevicePolicy = "preferred"
    """Whether it must be on one of the VM's own nodes, if the VM has `numa`."""


def _affordable_together(rules: Any) -> Any:
    each = rules.values() if isinstance(rules, dict) else ()
    lists = [rule.get("constraints") for rule in each if isinstance(rule, dict)]
    affordable([test for tests in lists if isinstance(tests, list) for test in tests])
    return rules


DeviceRules = Annotated[
    dict[Kind, DeviceRule],
    Field(max_length=limits.MAX_RESOURCES),
    BeforeValidator(_affordable_together),
    AfterValidator(lambda rules: dict(sorted(rules.items()))),
]


class HardwareRules(Record):
    """A request's `numa` and `devices`."""

    numa: Numa | None = None
    devices: DeviceRules = Field(default_factory=dict)


def check_amounts(
    numa: Numa | None, devices: Iterable[str], resources: Mapping[str, float]
) -> None:
    """Raises ValueError if no host could lay these amounts out so."""
    for kind in devices:
        if not (amount := resources.get(kind)):
            raise ValueError(f"devices.{kind}: resources must say how much {kind} is wanted")
        if amount > 1 and amount % 1:
            raise ValueError(f"resources.{kind}: takes whole devices or under 1, not {amount}")
    if numa is None:
        return
    if not any(resources.get(name) for name in NODE_RESOURCES):
        raise ValueError(f"numa: resources must have one of {', '.join(NODE_RESOURCES)}")
    if (pinned := resources.get("pcpu", 0)) % 1:
        raise ValueError(f"resources.pcpu: with numa it takes whole threads, not {pinned}")
    if not pinned and (numa.threads != "prefer" or numa.emulator != "share"):
        raise ValueError("numa: threads and emulator go only with the resource pcpu")
    for name in NODE_RESOURCES:
        amount = resources.get(name, 0)
        if (to_milli(amount) if amount % 1 else amount) % numa.nodes:
            raise ValueError(f"numa.nodes: {amount} {name} do not split evenly over {numa.nodes}")
    memory = resources.get("memory_mb", 0) / numa.nodes
    if numa.page_kb and not memory:
        raise ValueError("numa.page_kb goes only with the resource memory_mb")
    if isinstance(numa.page_kb, int):
        _check_whole_pages(memory, numa.page_kb)


def _check_whole_pages(memory_mb: float, page_kb: int) -> None:
    if memory_mb * 1024 % page_kb:
        raise ValueError(
            f"{from_milli(to_milli(memory_mb))} MiB on a node are not whole pages of {page_kb} KiB"
        )


class AssignedNode(Reply):
    """What a VM holds on one of its host's nodes."""

    node: int
    resources: dict[str, int | float]
    cpus: list[int] = Field(default_factory=list)
    """The threads to pin its CPUs to, in order."""
    emulator_cpus: list[int] = Field(default_factory=list)
    idle_cpus: list[int] = Field(default_factory=list)
    """The siblings of those, which `threads: isolate` keeps from other VMs."""
    page_kb: int | None = None
    """None for ordinary memory."""


class AssignedDevice(Reply):
    id: str
    kind: str
    amount: int | float


_Threads = Annotated[list[Index], Field(max_length=limits.MAX_THREADS)]


class HeldNode(Record):
    """An `AssignedNode`, as an adoption sends it."""

    node: Index
    resources: Resources
    cpus: _Threads = Field(default_factory=list)
    emulator_cpus: _Threads = Field(default_factory=list)
    idle_cpus: _Threads = Field(default_factory=list)
    page_kb: PageSize | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        check_node_resources(self.resources)
        if self.page_kb:
            _check_whole_pages(self.resources.get("memory_mb", 0), self.page_kb)
        return self

    @property
    def threads(self) -> list[int]:
        return [*self.cpus, *self.emulator_cpus, *self.idle_cpus]


class HeldDevice(Record):
    """An `AssignedDevice`, as an adoption sends it."""

    id: Name
    kind: Kind
    amount: Annotated[Amount, Field(gt=0, le=1)] = 1


HeldNodes = Annotated[list[HeldNode], Field(max_length=limits.MAX_NODES)]
HeldDevices = Annotated[list[HeldDevice], Field(max_length=limits.MAX_DEVICES)]


def check_held(
    nodes: Sequence[HeldNode], devices: Sequence[HeldDevice], resources: Mapping[str, float]
) -> None:
    """Raises ValueError unless these are parts of the amounts."""
    check_distinct("the node", (each.node for each in nodes))
    check_distinct("the thread", (thread for each in nodes for thread in each.threads))
    check_distinct("the device", (each.id for each in devices))
    held: Counter[str] = Counter()
    for node in nodes:
        held.update({name: to_milli(amount) for name, amount in node.resources.items()})
    for device in devices:
        held[device.kind] += to_milli(device.amount)
    for name, amount in held.items():
        if amount > to_milli(whole := resources.get(name, 0)):
            raise ValueError(
                f"numa and devices hold {from_milli(amount)} {name}, and resources only {whole}"
            )
