"""The answers to "who uses what?" and "what is in this group?"."""

from scheduler_worker.contract.fields import Reply


class Usage(Reply):
    name: str | None
    """A project, or a value of a host attribute: none for the hosts that lack it."""
    hosts: int | None
    """None for a project."""
    instances: int
    used: dict[str, int | float]
    capacity: dict[str, int | float]
    """The hosts' own, without their pools; or the project's quota."""
    fullest: str | None
    """The resource of which the largest share of the capacity is used."""
    share: float | None


class GroupStatus(Reply):
    project: str
    name: str
    policy: str
    scope: str
    max_per_domain: int
    size: int
    """It counts the members on hosts that are in no domain, too."""
    domains: dict[str, list[str]]
    """The members in each. One that is moving may be in two."""
    partitions: dict[str, str]
    """By member."""
    broken: bool
    fault: str | None
    """How it is broken."""
