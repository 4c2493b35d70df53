"""A worker's dealings with the broker: messages in, events out, and then the acknowledgement.

A busy worker has three batches in hand. While Redis commits one, it publishes the events of the
one before and reads the one after. No thread is needed for that, and under the interpreter's lock
one would cost more than it saved.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Event
from typing import TypeVar

from tenacity import Retrying

from scheduler_worker.bus import BusUnavailableError, Delivery, open_bus
from scheduler_worker.bus.errors import is_outage
from scheduler_worker.ledger import Ledger, history
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.retry import UnavailableError, retry_until
from scheduler_worker.worker.decoding import WorkItem, unpack

T = TypeVar("T")

_PUBLISH_RETRIES = 2


class Courier:
    def __init__(self, ledger: Ledger, metrics: WorkerMetrics, stopping: Event) -> None:
        self._ledger, self._metrics, self._bus = ledger, metrics, open_bus(ledger.settings)
        self._limit, self._stopping = ledger.settings.batch_size, stopping
        self._retry = retry_until(stopping, may_pass=is_outage)
        self._retry_briefly = retry_until(stopping, _PUBLISH_RETRIES, is_outage)
        self._unopened: list[Delivery] = []
        self._opened: list[WorkItem] = []
        self._unserved = 0
        """How many of the latest takes are not to be acknowledged yet."""
        self._events: list[bytes] = []
        self._receipts: list[str] = []

    def connect(self) -> None:
        self._retry(self._bus.backlog)

    def close(self) -> None:
        self.settle()
        self._bus.close()

    @property
    def is_ahead(self) -> bool:
        return bool(self._unopened or self._opened)

    def take(self, wait_s: float) -> list[WorkItem]:
        """The requests that were taken ahead, or else the next to come. Follow with `served`."""
        if not self.is_ahead:
            self._keep(self._call(partial(self._bus.take, self._limit, wait_s), self._retry))
        items, self._opened = self.upcoming(), []
        return items

    def take_ahead(self) -> None:
        with suppress(BusUnavailableError):  # what is in hand can be decided without the broker
            self._keep(self._bus.take(self._limit, 0))

    def upcoming(self) -> list[WorkItem]:
        """The very list that `take` will return."""
        self._opened += [item for delivery in self._unopened for item in unpack(delivery)]
        self._unopened = []
        return self._opened

    def served(self) -> None:
        """Say that each request of the last take has been committed, deferred or requeued."""
        self._unserved -= 1

    def post(self, events: list[bytes], receipts: list[str]) -> None:
        """They leave at the next `settle`."""
        self._events += events
        self._receipts += receipts

    def settle(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Publish what was posted, and only then acknowledge what was served. It never fails."""
        events, receipts, self._events, self._receipts = self._events, self._receipts, [], []
        try:
            publish = partial(self._bus.publish_events, events, meanwhile=meanwhile)
            self._metrics.count_dropped_events(self._call(publish, self._retry_briefly))
            history.mark_published(self._ledger, receipts)
        except UnavailableError as error:
            log.warning("events stay in the outbox for a conductor to publish", cause=str(error))
        # Unacknowledged messages come again, and find their outcomes already made.
        with suppress(BusUnavailableError):
            self._bus.ack(but_last=self._unserved)

    def expect_events(self) -> None:
        """Say that a commit is under way whose events are to leave at once."""
        with suppress(BusUnavailableError):
            self._bus.expect_events()

    def requeue(self, items: list[WorkItem]) -> None:
        by_time: defaultdict[int | None, list[str]] = defaultdict(list)
        for item in items:
            by_time[item.sent].append(item.body)
        for sent, bodies in by_time.items():
            self._retry(self._bus.publish_requests, bodies, sent)
            self._metrics.requeued.inc(len(bodies))

    def _call(self, call: Callable[[], T], retry: Retrying) -> T:
        """The first try is made directly, as `retry` is slow even when nothing fails."""
        try:
            return call()
        except BusUnavailableError as error:
            if self._stopping.is_set() or not is_outage(error):
                raise
        return retry(call)

    def _keep(self, deliveries: list[Delivery]) -> None:
        self._unopened = deliveries
        self._unserved += bool(deliveries)
