"""A request among reservations: which of them bind it, and which it may pass.

It takes another's room only if nothing else fits, so few VMs are ever stopped in vain.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.explain.outcome import Refusal
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.reserving import Keeping, Reserving
from scheduler_worker.engine.placement.search import Found
from scheduler_worker.engine.placement.stepwise import meets, stepwise
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import Allocation
from scheduler_worker.engine.state.reservations import KEPT, Reservation, hosts_of, size_of
from scheduler_worker.engine.state.world import World


class Precedence:
    def __init__(self, request: Request, world: World) -> None:
        self._request, self._world = request, world
        self._attempt = Attempt(request, world)
        self._id = request.request_id or ""
        self.own = world.reservations.get(self._id)
        self.passed: list[str] = []
        """The requests whose room the claims were given, this one included."""

    def run(self, demands: Sequence[Demand]) -> Found:
        """As `Attempt.run`. The claims replace the request's own reservation."""
        world, mark = self._world, self._world.mark()
        if self.own:
            world.reserve(self._id, None)
            self.passed = [self._id]
        found = self._try(demands)
        if len(found.choices) < len(demands) and (passed := self._pass(demands)):
            found = self._try(demands)
            for request_id, reservation in passed.items():
                world.reserve(request_id, reservation)
            if len(found.choices) == len(demands):
                self.passed += _met(passed, [world.instances[d.instance_id] for d in demands])
        if len(found.choices) < len(demands):
            world.undo_to(mark)
        return found

    def refusal(self, demands: Sequence[Demand], found: Found) -> Refusal:
        hosts = self._world.fleet.hosts
        with self._world.trial():
            self._world.reserve(self._id, None)
            self._pass(demands)
            refusal = self._attempt.refusal(demands, found)
            kept_on = [near.host for near in refusal.closest if hosts.used(near.host, KEPT)]
        if not kept_on:
            return refusal
        remark = f"room on {', '.join(kept_on)} is kept for waiting requests"
        return replace(refusal, details=f"{refusal.message}; {remark}")

    def keeping(self, demands: Sequence[Demand]) -> Keeping:
        """What the request is to keep while it waits, once `run` has failed. It changes nothing."""
        with self._world.trial():
            self._world.reserve(self._id, None)
            reserving = Reserving(self._request, demands, self._attempt, self._world, self.own)
            passed = self._pass(demands)
            keeping = reserving.run()
        met = [self._id, *_met(passed, keeping.claims)]
        return keeping._replace(passed=met, is_change=keeping.reservation != self.own)

    def _try(self, demands: Sequence[Demand]) -> Found:
        """On its own hosts first: the search for several instances might not find them again."""
        attempt, own = self._attempt, self.own
        hosts = hosts_of(own) if own and attempt.is_allowed(demands) else None
        if hosts and (choices := stepwise(attempt, demands, self._world, hosts)):
            return Found(choices)
        return attempt.run(demands)

    def _pass(self, demands: Sequence[Demand]) -> dict[str, Reservation]:
        """Take out of the world the room that is not kept from it, and return those as they were.

        That is all of a lower priority's, and on its own hosts that of a younger equal.
        """
        world, own, priority = self._world, self.own, self._request.priority
        own_hosts = set(hosts_of(own).values()) if own else set()
        passed = {}
        for request_id, other in list(world.reservations.items()):
            if other["priority"] < priority:
                passed[request_id] = other
                world.reserve(request_id, None)
            elif own and other["priority"] == priority and other["order"] > own["order"]:
                elsewhere = [p for p in other["places"] if p["site"]["host"] not in own_hosts]
                if len(elsewhere) < len(other["places"]):
                    passed[request_id] = other
                    world.reserve(request_id, {**other, "places": elsewhere})
        if passed:
            entries = sum(map(size_of, passed.values()))
            self._attempt.budget(demands).spend(costs.of_setting_aside(entries))
        return passed


def _met(reservations: dict[str, Reservation], claims: Iterable[Allocation]) -> list[str]:
    """Those that the commit must set aside to let these claims through."""
    is_met = meets(claims)
    return [
        request_id
        for request_id, reservation in reservations.items()
        if any(is_met(place["site"]) for place in reservation["places"])
    ]
