"""Operations: many moves towards one end, which the conductors request a few at a time."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StringConstraints, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import Constraints, Preferences
from scheduler_worker.contract.fields import Json, Name, Record, Reply, Text
from scheduler_worker.contract.requests import Keep

Kind = Literal["drain", "evacuation"]

MAX_HOSTS = 10_000

_Names = Annotated[list[Name], Field(max_length=MAX_HOSTS)]
_Bound = Annotated[int, Field(strict=True, ge=1, le=limits.MAX_AMOUNT)]


class OperationSpec(Record):
    """What an operator asks for."""

    operation_id: Annotated[Name, StringConstraints(max_length=200)] | None = None
    """Its requests are named by this, a hyphen and a number from 1."""
    kind: Kind
    hosts: _Names = Field(default_factory=list)
    where: Constraints = Field(default_factory=list)
    """In place of `hosts`: those that meet all of these when it starts."""
    require: Constraints = Field(default_factory=list)
    prefer: Preferences = Field(default_factory=list)
    keep: Keep = Field(default_factory=list)
    skip: _Names = Field(default_factory=list)
    """VMs to leave where they are."""
    whole_groups: StrictBool = False
    """Where an affinity group can move only as a whole, move its members on other hosts too."""
    at_once: _Bound = 4
    """The most moves under way."""
    per_host: _Bound | None = None
    """The most moves under way from or to any one host."""
    reason: Text | None = None
    """For the cordon."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.hosts) == bool(self.where):
            raise ValueError("give either hosts or where")
        # Each of its requests adds one test, which names the destination.
        if sum(1 for rule in self.require for _ in rule.tests()) >= limits.MAX_TESTS:
            raise ValueError(f"require takes at most {limits.MAX_TESTS - 1} tests")
        return self


class MoveUnderWay(Reply):
    instance_id: str
    from_host: str
    host: str
    claim: str
    state: Literal["requested", "claimed"]


class Operation(Reply):
    operation_id: str
    kind: Kind
    spec: Json
    """As it was given."""
    hosts: list[str]
    by: str
    started: str
    progressed: str
    """When a move was last claimed or confirmed, or else when it started."""
    ended: str | None = None
    state: Literal["running", "finished", "cancelled"] = "running"
    note: str = ""
    """Why it was cancelled."""
    waiting_for: Literal["conductor", "workers", "confirmations", "room"] | None = "conductor"
    all_requested: bool = False
    """It knows of no further move that it could request."""
    requests: int = 0
    moved: int = 0
    moves: list[MoveUnderWay] = Field(default_factory=list)
    aborted: dict[str, list[str]] = Field(default_factory=dict)
    """By VM, the hosts to which the upstream service would not move it."""
    blocked: list[str] = Field(default_factory=list)
    """The VMs that it has found no host for. Its plan says why."""
    lost: dict[str, Json] = Field(default_factory=dict)
    """By VM, the amounts whose data was on a dead host."""
