"""All that a decision depends on, and a way to try changes and take them back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from scheduler_worker.engine.state.allocation import Allocation, Membership, domains_of, footprint
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.policy import Policy

GroupRule = tuple[str, str, int]
"""Policy, scope and the most members in a domain."""


def rule_of(member: Membership) -> GroupRule:
    return member["policy"], member["scope"], member["max_per_domain"]


def group_key(project: str, name: str) -> str:
    return f"{project}/{name}"


@dataclass(slots=True)
class GroupState:
    rule: GroupRule | None = None
    size: int = 0
    domains: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each occupied domain, its members and their partition labels."""


@dataclass(slots=True)
class World:
    """The whole fleet, and those groups and instances that the requests at hand name."""

    fleet: Fleet
    policy: Policy = field(default_factory=Policy)
    groups: dict[str, GroupState] = field(default_factory=dict)
    instances: dict[str, Allocation] = field(default_factory=dict)
    stripe: Mask | None = None
    """The hosts of which this worker has first pick, while it is losing races."""
    _undo: list[tuple[str, Allocation | None]] = field(default_factory=list)

    def group(self, project: str, name: str) -> GroupState:
        key = group_key(project, name)
        return self.groups.get(key) or self.groups.setdefault(key, GroupState())

    def set(self, instance_id: str, allocation: Allocation | None) -> None:
        """Replace what an instance holds, with every charge and group that follows from it."""
        self._undo.append((instance_id, self._replace(instance_id, allocation)))

    def mark(self) -> int:
        return len(self._undo)

    def undo_to(self, mark: int) -> None:
        while len(self._undo) > mark:
            self._replace(*self._undo.pop())

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Take back, at the end, every change made inside."""
        mark = self.mark()
        try:
            yield
        finally:
            self.undo_to(mark)

    def _replace(self, instance_id: str, new: Allocation | None) -> Allocation | None:
        old = self.instances.pop(instance_id, None)
        if old:
            self.fleet.charge(footprint(old), -1)
            for member in old.get("groups", ()):
                self._leave(instance_id, old, member)
        if new:
            self.instances[instance_id] = new
            self.fleet.charge(footprint(new))
            for member in new.get("groups", ()):
                self._join(instance_id, new, member)
        return old

    def _join(self, instance_id: str, allocation: Allocation, member: Membership) -> None:
        group = self.group(allocation["project"], member["name"])
        group.rule, group.size = rule_of(member), group.size + 1
        for domain in domains_of(allocation, member["name"]):
            group.domains.setdefault(domain, {})[instance_id] = member.get("partition", "")

    def _leave(self, instance_id: str, allocation: Allocation, member: Membership) -> None:
        group = self.group(allocation["project"], member["name"])
        group.size -= 1
        for domain in domains_of(allocation, member["name"]):
            members = group.domains.get(domain, {})
            members.pop(instance_id, None)
            if not members:
                group.domains.pop(domain, None)
