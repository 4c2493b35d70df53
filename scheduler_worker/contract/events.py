"""What we publish. The worker builds these as plain maps; readers parse them with this."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from scheduler_worker.contract.fields import Json, Reply
from scheduler_worker.contract.hardware import AssignedDevice, AssignedNode

VERSION = 1
SELECTED = "placement.selected"
FAILED = "placement.failed"
WAITING = "placement.waiting"
EXPIRED = "allocation.expired"
PREEMPTED = "instance.preempted"
REPAIRED = "audit.repaired"
HOST_EVENTS = ("host.stale", "host.unhealthy", "host.cordoned", "host.ready", "host.removed")

REQUEST = "request"
"""The cause of every request that the scheduler did not make itself."""
PREEMPTION = "preemption"
"""The cause of a victim's notice, and of the selection for which victims were named."""


class Reason(StrEnum):
    """Why a request failed. The first that applies wins."""

    INVALID_REQUEST = "invalid_request"
    NEVER_FITS = "never_fits"
    QUOTA_EXCEEDED = "quota_exceeded"
    HOSTS_UNAVAILABLE = "hosts_unavailable"
    NO_CAPACITY = "no_capacity"
    GROUP_RULE = "group_rule"
    SEARCH_EXHAUSTED = "search_exhausted"
    CANCELLED = "cancelled"
    ATTEMPTS_EXHAUSTED = "attempts_exhausted"
    INTERNAL_ERROR = "internal_error"

    @property
    def retryable(self) -> bool:
        return self not in ("invalid_request", "never_fits", "cancelled", "attempts_exhausted")


class Event(Reply):
    version: int
    type: str
    event_id: str
    time: str
    cell: str | None = None
    request_id: str | None = None
    instance_ids: list[str | None] = Field(default_factory=list)
    project: str | None = None
    warnings: list[str] = Field(default_factory=list)


class Selection(Reply):
    instance_id: str
    host: str
    pools: dict[str, str]
    from_host: str | None = None
    """For a VM that exists."""
    copies: dict[str, int | float] = Field(default_factory=dict)
    """For a move or a resize, the resources whose data does not stay where it is."""
    numa: list[AssignedNode] = Field(default_factory=list)
    """One for each of the VM's nodes, in the guest's order."""
    devices: list[AssignedDevice] = Field(default_factory=list)


class Placement(Event):
    """What became of a request."""

    action: str | None = None
    """The request's; none if that cannot be read."""
    cause: str = REQUEST
    """Or the kind of operation that made the request: `drain` or `evacuation`; or `preemption`."""


class Selected(Placement):
    type: Literal["placement.selected"]
    selections: list[Selection]


class Rejected(Reply):
    rule: str
    hosts: int


class FunnelStep(Rejected):
    stage: str
    """`rules`, `size` (even an empty host is too small), `ready`, `room` or `group`."""


class Closest(Reply):
    host: str
    rule: str
    needed: Any = None
    available: Any = None
    blocked_by: list[str] = Field(default_factory=list)
    """The members of a group that keep the VM off this host."""


class Remedy(Reply):
    """A change under which the engine was seen to place the request."""

    text: str
    change: Json
    reserve_on: list[str] | None = None
    """Where the change is `moves`: the host that each instance can then have."""


class Failed(Placement):
    """A refusal: final, unless its type is `placement.waiting`."""

    type: Literal["placement.failed", "placement.waiting"]
    reason: str
    retryable: bool
    summary: str
    """Safe to show a tenant: it names no host."""
    message: str
    hosts_total: int
    rejected: list[Rejected]
    funnel: list[FunnelStep] = Field(default_factory=list)
    """As `rejected`, in the order of the checks: a resource is checked for size, then for room."""
    closest: list[Closest]
    remedies: list[Remedy] = Field(default_factory=list)
    tried: list[str] = Field(default_factory=list)
    abridged: bool = False
    """Whether what it repeats of a large request was cut."""


class Expired(Event):
    type: Literal["allocation.expired"]
    host: str


class Preempted(Event):
    """VMs of one project on one host, for the upstream service to stop and release."""

    type: Literal["instance.preempted"]
    cause: str = PREEMPTION
    host: str
    by: str
    """The ID of the request that needs their room, which may be another project's."""
    grace_s: float
    """How long they may take to shut down."""
    priorities: dict[str, int] = Field(default_factory=dict)
    summary: str = ""
    """Safe to show a tenant."""


class HostChanged(Event):
    host: str
    reason: str | None = None
    """Why it is cordoned or unhealthy."""


class Released(Reply):
    instance_id: str
    host: str
    project: str


class Repaired(Event):
    type: Literal["audit.repaired"]
    released: list[Released]
    rebuilt: list[str]


_KINDS: dict[str, type[Event]] = {
    SELECTED: Selected,
    FAILED: Failed,
    WAITING: Failed,
    EXPIRED: Expired,
    PREEMPTED: Preempted,
    REPAIRED: Repaired,
    **dict.fromkeys(HOST_EVENTS, HostChanged),
}


def parse_event(data: Json) -> Event:
    """The event as its own class, or as a plain `Event` if its type is new to us."""
    return _KINDS.get(data["type"], Event).model_validate(data)


def failure(reason: Reason, summary: str, message: str = "", **details: Any) -> Json:
    """The fields that every failure has, beside those of any event."""
    return {
        "reason": reason.value,
        "retryable": reason.retryable,
        "summary": summary,
        "message": message or summary,
        "hosts_total": 0,
        "rejected": [],
        "funnel": [],
        "closest": [],
        "remedies": [],
        **details,
    }


def timestamp(ms: float) -> str:
    moment = datetime.fromtimestamp(ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
