"""Events from the broker, for an upstream service."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Self

from scheduler_worker.bus.errors import is_outage
from scheduler_worker.bus.subscription import Subscription
from scheduler_worker.contract import Event, parse_event
from scheduler_worker.runtime.retry import retry_for
from scheduler_worker.runtime.settings import load_settings

_IDS_REMEMBERED = 100_000


class Subscriber:
    """Reads a durable queue of your own, which collects events from the moment this is made.

    An event is acknowledged when you ask for the next or leave the `with` block cleanly, so one
    that you fail on comes again.
    Repeats of recent events are passed over; after a restart you may still see one twice.
    `broker_url` and `cell` default to the SCHEDULER_ settings. It reconnects by itself, and raises
    ConnectionError if the broker stays away for `retry_s`.
    """

    def __init__(
        self,
        queue: str,
        types: str | Sequence[str] = "#",
        *,
        broker_url: str | None = None,
        cell: str | None = None,
        retry_s: float = 60,
    ) -> None:
        settings = load_settings(broker_url=broker_url, cell=cell)
        patterns = [types] if isinstance(types, str) else types
        self._subscription = Subscription(settings, queue, patterns)
        self._seen: OrderedDict[str, None] = OrderedDict()
        self._in_hand: str | None = None
        self._retrying = retry_for(retry_s, is_outage)
        self._retrying(self._subscription.declare)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self._finish_last()
        self.close()

    def __iter__(self) -> Iterator[Event]:
        return self.events()

    def events(self, idle_s: float | None = None) -> Iterator[Event]:
        """Events as they come: for ever, or until none has come for `idle_s`."""
        self._finish_last()
        last = time.monotonic()
        while (left := 1 if idle_s is None else last + idle_s - time.monotonic()) > 0:
            found = self._retrying(self._subscription.next, left)
            if found is None:
                continue
            self._in_hand = found["event_id"]
            if found["event_id"] not in self._seen:
                yield parse_event(found)
            self._finish_last()
            last = time.monotonic()

    def close(self) -> None:
        self._subscription.close()

    def _finish_last(self) -> None:
        if self._in_hand is not None:
            self._seen[self._in_hand] = None
            self._in_hand = None
            if len(self._seen) > _IDS_REMEMBERED:
                self._seen.popitem(last=False)
            self._subscription.done()
