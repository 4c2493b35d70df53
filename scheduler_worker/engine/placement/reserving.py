"""Where a refused request keeps room while it waits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scheduler_worker.contract import limits
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.nearest import Nearest
from scheduler_worker.engine.placement.preemption import Preemption, TooCostlyError
from scheduler_worker.engine.placement.stepwise import meets, stepwise
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.plugins import PluginError
from scheduler_worker.engine.state.allocation import (
    HOST,
    ONE,
    PROJECT,
    Allocation,
    Charges,
    Site,
    domains_of,
)
from scheduler_worker.engine.state.hardware.counters import THREAD
from scheduler_worker.engine.state.reservations import (
    Place,
    Reservation,
    Victim,
    holder,
    hosts_of,
    size_of,
)
from scheduler_worker.engine.state.world import World

_LEAST_HOST_LIMIT = 8
_NONE, _NO_VICTIM = "No room is kept", "No VM is preempted"


class Keeping(NamedTuple):
    reservation: Reservation | None
    note: str = ""
    """Why it has less than it asked for."""
    claims: Sequence[Allocation] = ()
    """What each instance would hold, were the room free."""
    victims: Mapping[str, Allocation] = {}
    """Those to be named now."""
    leaving: Sequence[str] = ()
    """Those that were named before, and that the claims count on too."""
    passed: Sequence[str] = ()
    """The requests whose room the claims would take, this one included."""
    is_change: bool = False
    """Whether it is other than what the request has."""


class Reserving:
    """Make it before the reservations that the request passes are taken out of the world."""

    def __init__(
        self,
        request: Request,
        demands: Sequence[Demand],
        attempt: Attempt,
        world: World,
        own: Reservation | None,
    ) -> None:
        self._request, self._demands, self._attempt = request, demands, attempt
        self._world, self._own, self._budget = world, own, attempt.budget(demands)
        self._others = dict(world.reservations)
        self._asked = dict(zip(request.instance_ids, request.reserve_on, strict=False))

    def run(self) -> Keeping:
        own = self._own
        found = Keeping(None, f"{_NONE}: the project's quota does not allow the request")
        if self._attempt.is_allowed(self._demands):
            with self._world.trial():
                self._join_affinity_groups()
                found = self._best()
        if found.reservation and (excess := self._past_a_limit(found.reservation)):
            found = Keeping(None, excess)
        if own and own["victims"] and not found.reservation:
            return Keeping({**own, "places": []}, found.note)  # so that it names no others
        return found

    def _best(self) -> Keeping:
        if not self._request.preempt:
            return self._nearest()
        found, is_awaiting = self._preempting(), self._own and self._own["victims"]
        if found.reservation or not (self._request.reserve or is_awaiting):
            return found
        nearest = self._nearest()
        return nearest._replace(note=". ".join(filter(None, (found.note, nearest.note))))

    def _preempting(self) -> Keeping:
        request, world, held = self._request, self._world, self._held()
        everyone = [*self._others.values(), *([self._own] if self._own else [])]
        preemption = Preemption(request, self._demands, self._attempt, world, everyone)
        with world.trial():
            try:
                if not preemption.run(self._own):
                    return Keeping(
                        None, f"{_NO_VICTIM}: stopping all that may be stopped would not make room"
                    )
            except (TooCostlyError, PluginError):
                return Keeping(None, f"{_NO_VICTIM}: the search for victims could not be finished")
            found = self._kept(held, preemption.victims)
        is_met = meets(found.claims)
        leaving = [name for name, vm in preemption.leaving.items() if is_met(vm["site"])]
        return found._replace(leaving=leaving)

    def _nearest(self) -> Keeping:
        """Where least must come free. It stays where it is until another place lacks less."""
        current = hosts_of(self._own) if self._own else {}
        tries = [current, self._asked] if current and current != self._asked else [self._asked]
        found = [each for hosts in tries if (each := self._on(hosts))]
        if not found:
            return Keeping(None, f"{_NONE}: no host would do even if its VMs left")
        return min(found, key=lambda each: each[0])[1]

    def _on(self, hosts: Mapping[str, str]) -> tuple[float, Keeping] | None:
        """With how much is lacking there."""
        nearest, held = Nearest(self._request.instance_ids, self._world, self._budget), self._held()
        with self._world.trial():
            if not stepwise(self._attempt, self._demands, self._world, hosts, nearest.clear):
                return None
            return round(nearest.lack, 6), self._kept(held, {})

    def _held(self) -> dict[str, Allocation]:
        """What the request's instances hold in the world as it stands."""
        instances = self._world.instances
        return {name: instances[name] for name in self._request.instance_ids if name in instances}

    def _kept(self, held: Mapping[str, Allocation], victims: Mapping[str, Allocation]) -> Keeping:
        """The claims that are in the world, as a reservation."""
        own, claims = self._own, self._held()
        places = [
            _place(name, claims[name], held.get(name), self._siblings(demand, claims[name]))
            for demand in self._demands
            for name in [demand.instance_id]
        ]
        named = [Victim(instance_id=n, host=vm["site"]["host"]) for n, vm in victims.items()]
        last = max((other["order"] for other in self._others.values()), default=0)
        reservation = Reservation(
            project=self._demands[0].project,
            priority=self._request.priority,
            order=own["order"] if own else last + 1,
            places=[place for place in places if place["site"]["charges"]],
            victims=named or (own["victims"] if own else []),
            has_preempted=bool(named or (own and own["has_preempted"])),
        )
        return Keeping(reservation, claims=list(claims.values()), victims=victims)

    def _siblings(self, demand: Demand, claim: Allocation) -> Charges:
        """Under `threads: require`, an odd thread can be claimed only while its sibling is free."""
        numa, site = demand.hardware and demand.hardware.numa, claim.get("target", claim["site"])
        if not numa or numa.threads != "require":
            return {}
        pinned = {thread for node in site.get("numa", ()) for thread in node.get("cpus", ())}
        nodes = self._world.fleet.hardware.hosts[site["host"]].threads.cores
        cores = (core for node in nodes for core in node if len(pinned.intersection(core)) == 1)
        return {HOST + site["host"]: {f"{THREAD}{each}": ONE for core in cores for each in core}}

    def _past_a_limit(self, new: Reservation) -> str:
        """Those that it passes count only towards the size of the ledger."""
        hosts, most = len(self._world.fleet.hosts), self._world.policy.max_reserved_hosts
        most = max(_LEAST_HOST_LIMIT, hosts // 10) if most is None else most
        ahead = [new, *self._world.reservations.values()]
        ours = [each for each in ahead if each["project"] == new["project"]]
        for whose, counted, limit in (("a project", ours, most), ("the cell", ahead, hosts // 2)):
            if len({h for each in counted for h in hosts_of(each).values()}) > max(most, limit):
                return f"{_NONE}: {whose} may reserve on at most {max(most, limit):,} hosts"
        for whose, counted, limit in (
            ("a project", ours, limits.MAX_RESERVED_BY_PROJECT),
            ("the cell", [new, *self._others.values()], limits.MAX_RESERVED),
        ):
            if sum(map(size_of, counted)) > limit:
                return f"{_NONE}: {whose} may have at most {limit:,} reserved places and victims"
        return ""

    def _join_affinity_groups(self) -> None:
        """Let other reservations count as members, so that a group reserves in one domain."""
        first, world = self._demands[0], self._world
        binding = [each for each in first.groups if POLICIES[each["policy"]].binds_members]
        for request_id, other in world.reservations.items() if binding and not first.source else ():
            for place in other["places"] if other["project"] == first.project else ():
                site = Site(**{**place["site"], "charges": {PROJECT + first.project: {}}})
                if groups := [each for each in binding if each["name"] in site.get("domains", ())]:
                    member = Allocation(project=first.project, site=site, groups=groups)
                    world.set(holder(request_id, place), member)


def _place(name: str, claim: Allocation, held: Allocation | None, also: Charges) -> Place:
    new, before = claim.get("target", claim["site"]), held["site"]["charges"] if held else {}
    growth = {
        owner: {r: more for r, n in amounts.items() if (more := n - had.get(r, 0)) > 0}
        for owner, own in new["charges"].items()
        for amounts, had in [(own | also.get(owner, {}), before.get(owner, {}))]
    }
    site = Site(host=new["host"], charges={owner: each for owner, each in growth.items() if each})
    place = Place(instance_id=name, project=claim["project"], site=site)
    for member in claim.get("groups", ()):
        policy, domain = POLICIES[member["policy"]], new.get("domains", {}).get(member["name"])
        if policy.is_hard and domain and not (held and domain in domains_of(held, member["name"])):
            site.setdefault("domains", {})[member["name"]] = domain
            if not policy.binds_members:
                place.setdefault("groups", []).append(member)
    return place
