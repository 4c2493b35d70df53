"""What an upstream service asks for."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, StringConstraints, model_validator
from pydantic_core import to_json

from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import Constraints, Preferences
from scheduler_worker.contract.fields import (
    LINE_PATTERN,
    AttributeName,
    AttributeValue,
    Json,
    Name,
    PositiveSeconds,
    Record,
    Resources,
    Seconds,
)
from scheduler_worker.contract.hardware import DeviceRules, Numa, check_amounts

GroupPolicy = Literal[
    "anti-affinity", "affinity", "partition", "soft-affinity", "soft-anti-affinity"
]
Strategy = Literal["spread", "pack", "least-waste"]
Action = Literal["place", "move", "resize", "retry"]

HARD_POLICIES = ("anti-affinity", "affinity", "partition")


Line = Annotated[str, StringConstraints(strict=True, max_length=255, pattern=LINE_PATTERN)]


class Group(Record):
    """Membership of a group, with the rule that all its members share."""

    name: Name
    policy: GroupPolicy
    scope: AttributeName = "host"
    max_per_domain: Annotated[int, Field(strict=True, ge=1, le=limits.MAX_AMOUNT)] = 1
    partition: Name | None = None

    @model_validator(mode="after")
    def _suits_its_policy(self) -> Self:
        if self.max_per_domain != 1 and self.policy != "anti-affinity":
            raise ValueError("max_per_domain goes only with the policy anti-affinity")
        if (self.partition is None) == (self.policy == "partition"):
            raise ValueError("a partition label goes with the policy partition, which needs one")
        return self


def _distinct_groups(groups: list[Group]) -> list[Group]:
    if len({group.name for group in groups}) < len(groups):
        raise ValueError("names a group twice")
    return groups


def _distinct_ids(ids: list[str]) -> list[str]:
    if len(set(ids)) < len(ids):
        raise ValueError("names an instance twice")
    return ids


def _in_name_order(values: Json) -> Json:
    return dict(sorted(values.items()))


def _small_enough(labels: Json) -> Json:
    if len(to_json(labels)) > limits.MAX_LABEL_BYTES:
        raise ValueError(f"takes at most {limits.MAX_LABEL_BYTES} bytes as JSON")
    return labels


Labels = Annotated[
    dict[AttributeName, AttributeValue],
    Field(max_length=limits.MAX_ATTRIBUTES),
    AfterValidator(_small_enough),
    AfterValidator(_in_name_order),
]


Keep = Annotated[list[AttributeName], Field(max_length=16)]
"""Host attributes that a move or a resize may not change; `pools` means the VM's shared pools."""


Priority = Annotated[int, Field(strict=True, ge=-limits.MAX_PRIORITY, le=limits.MAX_PRIORITY)]


class Spec(Record):
    """What one VM needs and prefers: the part of a request that an instance keeps."""

    project: Name = "default"
    resources: Annotated[Resources, AfterValidator(_in_name_order)] = Field(default_factory=dict)
    constraints: Constraints = Field(default_factory=list)
    preferences: Preferences = Field(default_factory=list)
    groups: Annotated[list[Group], AfterValidator(_distinct_groups)] = Field(
        default_factory=list, max_length=limits.MAX_GROUPS
    )
    strategy: Strategy | None = None
    """Unless given, the cell's default."""
    labels: Labels = Field(default_factory=dict)
    """What the VM is, such as its operating system, for site rules to test."""
    keep: Keep = Field(default_factory=list)
    numa: Numa | None = None
    """How its `vcpu`, `pcpu` and `memory_mb` must lie on a host's NUMA nodes."""
    devices: DeviceRules = Field(default_factory=dict)
    """By resource, which of a host's devices will do."""


class Request(Spec):
    request_id: Name | None = None
    instance_ids: Annotated[list[Name], AfterValidator(_distinct_ids)] = Field(
        min_length=1, max_length=limits.MAX_INSTANCES
    )
    action: Action = "place"
    claim: Name | None = None
    """With `retry`: the claim whose boot failed."""
    from_hosts: list[Name] = Field(default_factory=list, max_length=limits.MAX_INSTANCES)
    """With `move`: for each instance, the host on which it must still be."""
    priority: Priority = 0
    """Its place among the waiting. A new VM keeps it."""
    wait_s: Seconds = 0
    hold_s: PositiveSeconds | None = None
    exclude: dict[Name, list[Name]] = Field(default_factory=dict, max_length=limits.MAX_TESTS)
    """Hosts that this request may not have, listed under the reason that explains it."""
    replace_rules: StrictBool = False
    """With `resize`: its rules, labels, `numa` and `devices` replace those that are stored."""
    warnings: list[Line] = Field(default_factory=list, max_length=limits.MAX_WARNINGS)
    """The caller's own, such as a need that it chose to leave out. The decision repeats them."""
    note: Line = ""
    """Why it is asked, for its explanation. An operation says here why it chose the host."""
    preemptible: StrictBool = False
    """A request of higher priority may have its VMs stopped."""
    preempt: StrictBool = False
    """If nothing fits, name VMs to be stopped, and keep their room."""
    reserve: StrictBool = False
    """While it waits, keep room for it as that comes free."""
    reserve_on: list[Name] = Field(default_factory=list, max_length=limits.MAX_INSTANCES)
    """For each instance, the host on which to keep that room. It may still be placed elsewhere."""

    @model_validator(mode="after")
    def _suits_its_action(self) -> Self:
        action = self.action
        if action in ("place", "resize") and not self.resources:
            raise ValueError(f"resources is required to {action}")
        if action in ("move", "retry") and self.resources:
            raise ValueError(f"resources cannot change in a {action}; use the action resize")
        if action != "place" and self.groups:
            raise ValueError(f"groups cannot change in a {action}")
        if action in ("move", "resize") and self.hold_s:
            raise ValueError(f"hold_s is invalid with a {action}, which never expires")
        if action != "retry" and self.claim:
            raise ValueError("claim goes only with the action retry")
        if self.from_hosts and (action != "move" or len(self.from_hosts) != len(self.instance_ids)):
            raise ValueError("from_hosts goes only with a move, and takes a host for each instance")
        if action != "resize" and self.replace_rules:
            raise ValueError("replace_rules goes only with the action resize")
        if self.numa or self.devices:
            if action in ("move", "retry"):
                raise ValueError(f"numa and devices cannot change in a {action}; use a resize")
            if action == "place":
                check_amounts(self.numa, self.devices, self.resources)
        if self.preemptible or self.preempt or self.reserve or self.reserve_on:
            self._check_priority()
        if len(self.instance_ids) > 1:
            self._check_size()
        return self

    @property
    def keeps_room(self) -> bool:
        return self.reserve or self.preempt

    @property
    def states_project(self) -> bool:
        """For instances that exist, no project means their own, and `default` only that one."""
        return self.action != "place" and "project" in self.model_fields_set

    def to_json(self) -> Json:
        return ({"project": self.project} if self.states_project else {}) | super().to_json()

    def canonical(self) -> str:
        return to_json(self.to_json()).decode() if self.states_project else super().canonical()

    def _check_priority(self) -> None:
        if self.preemptible and self.action != "place":
            raise ValueError(f"preemptible cannot change in a {self.action}; edit the instance")
        if self.keeps_room and not self.wait_s:
            field = "preempt" if self.preempt else "reserve"
            raise ValueError(f"{field} needs wait_s, since room is kept only while a request waits")
        if self.reserve_on and not self.keeps_room:
            raise ValueError("reserve_on goes only with reserve or preempt")
        if self.reserve_on and len(self.reserve_on) != len(self.instance_ids):
            raise ValueError("reserve_on takes one host for each instance")

    def _check_size(self) -> None:
        # Not its ID, which a conductor may add after this check and before a worker's.
        own = {"instance_ids", "request_id", "reserve_on", "from_hosts"}
        size = len(self.model_dump_json(exclude=own, exclude_defaults=True).encode())
        if len(self.instance_ids) > (most := limits.MAX_BYTES_TIMES_INSTANCES // size):
            raise ValueError(
                f"instance_ids: with {size} bytes of rules and resources for each, "
                f"a request takes at most {most} instances"
            )
