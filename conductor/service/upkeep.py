"""Background tasks that keep the promises when something is lost. Any conductor may do them."""

import time

from conductor.service import auditing
from conductor.service.cell import Cell
from conductor.service.resilience import UNABSORBABLE, resilience
from scheduler_worker.bus import open_bus
from scheduler_worker.ledger import failures, history, instances, owners, presence, requests
from scheduler_worker.runtime.logs import log

_AT_ONCE = 500
_MOST_RESENT = 2000
_MOST_ROUNDS = 100
_REST = 4
"""The routine audit rests this many times as long as it works, to leave room for the API."""


class Upkeep:
    def __init__(self, cell: Cell) -> None:
        self._cell, self._ledger = cell, cell.ledger
        # A connection for each task, as each has a thread.
        self._request_bus, self._event_bus = open_bus(cell.settings), open_bus(cell.settings)
        self._overtaken = 0
        self._count_dropped = cell.metrics.count_dropped_events
        count = cell.metrics.counter
        self._resent = count("resent_requests", "Requests that seemed lost and were sent again")
        self._posted = count("outbox_events", "Events that a conductor published from the outbox")
        self._expired = count("expired_holds", "Holds freed because no confirm came in time")

    def resend_requests(self) -> None:
        empty = self._request_bus.backlog() == 0
        dispatch, self._overtaken = requests.resend(
            self._ledger, _MOST_RESENT, queue_is_empty=False, overtaken=self._overtaken
        )
        if empty and not dispatch.bodies:
            # The queue also looks empty while slow workers hold all of it. So one request goes
            # ahead: once that has been consumed, those that are really lost have been overtaken.
            dispatch, _ = requests.resend(self._ledger, 1, queue_is_empty=True, overtaken=0)
        if dispatch.bodies:
            self._request_bus.publish_requests(*dispatch)
            self._resent.inc(len(dispatch.bodies))
            log.warning("sent again", requests=len(dispatch.bodies))

    def publish_events(self) -> None:
        self._event_bus.backlog()  # no lease is taken while the broker is away
        for _ in range(_MOST_ROUNDS):
            receipts, events = history.lease_unpublished(self._ledger, _AT_ONCE)
            if not receipts:
                return
            self._count_dropped(self._event_bus.publish_events(events))
            history.mark_published(self._ledger, receipts)
            self._posted.inc(len(events))

    def expire_holds(self) -> None:
        for instance_id, host in instances.expire(self._ledger, _AT_ONCE):
            self._expired.inc()
            log.warning("hold expired", instance_id=instance_id, host=host)

    def watch_hosts(self) -> None:
        for host in owners.announce_silent(self._ledger, _AT_ONCE):
            log.warning("host is stale", host=host)

    def trim_history(self) -> None:
        for _ in range(_MOST_ROUNDS):
            more_failures = failures.trim(self._ledger)
            if history.trim(self._ledger, _AT_ONCE) < _AT_ONCE and not more_failures:
                return

    def audit(self) -> None:
        """Keeps the drift and headroom metrics fresh. One conductor takes each turn."""
        if presence.take_turn(self._ledger, "audit", self._cell.settings.audit_every_s):
            auditing.record(self._cell, auditing.run_audit(self._cell))
            found = resilience(self._cell, "host", pause=lambda worked: time.sleep(_REST * worked))
            presence.record_finding(self._ledger, UNABSORBABLE, len(found["at_risk"]))
