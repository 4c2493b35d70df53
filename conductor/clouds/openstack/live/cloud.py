"""What the adapter asks of a running Nova, in terms that need none of Nova's classes."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from conductor.clouds.openstack.records import Aggregate, Hypervisor
from scheduler_worker.contract import Spec
from scheduler_worker.contract.hardware import HeldNode


class Node(NamedTuple):
    """A compute node. Its provider in Placement has the same UUID."""

    hypervisor: Hypervisor
    service_host: str
    cell: str
    failed_builds: bool
    fenced: bool
    """Forced down, which is the operator's word that nothing runs there."""


class Server(NamedTuple):
    node: str | None
    """The name of the node that it is on."""
    state: str
    """Nova's `vm_state`."""
    busy: bool
    """Whether an operation on it is under way."""
    migration: str | None = None
    """Its latest, which holds the source's allocation while it moves."""
    updated: datetime | None = None
    numa: Sequence[HeldNode] = ()
    """What nova-compute gave it on each of its host's NUMA nodes."""


class Cloud(Protocol):
    default_zone: str

    def placement(self, path: str) -> Any:
        """The answer to a GET. Raises LookupError for what does not exist."""

    def nodes(self) -> dict[str, Node]:
        """By UUID, from the Nova cells that answer."""

    def aggregates(self) -> list[Aggregate]: ...

    def groups(self) -> Collection[str]:
        """The UUIDs of all server groups."""

    def changed(self, since: datetime) -> Mapping[str, object]:
        """The servers and migrations changed since then, each with a mark of its last change."""

    def owner(self, consumer: str) -> str:
        """The server whose latest migration this is, or else the consumer itself."""

    def server(self, uuid: str) -> Server | None:
        """None if it was deleted, or never was a server."""

    def describe(self, uuid: str, zones: Collection[str]) -> Spec:
        """A server's project, groups, labels, rules and shape."""
