"""The planner of each kind of operation, and which of a plan's steps may be requested now."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field

from pydantic import ValidationError

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.operations import Kind, OperationSpec
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.evacuation import drain, evacuate
from scheduler_worker.engine.analysis.rebalancing import rebalance
from scheduler_worker.engine.analysis.steps import Abort, Loss, Plan, Step, Survey, Task
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.world import World

PLANNERS: dict[Kind, Callable[[Task, World], Plan]] = {
    "drain": drain,
    "evacuation": evacuate,
    "rebalance": rebalance,
}

_MOST_TAKEN = 100
_LONGEST_NOTE = 255
_MOST_PASSED_OVER = 200


class Traffic:
    """The moves under way, which an operation's bounds count."""

    def __init__(
        self, own: Iterable[tuple[str, str]], others: Iterable[tuple[str, str]] = ()
    ) -> None:
        """Each is a source and a destination. Those of `others` count only at their hosts."""
        moves = list(own)
        self.total = len(moves)
        self._by_host = Counter(host for move in (*moves, *others) for host in move)

    def is_full_for(self, step: Step, spec: OperationSpec) -> bool:
        return _exceeds(self.total, len(step.moves), spec.at_once)

    def is_busy_for(self, step: Step, spec: OperationSpec) -> bool:
        most, by_host = spec.per_host, self._by_host
        return bool(most and any(_exceeds(by_host[h], n, most) for h, n in _ends(step).items()))

    def add(self, step: Step) -> None:
        self.total += len(step.moves)
        self._by_host += _ends(step)


@dataclass
class Round:
    """What an operation is to do now."""

    requests: list[tuple[Request, Step]] = field(default_factory=list)
    aborts: list[Abort] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    has_more: bool = False
    """The plan has steps that must wait for a later round."""


def plan(task: Task, world: World) -> Plan:
    return PLANNERS[task.spec.kind](task, world)


def next_round(task: Task, world: World, traffic: Traffic) -> Round:
    """It plans no further than it must, and changes nothing in the world."""
    found, spec = Round(), task.spec
    taken: list[Step] = []
    passed_over = 0
    with closing(plan(task, world)) as items:
        for item in items:
            if isinstance(item, Abort):
                found.aborts.append(item)
            elif isinstance(item, Loss):
                found.losses.append(item)
            elif isinstance(item, Survey):
                continue
            elif item.refusal:
                found.blocked += item.instance_ids
            elif traffic.is_full_for(item, spec) or len(taken) == _MOST_TAKEN:
                found.has_more = True
                break
            elif traffic.is_busy_for(item, spec):
                found.has_more = True
                if (passed_over := passed_over + 1) == _MOST_PASSED_OVER:
                    break
            else:
                traffic.add(item)
                taken.append(item)
    # A step may count on an earlier one that is not confirmed yet, so each is tried as a request.
    with world.trial():
        planner = Planner(world)
        for step in taken:
            if (request := _request_for(step, task)) is None:
                found.blocked += step.instance_ids
            elif planner.plan(request).refusal:
                found.has_more = True
            else:
                found.requests.append((request, step))
    return found


def _request_for(step: Step, task: Task) -> Request | None:
    """It names both ends, so that the bounds hold. None if no request may be so large."""
    hosts = sorted({move.destination for move in step.moves})
    try:
        planned = Constraint(attribute="host", op="in", value=hosts)
        return Request(
            instance_ids=[move.instance_id for move in step.moves],
            action="move",
            from_hosts=[move.source for move in step.moves],
            constraints=[*task.spec.require, planned],
            keep=task.keep,
            note=textwrap.shorten(printable(step.why), _LONGEST_NOTE),
        )
    except ValidationError:
        return None


def _ends(step: Step) -> Counter[str]:
    return Counter(host for move in step.moves for host in (move.source, move.destination))


def _exceeds(under_way: int, more: int, bound: int) -> bool:
    """An affinity group moves as one, so one that is larger than a bound goes alone."""
    return under_way > 0 and under_way + more > bound
