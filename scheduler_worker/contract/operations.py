"""Operations: many moves towards one end, which the conductors request a few at a time."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, StringConstraints, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import Constraints, Preferences
from scheduler_worker.contract.fields import Json, Name, Record, Reply, Text
from scheduler_worker.contract.requests import Keep

Kind = Literal["drain", "evacuation", "rebalance"]
Goal = Literal["balance", "consolidate", "room"]

MAX_HOSTS = 10_000
MAX_MOVES = 10_000

_Names = Annotated[list[Name], Field(max_length=MAX_HOSTS)]
_Bound = Annotated[int, Field(strict=True, ge=1, le=limits.MAX_AMOUNT)]

_ONLY_TO_EMPTY = ("whole_groups", "reason")
_ONLY_TO_REBALANCE = ("goal", "max_moves", "threshold", "copy_data", "request_id")


class OperationSpec(Record):
    """What an operator asks for."""

    operation_id: Annotated[Name, StringConstraints(max_length=200)] | None = None
    """Its requests are named by this, a hyphen and a number from 1."""
    kind: Kind
    hosts: _Names = Field(default_factory=list)
    where: Constraints = Field(default_factory=list)
    """In place of `hosts`: those that meet all of these when it starts. A rebalance with
    neither takes all hosts."""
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
    goal: Goal = "balance"
    max_moves: Annotated[int, Field(strict=True, ge=0, le=MAX_MOVES)] = 1000
    threshold: Annotated[float, Field(strict=True, ge=0, le=100)] = 5
    """For balance, a VM moves only to a host that, with it, is this many percentage points less
    full than the one it is on."""
    copy_data: StrictBool = False
    """Also move VMs that have a local disk, or must change pools."""
    request_id: Name | None = None
    """With the goal `room`: the waiting request whose reserved room is to be freed."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.hosts and self.where) or (self.empties and not (self.hosts or self.where)):
            raise ValueError("give either hosts or where")
        for name in _ONLY_TO_REBALANCE if self.empties else _ONLY_TO_EMPTY:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"{name} does not go with the kind {self.kind}")
        if (self.goal == "room") != bool(self.request_id):
            raise ValueError("request_id goes with the goal room, which needs one")
        if self.request_id and (self.hosts or self.where):
            raise ValueError("the goal room takes its hosts from the request's reservation")
        # Each of its requests adds one test, which names the destination.
        if sum(1 for rule in self.require for _ in rule.tests()) >= limits.MAX_TESTS:
            raise ValueError(f"require takes at most {limits.MAX_TESTS - 1} tests")
        return self

    @property
    def empties(self) -> bool:
        """Whether it cordons its hosts, and is done only when they are empty."""
        return self.kind != "rebalance"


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
