"""A request in, a decision out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler_worker.contract.events import Reason, failure
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.warnings import warnings_for
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import Choice
from scheduler_worker.engine.rules.demand import Demand, InvalidRequestError, demands, fingerprint
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.world import World


@dataclass(slots=True, kw_only=True)
class Decision:
    project: str | None
    outcome: Json
    """The fields that are particular to a selection or to a failure."""
    warnings: list[str] = field(default_factory=list)
    demands: Sequence[Demand] = ()
    choices: Sequence[Choice] = ()
    revisions: Sequence[int] = ()
    """For each instance, the revision planned on: 0 if it was absent."""
    allocations: Sequence[Allocation] = ()
    """For each instance of a selection, what it is to hold."""


class Planner:
    """Plans requests one after another; each selection stays in the world for the next.

    Use a new one whenever the world has changed in any other way.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self._refusals: dict[Hashable, Json] = {}
        """Those made since the last selection, so that a burst is explained once."""

    def plan(self, request: Request, avoid: Mapping[str, str] | None = None) -> Decision:
        world, ids = self.world, request.instance_ids
        # An instance planned earlier in this batch has no revision yet, and matches none.
        revisions = [
            old.get("revision", -1) if (old := world.instances.get(name)) else 0 for name in ids
        ]
        try:
            wanted = demands(request, world, avoid or {})
        except InvalidRequestError as error:
            outcome = failure(Reason.INVALID_REQUEST, str(error))
            return Decision(project=request.project, outcome=outcome, revisions=revisions)

        choices, outcome = self._decide(request, wanted)
        return Decision(
            project=wanted[0].project,
            outcome=outcome,
            warnings=warnings_for(wanted[0], world.fleet),
            demands=wanted,
            choices=choices,
            revisions=revisions,
            allocations=[world.instances[name] for name in ids] if choices else (),
        )

    def _decide(self, request: Request, wanted: list[Demand]) -> tuple[Sequence[Choice], Json]:
        if self._refusals and (known := self._refusals.get(likeness(request, wanted))):
            return (), known
        attempt = Attempt(request, self.world)
        found = attempt.run(wanted)
        if len(found.choices) < len(wanted):
            refusal = self._refusals[likeness(request, wanted)] = attempt.refusal(wanted, found)
            return (), refusal
        self._refusals.clear()
        selections = [
            {"instance_id": name, "host": choice.site["host"], "pools": choice.pools}
            for name, choice in zip(request.instance_ids, found.choices, strict=True)
        ]
        return found.choices, {"selections": selections}


def likeness(request: Request, wanted: Sequence[Demand]) -> Hashable:
    """Equal for requests that one world refuses in the same words."""
    if request.action != "place":
        return request.canonical()
    first = wanted[0]
    ranking = (first.strategy, fingerprint(first.preferences))
    others = repr((first.groups, first.avoid))
    # Only a refusal of several instances can name one of them, as the blocker of another.
    ids = tuple(request.instance_ids) if first.groups and len(wanted) > 1 else len(wanted)
    return first.key, first.project, first.held, ranking, others, ids
