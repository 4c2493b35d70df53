"""All that a decision depends on, and a way to try changes and take them back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from numpy.typing import NDArray

from scheduler_worker.engine.state.allocation import Allocation, Charges, domains_of, footprint
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import GroupState, group_key, rule_of
from scheduler_worker.engine.state.mix import Mix
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.reservations import Place, Reservation, holder, kept_charges


@dataclass(slots=True)
class World:
    """The whole fleet, and those groups and instances that the requests at hand name.

    Every change made through its methods can be undone.
    """

    fleet: Fleet
    policy: Policy = field(default_factory=Policy)
    groups: dict[str, GroupState] = field(default_factory=dict)
    instances: dict[str, Allocation] = field(default_factory=dict)
    own_share: Mask | None = None
    """The hosts of which this worker has first pick, while it is losing races."""
    read_residents: Callable[["World", Sequence[str]], Iterable[str]] | None = None
    """For a world that lacks some instances: it adds those of these hosts, and names them."""
    reservations: dict[str, Reservation] = field(default_factory=dict)
    """By request, all those that the fleet has counted as used."""
    mix: Mix = field(default_factory=Mix)
    """Of all the cell's instances, and not only those at hand."""
    _undo: list[Callable[[], object]] = field(default_factory=list)

    def group(self, project: str, name: str) -> GroupState:
        key = group_key(project, name)
        return self.groups.get(key) or self.groups.setdefault(key, GroupState())

    def residents(self, hosts: Sequence[str]) -> list[str]:
        """The instances on these hosts, which the world then holds with their groups.

        A mirror's world reads them from the ledger, and may leave some out. That takes time in
        proportion to their number, and raises the ledger's error in an outage.
        """
        names = self.read_residents(self, hosts) if self.read_residents else self.instances
        wanted, held = set(hosts), self.instances
        return [name for name in names if name in held and held[name]["site"]["host"] in wanted]

    def set(self, instance_id: str, allocation: Allocation | None) -> None:
        """Replace what an instance holds, with every charge and group that follows from it."""
        old = self._replace(instance_id, allocation)
        self._undo.append(partial(self._replace, instance_id, old))

    def reserve(self, request_id: str, new: Reservation | None) -> None:
        """Replace the room that is kept for a request."""
        old = self.reservations.get(request_id)
        for reservation, sign in ((old, -1), (new, 1)):
            for place in reservation["places"] if reservation else ():
                self._keep(request_id, place, sign)
        self._note(request_id, new)
        self._undo.append(partial(self._note, request_id, old))

    def discount(self, charges: Charges) -> None:
        """Count these amounts as free."""
        self.fleet.charge(charges, -1)
        self._undo.append(partial(self.fleet.charge, charges))

    def set_cordoned(self, hosts: Iterable[str], cordoned: bool) -> None:
        self._set_status(self.fleet.hosts.cordoned, hosts, cordoned)

    def hear_from(self, host: str) -> None:
        """As if it had just sent a heartbeat."""
        self._set_status(self.fleet.hosts.fresh_until, [host], self.fleet.now)

    def mark(self) -> int:
        return len(self._undo)

    def undo_to(self, mark: int) -> None:
        while len(self._undo) > mark:
            self._undo.pop()()

    def make_final(self) -> None:
        """Give up the means to undo the changes so far, which take memory."""
        self._undo.clear()

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Take back, at the end, every change made inside."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo_to(mark)

    def _note(self, request_id: str, reservation: Reservation | None) -> None:
        self.reservations.pop(request_id, None)
        if reservation:
            self.reservations[request_id] = reservation

    def _keep(self, request_id: str, place: Place, sign: int) -> None:
        site, name = place["site"], holder(request_id, place)
        keys = ((group_key(place["project"], m["name"]), m) for m in place.get("groups", ()))
        at_hand = [(self.groups[key], member) for key, member in keys if key in self.groups]

        def book(sign: int) -> None:
            self.fleet.charge(site["charges"], sign)
            self.fleet.charge(kept_charges(site["charges"]), sign)
            for group, member in at_hand:
                group.rule, group.size = rule_of(member), group.size + sign
                domains = [site["domains"][member["name"]]] if sign > 0 else []
                group.put(name, member.get("partition", ""), domains)

        book(sign)
        self._undo.append(partial(book, -sign))

    def _set_status(self, status: NDArray[Any], hosts: Iterable[str], value: Any) -> None:
        rows = [self.fleet.hosts.rows[host] for host in hosts]

        def assign(values: Any) -> None:
            status[rows] = values
            self.fleet.tick(self.fleet.now)

        self._undo.append(partial(assign, status[rows]))
        assign(value)

    def _replace(self, instance_id: str, new: Allocation | None) -> Allocation | None:
        old = self.instances.pop(instance_id, None)
        if old:
            self.fleet.charge(footprint(old), -1)
            self.mix.add(old, -1)
            for member in old.get("groups", ()):
                group = self.group(old["project"], member["name"])
                group.size -= 1
                group.put(instance_id, "", ())
        if new:
            self.instances[instance_id] = new
            self.fleet.charge(footprint(new))
            self.mix.add(new, 1)
            for member in new.get("groups", ()):
                group = self.group(new["project"], member["name"])
                group.rule, group.size = rule_of(member), group.size + 1
                group.put(instance_id, member.get("partition", ""), domains_of(new, member["name"]))
        return old
