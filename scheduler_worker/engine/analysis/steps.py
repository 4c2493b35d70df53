"""What every planner of an operation is given, and what it gives back."""

from collections import Counter
from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from scheduler_worker.contract.constraints import Preference
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.limits import MAX_LIST
from scheduler_worker.contract.operations import OperationSpec
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.storage import copies
from scheduler_worker.engine.state.world import World

ABORTED = "move aborted"

_A_MOVE = Request(instance_ids=["any"], action="move")
"""Copying a record is many times quicker than making one."""


@dataclass(frozen=True)
class Task:
    spec: OperationSpec
    hosts: Collection[str]
    residents: Collection[str]
    """The VMs on those hosts or on their way there. The world holds them, their groups, and the
    other members of their affinity groups."""
    aborted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By VM, the hosts to which its moves were aborted in this operation."""

    @cached_property
    def skipped(self) -> set[str]:
        return set(self.spec.skip)

    @cached_property
    def suspects(self) -> set[str]:
        """The hosts at which the moves of several VMs were aborted."""
        counts = Counter(host for hosts in self.aborted.values() for host in hosts)
        return {host for host, count in counts.items() if count > 1}


class Move(NamedTuple):
    instance_id: str
    source: str
    destination: str
    copies: dict[str, int]


class Step(NamedTuple):
    """One `move` request: where it leads or, if it is blocked, why."""

    instance_ids: list[str]
    moves: list[Move]
    refusal: Refusal | None


class Abort(NamedTuple):
    """A move under way that must be undone before any step is taken."""

    instance_id: str
    claim: str
    destination: str


class Loss(NamedTuple):
    """Data that no move can save."""

    instance_id: str
    host: str
    amounts: dict[str, int]


Plan = Generator[Step | Abort | Loss, None, None]
"""Each step counts those before it as confirmed. Once closed, it has left the world as it was."""


def blocked(ids: list[str], reason: Reason, why: str) -> Step:
    return Step(ids, [], Refusal(reason, why))


def try_move(ids: list[str], task: Task, world: World) -> Step:
    """Move these VMs together under the task's rules, and leave them in the world as arrived."""
    aborted = dict.fromkeys((host for name in ids for host in task.aborted.get(name, ())), ABORTED)
    if len(aborted) >= world.policy.max_attempts:
        why = f"Its moves were aborted on too many hosts: {', '.join(aborted)}"
        return blocked(ids, Reason.ATTEMPTS_EXHAUSTED, why)
    request = _request(ids, task, world)
    try:
        wanted = demands(request, world, aborted)
    except InvalidRequestError as error:
        return blocked(ids, Reason.INVALID_REQUEST, str(error))
    attempt = Attempt(request, world)
    found = attempt.run(wanted)
    if len(found.choices) < len(ids):
        return Step(ids, [], attempt.refusal(wanted, found))
    moves = []
    for name, choice in zip(ids, found.choices, strict=True):
        moving, there = world.instances[name], choice.site
        here = moving["site"]
        moves.append(Move(name, here["host"], there["host"], copies(here, there)))
        # As if confirmed, which frees its old domains for the moves that follow.
        arrived: Allocation = {**moving, "site": there}
        del arrived["target"]
        world.set(name, arrived)
    return Step(ids, moves, None)


def _request(ids: list[str], task: Task, world: World) -> Request:
    spec, preferences = task.spec, task.spec.prefer
    doubtful = task.suspects.union(*(world.instances[name].get("aborted", ()) for name in ids))
    if doubtful:
        hosts = sorted(doubtful)[:MAX_LIST]
        preferences = [
            *preferences,
            Preference(attribute="host", op="in", value=hosts, weight=-100),
        ]
    rules = {"constraints": spec.require, "preferences": preferences, "keep": spec.keep}
    return _A_MOVE.model_copy(update={"instance_ids": ids, **rules})
