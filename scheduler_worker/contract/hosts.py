"""The owners of capacity: hosts, shared pools and project quotas."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import (
    Amount,
    AttributeName,
    AttributeValue,
    Json,
    Name,
    PositiveSeconds,
    Record,
    Reply,
    Resources,
    Text,
    without,
)
from scheduler_worker.contract.inventory import Inventories
from scheduler_worker.contract.inventory import Inventory as Inventory
from scheduler_worker.contract.topology import Devices, DeviceStatus, Nodes, NodeStatus

HostState = Literal["ready", "cordoned", "stale"]


class Pool(Record):
    """Capacity shared by the hosts that list it: a datastore, a network's leases."""

    name: Name
    inventory: Inventories
    attributes: dict[AttributeName, AttributeValue] = Field(
        default_factory=dict, max_length=limits.MAX_ATTRIBUTES
    )
    """Each named for a resource, as `disk_gb.tier` is, for constraints to choose the pool by."""
    source: Name | None = None
    """As a host's."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(("capacity", "used", "free", "kept"), data)

    @property
    def stock(self) -> dict[str, Inventory]:
        return self.inventory


class Host(Record):
    name: Name
    inventory: Inventories
    attributes: dict[AttributeName, AttributeValue] = Field(
        default_factory=dict, max_length=limits.MAX_ATTRIBUTES
    )
    pools: list[Name] = Field(default_factory=list, max_length=limits.MAX_POOLS)
    projects: list[Name] = Field(default_factory=list, max_length=limits.MAX_LIST)
    """If not empty, the only projects that may use the host."""
    numa: Nodes = Field(default_factory=list)
    devices: Devices = Field(default_factory=list)
    heartbeat_s: PositiveSeconds | None = None
    source: Name | None = None
    """The system that it is imported from. An import that syncs touches only what is its own."""
    source_id: Name | None = None
    """Its ID there, by which an import knows it under any name."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(_HOST_STATUS, data)

    @model_validator(mode="after")
    def _host_is_its_name(self) -> Self:
        if self.attributes.get("host", self.name) != self.name:
            raise ValueError("attributes.host is always the host's name and cannot be set")
        return self

    @model_validator(mode="after")
    def _agrees_with_its_hardware(self) -> Self:
        if not self.devices:
            return self
        nodes = {None, *(node.id for node in self.numa)}
        for device in self.devices if self.numa else ():
            if device.numa not in nodes:
                raise ValueError(f"devices: {device.id} is on node {device.numa}, which is unknown")
        for kind, count in Counter(device.kind for device in self.devices).items():
            if kind in self.inventory and self.inventory[kind].total != count:
                raise ValueError(
                    f"inventory.{kind}: the total is the number of such devices, {count}; "
                    "state that or leave it out"
                )
        return self

    @property
    def stock(self) -> dict[str, Inventory]:
        """Its inventory, with the totals of devices and of `pcpu` that it leaves out."""
        if not (self.numa or self.devices):
            return self.inventory
        totals: Counter[str] = Counter(device.kind for device in self.devices)
        if pinnable := sum(int(n.stock["pcpu"].total) for n in self.numa if "pcpu" in n.stock):
            totals["pcpu"] = pinnable
        left_out = {r: Inventory(total=n) for r, n in totals.items() if r not in self.inventory}
        return self.inventory | left_out


def _patches_a_host(patch: Json) -> Json:
    if unknown := sorted(patch.keys() - (Host.model_fields.keys() - {"name"})):
        known = unknown[0] in HostStatus.model_fields
        raise ValueError(f"{unknown[0]:.80}: {'cannot be edited' if known else 'unknown field'}")
    return patch


HostPatch = Annotated[Json, AfterValidator(_patches_a_host)]
"""A JSON Merge Patch (RFC 7396). Its values are checked in the host that it makes."""


class Quota(Record):
    limits: Annotated[dict[Name, Amount], Field(max_length=limits.MAX_RESOURCES)]
    """By resource; `instances` limits the number of VMs."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(("project", "used", "kept"), data)


class Cordon(Record):
    reason: Text = ""


class Heartbeat(Record):
    free: Resources | None = None
    """What is really free now, for `min_free`."""
    instances: list[Name] | None = Field(None, max_length=limits.MAX_REPORTED_INSTANCES)
    """Every VM on the host, for the audit."""
    healthy: StrictBool = True
    """If not, the host takes no new VM until a heartbeat that is."""
    reason: Text = ""
    """Why it is not healthy."""


class PoolStatus(Reply):
    name: str
    inventory: dict[str, Inventory]
    capacity: dict[str, int | float]
    used: dict[str, int | float]
    free: dict[str, int | float]
    """As the last heartbeat reported it."""
    kept: dict[str, int | float] = Field(default_factory=dict)
    """For waiting requests. It is no part of `used`, and may be more than has come free so far."""
    attributes: dict[str, AttributeValue] = Field(default_factory=dict)
    source: str | None = None


class HostStatus(PoolStatus):
    attributes: dict[str, AttributeValue]
    pools: list[str]
    projects: list[str]
    heartbeat_s: float | None
    state: HostState
    cordon_reason: str | None
    healthy: bool = True
    """False if its last heartbeat said so. It is then `stale`, although it may be alive."""
    health_reason: str | None = None
    last_heartbeat: str | None
    penalised_until: str | None
    instances: int
    """How many VMs it holds, those moving in or out included."""
    builds: int
    """How many of them are held and not yet confirmed."""
    numa: list[NodeStatus] = Field(default_factory=list)
    devices: list[DeviceStatus] = Field(default_factory=list)
    source_id: str | None = None
    overrides: Json = Field(default_factory=dict)
    """What an operator has set over the host's own definition, as a merge patch."""


class QuotaStatus(Reply):
    project: str
    limits: dict[str, int | float]
    used: dict[str, int | float]
    kept: dict[str, int | float] = Field(default_factory=dict)
    """For its waiting requests, which counts against the limits too."""


_HOST_STATUS = tuple(HostStatus.model_fields.keys() - Host.model_fields.keys())
