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


class Planner:
    """Plans requests one after another; each selection stays in the world for the next.

    Use a new one whenever the world has changed in any other way.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        self._refusals: dict[Hashable, Refusal] = {}
        """Those made since the last selection, so that a burst is explained once."""

    def plan(self, request: Request, excluded: Mapping[str, str] | None = None) -> Decision:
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

        choices, refusal = self._decide(request, wanted)
        return Decision(
            project=wanted[0].project,
            refusal=refusal,
            choices=choices,
            allocations=[world.instances[name] for name in ids] if choices else (),
            warnings=[*request.warnings, *warnings_for(wanted[0], world.fleet)],
            demands=wanted,
            revisions=revisions,
        )

    def _decide(
        self, request: Request, wanted: list[Demand]
    ) -> tuple[Sequence[Choice], Refusal | None]:
        if self._refusals and (known := self._refusals.get(refusal_key(request, wanted))):
            return (), known
        attempt = Attempt(request, self.world)
        found = attempt.run(wanted)
        if len(found.choices) < len(wanted):
            refusal = self._refusals[refusal_key(request, wanted)] = attempt.refusal(wanted, found)
            return (), refusal
        self._refusals.clear()
        return found.choices, None


def refusal_key(request: Request, wanted: Sequence[Demand]) -> Hashable:
    """Equal for requests that one world refuses in the same words."""
    if request.action != "place":
        return request.canonical()
    # Only a refusal of several instances can name one of them, as the blocker of another.
    may_be_named = wanted[0].groups and len(wanted) > 1
    return wanted[0].key, tuple(request.instance_ids) if may_be_named else len(wanted)
