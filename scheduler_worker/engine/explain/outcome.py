"""A refusal and its parts. `worker/rendering.py` turns them into an event."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.rules.rule import Detail, RuleId, Stage


class FunnelStep(NamedTuple):
    """The hosts that one check was the first to stop."""

    rule: RuleId
    stage: Stage
    text: str
    hosts: int


class NearMiss(NamedTuple):
    host: str
    rule: RuleId
    text: str
    detail: Detail | None


class Move(NamedTuple):
    instance_id: str
    source: str
    destination: str
    copies: dict[str, int]


class Room(NamedTuple):
    """Moves of other VMs, in order, and the host that each instance can then have."""

    moves: Sequence[Move]
    hosts: Sequence[str]


class Change(StrEnum):
    """The kinds of remedy, by their published names."""

    RESOURCES = "resources"
    INSTANCES = "instances"
    NUMA = "numa"
    DEVICES = "devices"
    QUOTA = "quota"
    UNCORDON = "uncordon"
    HEARTBEAT = "heartbeat"
    WITHOUT_CONSTRAINT = "without_constraint"
    WITHOUT_GROUP = "without_group"
    MOVES = "moves"


class Remedy(NamedTuple):
    """A change under which the engine was seen to place the request."""

    text: str
    change: Change
    value: str | int | Json | Constraint | Room


@dataclass(frozen=True, slots=True)
class Refusal:
    reason: Reason
    summary: str
    """For the tenant, so it has no host's name or values."""
    details: str = ""
    """For the operator, where there is more to say than the summary."""
    hosts_total: int = 0
    funnel: Sequence[FunnelStep] = ()
    """Every check in order, even one that stopped no host."""
    closest: Sequence[NearMiss] = ()
    remedies: Sequence[Remedy] = ()
    tried: Sequence[str] = ()
    work_left: int = 0
    """Of the request's budget, for a remedy that needs other VMs."""

    @property
    def message(self) -> str:
        return self.details or self.summary
