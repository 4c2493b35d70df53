"""A VM as the ledger knows it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.fields import Json, Name, Record, Reply, without
from scheduler_worker.contract.hardware import (
    AssignedDevice,
    AssignedNode,
    HardwareRules,
    HeldDevices,
    HeldNodes,
    check_held,
)
from scheduler_worker.contract.requests import Priority, Spec

InstanceState = Literal["held", "active", "moving"]

EDITABLE = (
    "labels",
    "constraints",
    "preferences",
    "keep",
    "groups",
    "project",
    "priority",
    "preemptible",
)


class VmSpec(Spec):
    """All that is stored with a VM. A request has these two fields as well."""

    priority: Priority = 0
    preemptible: StrictBool = False


class Adoption(VmSpec):
    """A VM that already runs, to be taken into the ledger where it is."""

    instance_id: Name | None = None
    host: Name
    pools: dict[Name, Name] = Field(default_factory=dict, max_length=limits.MAX_RESOURCES)
    """The pool that a resource comes from, where it is not the first that has room."""
    numa: HeldNodes = Field(default_factory=list)  # type: ignore[assignment]
    devices: HeldDevices = Field(default_factory=list)  # type: ignore[assignment]
    """With `numa`, what it holds, as a selection would say it."""
    hardware: HardwareRules | None = None
    """What a request's `numa` and `devices` would say, for its moves. By default, as it lies."""
    source: Name | None = None
    """The system that it is imported from, where `instance_id` identifies it."""
    unexplained: StrictBool = False
    """Usage that is no VM: it is charged, but never moved or looked for in a heartbeat."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(
            (
                "state",
                "claim",
                "since",
                "expires",
                "moving_to",
                "tried",
                "warnings",
                "preempted_by",
            ),
            data,
        )

    @model_validator(mode="after")
    def _has_resources(self) -> Self:
        if "resources" not in self.model_fields_set:
            raise ValueError("resources is required")
        check_held(self.numa, self.devices, self.resources)
        return self


def _patches_an_instance(patch: Json) -> Json:
    if other := sorted(patch.keys() - EDITABLE):
        raise ValueError(f"{other[0]:.80}: an edit takes only {', '.join(EDITABLE)}")
    return patch


InstancePatch = Annotated[Json, AfterValidator(_patches_an_instance)]
"""A JSON Merge Patch (RFC 7396). Its values are checked in the record that it makes."""


class Claim(Record):
    claim: Name
    """The ID of the request that made the hold or the move."""


class Destination(Reply):
    host: str
    resources: dict[str, int | float]
    pools: dict[str, str]
    numa: list[AssignedNode] = Field(default_factory=list)
    devices: list[AssignedDevice] = Field(default_factory=list)


class Instance(Destination):
    instance_id: str
    state: InstanceState
    claim: str | None
    """The newest claim; none for a VM that was adopted and has not moved."""
    project: str
    constraints: list[Json]
    preferences: list[Json]
    groups: list[Json]
    strategy: str | None
    labels: Json = Field(default_factory=dict)
    keep: list[str] = Field(default_factory=list)
    hardware: Json | None = None
    """The `numa` and `devices` that it was asked for with."""
    since: str | None = None
    """When its hold or move was claimed, or it was last edited; none if it is active."""
    expires: str | None
    moving_to: Destination | None
    tried: list[str]
    """The hosts on which it failed to boot."""
    source: str | None = None
    unexplained: bool = False
    priority: int = 0
    preemptible: bool = False
    preempted_by: str | None = None
    """The request that is waiting for it to be stopped and released."""


class EditedInstance(Instance):
    warnings: list[str]
    """The rules, groups and quotas that stand broken for it."""
