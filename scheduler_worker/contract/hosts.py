"""The owners of capacity: hosts, shared pools and project quotas."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import (
    Amount,
    AttributeName,
    AttributeValue,
    Json,
    Name,
    NotInstances,
    PositiveSeconds,
    Record,
    Reply,
    Resources,
    Text,
    to_milli,
    without,
)

HostState = Literal["ready", "cordoned", "stale"]


class Inventory(Record):
    """How much of one resource an owner has."""

    total: Amount
    reserved: Amount = 0
    ratio: Amount = 1
    max_unit: Amount | None = None
    """The most that one instance may take: `total` unless stated or unenforced."""
    enforced: StrictBool = True
    min_free: Amount | None = None
    """Refuse while the last heartbeat reported less than this as really free."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.reserved > self.total:
            raise ValueError(f"reserved ({self.reserved}) is more than total ({self.total})")
        if self.ratio > limits.MAX_RATIO:
            raise ValueError(f"ratio is at most {limits.MAX_RATIO}")
        return self

    @property
    def capacity_milli(self) -> int:
        return (to_milli(self.total) - to_milli(self.reserved)) * to_milli(self.ratio) // 1000


def _bare_total(value: Any) -> Any:
    return value if isinstance(value, dict | Inventory) else {"total": value}


Inventories = Annotated[
    dict[
        Name,
        Annotated[
            Inventory, BeforeValidator(_bare_total, json_schema_input_type=Inventory | Amount)
        ],
    ],
    Field(max_length=limits.MAX_RESOURCES),
    NotInstances,
]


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
        return without(("capacity", "used", "free"), data)


class Host(Record):
    name: Name
    inventory: Inventories
    attributes: dict[AttributeName, AttributeValue] = Field(
        default_factory=dict, max_length=limits.MAX_ATTRIBUTES
    )
    pools: list[Name] = Field(default_factory=list, max_length=limits.MAX_POOLS)
    projects: list[Name] = Field(default_factory=list, max_length=limits.MAX_LIST)
    """If not empty, the only projects that may use the host."""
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
        return without(("project", "used"), data)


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
    source_id: str | None = None
    overrides: Json = Field(default_factory=dict)
    """What an operator has set over the host's own definition, as a merge patch."""


class QuotaStatus(Reply):
    project: str
    limits: dict[str, int | float]
    used: dict[str, int | float]


_HOST_STATUS = tuple(HostStatus.model_fields.keys() - Host.model_fields.keys())
