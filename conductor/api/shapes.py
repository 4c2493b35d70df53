"""Parameters and bodies that several routes share, or that only HTTP has."""

from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from fastapi import Path, Query
from pydantic import Field, StrictBool, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.events import Failed, Selected
from scheduler_worker.contract.fields import Json, Name, PositiveSeconds, Record, Reply, Text
from scheduler_worker.contract.hosts import Host, Pool
from scheduler_worker.contract.requests import Request, Spec

T = TypeVar("T")

PathName = Annotated[Name, Path()]
Timeout = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for an outcome")]
Limit = Annotated[int, Query(ge=1, le=10_000, description="The most items on a page")]
Offset = Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")]
EntryCursor = Annotated[str | None, Query(pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,15}$")]
Sort = Annotated[
    Name, Query(description="`name`; or largest first, `fullest`, `instances` or a resource")
]
Outcome = Selected | Failed


def returns(model: Any) -> dict[int | str, dict[str, Any]]:
    """Documents a route's answer. Routes send plain maps, which saves checking our own output."""
    return {200: {"model": model}}


class Page(Reply, Generic[T]):
    items: list[T]
    next: str | None


class Accepted(Reply):
    request_id: str


class HostBody(Host):
    name: Name | None = None  # type: ignore[assignment]

    @model_validator(mode="after")
    def _host_is_its_name(self) -> Self:
        """Left to the route, which has the name from the path."""
        return self


class PoolBody(Pool):
    name: Name | None = None  # type: ignore[assignment]


class Batch(Record):
    requests: list[Request] = Field(min_length=1, max_length=limits.MAX_REQUESTS_PER_BODY)


class BatchItem(Accepted):
    state: Literal["finished", "pending", "conflict", "full"]
    outcome: Outcome | None


class BatchAnswer(Reply):
    items: list[BatchItem]


class Verdict(Reply):
    host: str
    fits: bool
    rule: str | None
    scores: dict[str, float]


class Plan(Reply):
    outcome: Outcome
    choices: list[Json]
    hosts: list[Verdict]
    reserved: list[Json] = Field(default_factory=list)
    victims: list[str] = Field(default_factory=list)
    note: str | None = None
    """With those two, what a refused request would keep while it waited, or why nothing."""


class CapacityQuestion(Spec):
    hold_s: PositiveSeconds | None = None

    @model_validator(mode="after")
    def _has_resources(self) -> Self:
        if not self.resources:
            raise ValueError("resources is required")
        return self

    def as_request(self) -> Request:
        # No instance can have this ID.
        return Request.model_construct(instance_ids=["/"], **dict(self))


class Capacity(Reply):
    fits: int
    exact: bool
    """If false, `fits` is an upper bound."""
    limited_by: str | None
    warnings: list[str]


class Explanation(Reply):
    outcome: Json
    request: Json | None
    choices: list[Json]
    claims: dict[str, Literal["moving", "confirmed", "aborted"]]
    """By VM, what became of a move or a resize, for the VM's latest few."""


class Drain(Record):
    hosts: list[Name] = Field(min_length=1, max_length=limits.MAX_LIST)
    cordon: StrictBool = True
    reason: Text = "draining"
    whole_groups: StrictBool = False
    """Where an affinity group can move only as a whole, move its members on other hosts too."""


class Repair(Record):
    findings: list[tuple[Text, Text]]
    """The `kind` and `subject` of each, from an audit."""
