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
from scheduler_worker.engine.analysis.load import Load
from scheduler_worker.engine.explain.outcome import Move, Refusal
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import Choice
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.rules.demand import POOLS
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.storage import copies
from scheduler_worker.engine.state.world import World

ABORTED = "move aborted"

_A_MOVE = Request(instance_ids=["any"], action="move")


@dataclass(frozen=True)
class Task:
    spec: OperationSpec
    hosts: Collection[str]
    residents: Collection[str]
    """The VMs on those hosts or on their way there. The world holds them, their groups, and the
    other members of their affinity groups."""
    aborted: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By VM, the hosts to which its moves were aborted in this operation."""
    made: int = 0
    """How many moves it has made, or has under way."""
    request: Request | None = None
    """The one for which it makes room, while that waits."""

    @cached_property
    def keep(self) -> list[str]:
        spec = self.spec
        may_copy = spec.empties or spec.copy_data or POOLS in spec.keep
        return spec.keep if may_copy else [*spec.keep, POOLS]

    @cached_property
    def skipped(self) -> set[str]:
        return set(self.spec.skip)

    @cached_property
    def suspects(self) -> set[str]:
        """The hosts at which the moves of several VMs were aborted."""
        counts = Counter(host for hosts in self.aborted.values() for host in hosts)
        return {host for host, count in counts.items() if count > 1}


class Step(NamedTuple):
    """One `move` request: where it leads or, if it is blocked, why."""

    instance_ids: list[str]
    moves: list[Move]
    refusal: Refusal | None
    why: str = ""
    """Why these VMs move, and there."""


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


class Survey(NamedTuple):
    """How full the hosts are before a plan, and after it."""

    before: Load
    after: Load
    notes: list[str]
    """What kept the plan from doing more."""


Plan = Generator[Step | Abort | Loss | Survey, None, None]
"""Each step counts those before it as confirmed. Once closed, it has left the world as it was."""


def blocked(ids: list[str], reason: Reason, why: str) -> Step:
    return Step(ids, [], Refusal(reason, why))


def try_move(ids: list[str], task: Task, world: World) -> Step:
    """Move these VMs together under the task's rules, and leave them in the world as arrived."""
    aborted = aborted_hosts(ids, task)
    if len(aborted) >= world.policy.max_attempts:
        why = f"Its moves were aborted on too many hosts: {', '.join(aborted)}"
        return blocked(ids, Reason.ATTEMPTS_EXHAUSTED, why)
    request = request_to_move(ids, task, world)
    try:
        wanted = demands(request, world, aborted)
    except InvalidRequestError as error:
        return blocked(ids, Reason.INVALID_REQUEST, str(error))
    attempt = Attempt(request, world)
    found = attempt.run(wanted)
    if len(found.choices) < len(ids):
        return Step(ids, [], attempt.refusal(wanted, found))
    return Step(ids, [arrive(name, world) for name in ids], None, why_there(found.choices[0]))


def arrive(name: str, world: World) -> Move:
    """As if its move were confirmed, which frees its old room and domains for those that follow."""
    moving = world.instances[name]
    here, there = moving["site"], moving["target"]
    arrived: Allocation = {**moving, "site": there}
    del arrived["target"]
    world.set(name, arrived)
    return Move(name, here["host"], there["host"], copies(here, there))


def why_there(choice: Choice) -> str:
    (host, scores), *rest = choice.best
    if not rest:
        return f"{host} is the only host that fits"
    other, theirs = rest[0]
    lead = f"{host} is the best of {choice.hosts_fitting:,} hosts that fit"
    for weigher, score in scores.items():
        if score > theirs[weigher]:
            return f"{lead}: {weigher} {score:.3f}, against {theirs[weigher]:.3f} for {other}"
    return f"{lead}, level with {other}"


def aborted_hosts(ids: Sequence[str], task: Task) -> dict[str, str]:
    return dict.fromkeys((host for name in ids for host in task.aborted.get(name, ())), ABORTED)


def a_move(ids: Sequence[str], **fields: object) -> Request:
    """Unchecked: copying a record is many times quicker than making one."""
    return _A_MOVE.model_copy(update={"instance_ids": list(ids), **fields})


def request_to_move(ids: Sequence[str], task: Task, world: World, **fields: object) -> Request:
    spec, preferences = task.spec, task.spec.prefer
    doubtful = task.suspects.union(*(world.instances[name].get("aborted", ()) for name in ids))
    if doubtful:
        hosts = sorted(doubtful)[:MAX_LIST]
        preferences = [
            *preferences,
            Preference(attribute="host", op="in", value=hosts, weight=-100),
        ]
    return a_move(ids, constraints=spec.require, preferences=preferences, keep=task.keep, **fields)


def bound_together(ids: list[str], world: World, scope: str | None = None) -> list[str]:
    """These instances and all that affinity binds to them, but for any that is moving.

    With `scope`, only affinity by that counts.
    """
    found, seen = list(ids), set()
    for name in found:
        allocation = world.instances[name]
        for member in allocation.get("groups", ()):
            group = world.group(allocation["project"], member["name"])
            binds = POLICIES[member["policy"]].binds_members and scope in (None, member["scope"])
            if binds and group not in seen:
                seen.add(group)
                others = group.members.keys() - found
                found += sorted(
                    other
                    for other in others
                    if other in world.instances and "target" not in world.instances[other]
                )
    return found
