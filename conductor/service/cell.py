"""A conductor's hold on its cell."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from threading import Lock

from scheduler_worker.contract.requests import Spec
from scheduler_worker.engine.state.groups import group_key
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import Ledger, LedgerUnavailableError
from scheduler_worker.ledger.mirror import Mirror
from scheduler_worker.runtime.metrics import OutcomeMetrics
from scheduler_worker.runtime.settings import Settings

_LONGEST_WAIT = 3
"""In multiples of `timeout_s`: callers queue for a mirror, but none hangs."""


class View:
    """A mirror of the fleet, for one thread at a time. It is loaded when first used."""

    def __init__(self, ledger: Ledger, *, for_planning: bool = True) -> None:
        self.longest_wait_s = _LONGEST_WAIT * ledger.settings.timeout_s
        self._mirror, self._lock = Mirror(ledger, for_planning=for_planning), Lock()

    @contextmanager
    def world(
        self,
        instances: Collection[str] = (),
        specs: Collection[Spec] = (),
        groups: Collection[str] = (),
    ) -> Iterator[World]:
        """The ledger as it is now, with these instances and groups, and the groups of these specs.

        What is tried on it is taken back at the end.
        """
        named = (group_key(spec.project, group.name) for spec in specs for group in spec.groups)
        groups = {*groups, *named}
        if not self._lock.acquire(timeout=self.longest_wait_s):
            raise LedgerUnavailableError("The conductor's view of the fleet is busy")
        try:
            world = self._mirror.look(instances, groups)
            with world.trial():
                yield world
        finally:
            self._lock.release()


class Cell:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ledger = Ledger(settings)
        self.metrics = OutcomeMetrics()
        self.world = View(self.ledger, for_planning=False).world
        """For brief work only, since /metrics needs it. What plans has a view of its own."""
