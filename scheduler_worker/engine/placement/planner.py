"""A request in, a decision out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.explain.warnings import warnings_for
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import Choice
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.placement.precedence import Precedence
from scheduler_worker.engine.placement.reserving import Keeping
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.world import World


@dataclass(slots=True, kw_only=True)
class Decision:
    """Either a choice and an allocation for each instance, or a refusal."""

    project: str | None
    refusal: Refusal | None = None
    choices: Sequence[Choice] = ()
    allocations: Sequence[Allocation] = ()
    warnings: Sequence[str] = ()
    demands: Sequence[Demand] = ()
    revisions: Sequence[int] = ()
    """For each instance, the revision planned on: 0 if it was absent."""
    passed: Sequence[str] = ()
    """The requests whose kept room a selection is given, its own included."""
    has_preempted: bool = False
    keeping: Keeping | None = None
    """What a refused request keeps while it waits."""


class Planner:
    """Plans requests one after another; each selection or reservation stays for the next.

    Use a new one whenever the world has changed in any other way.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self._refusals: dict[Hashable, Refusal] = {}
        """Those made since the last selection, so that a burst is explained once."""

    def plan(
        self, request: Request, excluded: Mapping[str, str] | None = None, *, may_wait: bool = False
    ) -> Decision:
        world, ids = self.world, request.instance_ids
        # An instance planned earlier in this batch has no revision yet, and matches none.
        revisions = [
            old.get("revision", -1) if (old := world.instances.get(name)) else 0 for name in ids
        ]
        try:
            wanted = demands(request, world, excluded)
        except InvalidRequestError as error:
            invalid = Refusal(Reason.INVALID_REQUEST, str(error))
            return Decision(project=request.project, refusal=invalid, revisions=revisions)

        decision = Decision(
            project=wanted[0].project,
            warnings=[*request.warnings, *warnings_for(wanted[0], world.fleet)],
            demands=wanted,
            revisions=revisions,
        )
        if request.keeps_room and may_wait:
            self._decide_or_keep(request, decision)
        else:
            self._decide(request, decision)
        if decision.choices:
            self._refusals.clear()
            decision.allocations = [world.instances[name] for name in ids]
        return decision

    def _decide(self, request: Request, decision: Decision) -> None:
        wanted, contested = decision.demands, bool(self.world.reservations)
        # A request with `reserve` may have room of its own, so it is like no other.
        standing = (
            (request.priority, request.keeps_room and request.request_id) if contested else ()
        )
        if self._refusals and (
            known := self._refusals.get((refusal_key(request, wanted), standing))
        ):
            decision.refusal = known
            return
        attempt = Precedence(request, self.world) if contested else Attempt(request, self.world)
        found = attempt.run(wanted)
        if len(found.choices) < len(wanted):
            decision.refusal = attempt.refusal(wanted, found)
            self._refusals[refusal_key(request, wanted), standing] = decision.refusal
        else:
            decision.choices = found.choices
            decision.passed = attempt.passed if isinstance(attempt, Precedence) else ()

    def _decide_or_keep(self, request: Request, decision: Decision) -> None:
        attempt, wanted = Precedence(request, self.world), decision.demands
        found = attempt.run(wanted)
        if len(found.choices) == len(wanted):
            decision.choices, decision.passed = found.choices, attempt.passed
            decision.has_preempted = bool(attempt.own and attempt.own["has_preempted"])
            return
        keeping = attempt.keeping(wanted)  # before the remedies, which take what budget is left
        decision.refusal = attempt.refusal(wanted, found)
        if decision.refusal.reason.retryable:
            decision.keeping = keeping
            if keeping.is_change:
                self.world.reserve(str(request.request_id), keeping.reservation)
                self._refusals.clear()


def refusal_key(request: Request, wanted: Sequence[Demand]) -> Hashable:
    """Equal for requests that one world refuses in the same words."""
    if request.action != "place":
        return request.canonical()
    # Only a refusal of several instances can name one of them, as the blocker of another.
    may_be_named = wanted[0].groups and len(wanted) > 1
    return wanted[0].key, tuple(request.instance_ids) if may_be_named else len(wanted)
