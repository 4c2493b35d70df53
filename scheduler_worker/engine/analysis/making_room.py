"""Moves after which a refused request fits: as a remedy, and as the goal of an operation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.operations import OperationSpec
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.analysis.clearing import Clearing, is_scattered
from scheduler_worker.engine.analysis.mover import Mover, anticipate, count
from scheduler_worker.engine.analysis.steps import Plan, Step, Task, blocked
from scheduler_worker.engine.explain.outcome import Change, Refusal, Remedy, Room
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import Choice, choose
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.placement.planner import Decision, Planner
from scheduler_worker.engine.placement.stepwise import stepwise
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.arrays import UNLIMITED, Mask
from scheduler_worker.engine.state.reservations import hosts_of
from scheduler_worker.engine.state.world import World

FOR_A_BATCH = 30_000
"""The work that all the refusals of a worker's batch share, so that a flood of them stays cheap."""

_TASKS = [Task(OperationSpec(kind="rebalance", copy_data=may), (), ()) for may in (False, True)]


def make_room(task: Task, world: World) -> Plan:
    """Free the room that is kept for a request. Once it no longer waits there is nothing to do."""
    if (request := task.request) is None:
        return
    ids, request_id = request.instance_ids, str(request.request_id)
    reservation = world.reservations.get(request_id)
    if not (hosts := hosts_of(reservation) if reservation else {}):
        yield blocked(ids, Reason.NO_CAPACITY, "No room is kept for it, so any that is made may go")
        return
    with world.trial():
        world.reserve(request_id, None)
        mover = Mover(task, world, anticipate(task, world))
        try:
            steps = _free(Attempt(request, world), demands(request, world), hosts, mover)
        except InvalidRequestError as error:
            yield blocked(ids, Reason.INVALID_REQUEST, str(error))
            return
        if steps is None or task.made + count(steps) > task.spec.max_moves:
            why = f"No moves were found that make room on {', '.join(sorted(set(hosts.values())))}"
            steps = [blocked(ids, Reason.NO_CAPACITY, why)]
        yield from steps


class Adviser(Planner):
    """It adds the remedy to a refusal, within what that request has left of its budget."""

    def __init__(self, world: World, most_work: int = UNLIMITED) -> None:
        super().__init__(world)
        self._left = most_work
        self._last: tuple[Refusal, Refusal] | None = None
        """The planner gives the very same refusal to a burst of like requests."""

    def plan(
        self, request: Request, excluded: Mapping[str, str] | None = None, *, may_wait: bool = False
    ) -> Decision:
        decision = super().plan(request, excluded, may_wait=may_wait)
        refusal = decision.refusal
        if refusal and refusal.reason == Reason.NO_CAPACITY and request.action == "place":
            if not self._last or self._last[0] is not refusal:
                found = self._remedy(request, decision.demands, min(self._left, refusal.work_left))
                advised = (
                    replace(refusal, remedies=[*refusal.remedies, found]) if found else refusal
                )
                self._last = refusal, advised
            decision.refusal = self._last[1]
        return decision

    def _remedy(self, request: Request, wanted: Sequence[Demand], work: int) -> Remedy | None:
        world = self.world
        if work < costs.of_reading_vms(0) or not is_scattered(wanted[0], world.fleet):
            return None
        attempt = Attempt(request, world)
        budget = attempt.budget(wanted)
        budget.left = work
        try:
            for task in _TASKS:
                with world.trial():
                    world.reserve(request.request_id or "", None)
                    mover = Mover(task, world)
                    if steps := _free(attempt, wanted, {}, mover):
                        return _checked(steps, attempt, wanted, mover)
                if not mover.has_left_data:
                    break
            return None
        finally:
            self._left -= work - budget.left


def _free(
    attempt: Attempt, wanted: Sequence[Demand], hosts: Mapping[str, str], mover: Mover
) -> list[Step] | None:
    """Leaves in the world the moves and a claim for each instance: on its host, if it has one."""
    world, cleared = mover.world, list[tuple[Choice, list[Step]]]()
    clearing = Clearing(mover, attempt.budget(wanted), ~mover.mask(hosts.values()))

    def clear(demand: Demand, within: Mask) -> Choice | None:
        steps = clearing.make_room(demand, within)
        if steps and (choice := choose(demand, world, within)):
            cleared.append((choice, steps))
            return choice
        return None

    # It may start again, and so take back some choices and the moves for them.
    choices = stepwise(attempt, wanted, world, hosts, clear)
    standing = [steps for made, steps in cleared if any(made is each for each in choices)]
    return [step for steps in standing for step in steps] if choices else None


def _checked(
    steps: Sequence[Step], attempt: Attempt, wanted: Sequence[Demand], mover: Mover
) -> Remedy | None:
    """It must fit as an ordinary request. The text is for tenants, so it names no host or VM."""
    world, hosts = mover.world, [mover.host_of(demand.instance_id) for demand in wanted]
    for demand in wanted:
        world.set(demand.instance_id, None)
    if not attempt.budget(wanted).spend(costs.of_choices(wanted, world.fleet)):
        return None
    if len(attempt.run(wanted).choices) < len(wanted):
        return None
    moves = [move for step in steps for move in step.moves]
    text = "fits after this move" if len(moves) == 1 else f"fits after these {len(moves)} moves"
    if any(move.copies for move in moves):
        text += ", with data to copy"
    return Remedy(text, Change.MOVES, Room(moves, hosts))
