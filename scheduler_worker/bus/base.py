"""What both brokers do for us, and the messages that are the same on each."""

import json
import socket
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgpack
from pydantic_core import from_json

from scheduler_worker.bus.connect import JSON, MSGPACK, connect, event_exchange, request_queue
from scheduler_worker.bus.errors import (
    BROKER_ERRORS,
    BusBlockedError,
    BusMismatchError,
    BusUnavailableError,
    is_mismatch,
    is_redirect,
)
from scheduler_worker.runtime.addresses import parse_address
from scheduler_worker.runtime.settings import NO_CLUSTER_AS_BROKER, Settings

SENT_HEADER = "x-scheduler-sent-ms"
DELIVERY_LIMIT = 20
"""A lost connection counts against every message that it held, so this is high."""
TAKE_BYTES = 48 << 10
"""A worker takes no more messages once it has this much, so that others get their share."""

_REQUESTS_PER_MESSAGE = 64


class Delivery(NamedTuple):
    body: bytes
    content_type: str | None
    sent: int | None = None
    """When a conductor, having recorded them, sent these requests."""
    dead: bool = False
    """It has been delivered too often, and may be what kills the workers."""


class Outgoing(NamedTuple):
    routing_key: str
    body: bytes
    content_type: str
    correlation_id: str | None = None
    headers: dict[str, int] | None = None

    @property
    def content_encoding(self) -> str:
        return "utf-8" if self.content_type == JSON else "binary"


def sent_time(headers: Any) -> int | None:
    sent = headers.get(SENT_HEADER) if isinstance(headers, dict) else None
    return sent if type(sent) is int and 0 < sent < 2**53 else None


class Link(ABC):
    """For one thread at a time. Any failure drops the connection, and the next call reconnects."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._address = parse_address(settings.broker)
        self._on_amqp = self._address.kind == "amqp"
        self._exchange = event_exchange(settings.cell)
        self._connections: list[Any] = []
        self._failures = 0

    def close(self) -> None:
        for connection in self._connections:
            with suppress(*BROKER_ERRORS):
                connection.release()
        self._connections.clear()

    def _connect(self) -> Any:
        self._connections.append(connect(self._settings, self._failures))
        return self._connections[-1]

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            if not self._connections:
                self._open()
            yield
        except BusBlockedError:
            raise  # the connections are sound, and hold what was taken
        except BROKER_ERRORS as error:
            self._failures += 1
            while self._connections:
                self._abandon(self._connections.pop())
            broker = f"The broker at {self._address!r}"
            if is_mismatch(error):
                raise BusMismatchError(
                    f"{broker} has a queue or exchange that was made differently. "
                    f"Delete it, or use another name: {error}"
                ) from None
            cause = NO_CLUSTER_AS_BROKER if is_redirect(error) else error or type(error).__name__
            raise BusUnavailableError(f"{broker} is unavailable: {cause}") from None

    @staticmethod
    def _abandon(connection: Any) -> None:
        with suppress(*BROKER_ERRORS):
            # kombu makes this the whole process's default, and threads race to restore it.
            connection.collect(socket.getdefaulttimeout())

    @abstractmethod
    def _open(self) -> None:
        """Connect, and forget all that belonged to the last connection."""


class Bus(Link):
    """A cell's request queue and event exchange."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._queue = request_queue(settings.cell)

    def take(self, limit: int, timeout: float) -> list[Delivery]:
        """The messages that are already there or, if none is, the first to come in time."""
        with self._talking():
            return self._take(limit, timeout)

    def ack(self, but_last: int = 0) -> None:
        """Acknowledge all that was taken, except by the last few takes that gave any.

        Without this the broker delivers it again, as it does what a lost connection had taken.
        """
        if self._connections:
            with self._talking():
                self._ack(but_last)

    def publish_requests(self, bodies: Sequence[str], sent: int | None) -> None:
        """Queue requests, given as JSON, several to a message."""
        headers = {SENT_HEADER: sent} if sent else None
        messages = [
            Outgoing(self._queue, msgpack.packb(group), MSGPACK, headers=headers)
            for group in _grouped(bodies)
        ]
        if messages:
            with self._talking():
                self._send_requests(messages)

    def publish_events(
        self, events: Sequence[bytes], *, meanwhile: Callable[[], object] = lambda: None
    ) -> Counter[str]:
        """Returns once the broker has them, with how many events each full queue lost.

        A queue that the broker does not name counts under "". `meanwhile` is other work, which is
        done when the broker would otherwise be waited for.
        """
        as_json = self._settings.event_format == "json"
        messages = []
        for body in events:
            event = msgpack.unpackb(body)
            content = (json.dumps(event).encode(), JSON) if as_json else (body, MSGPACK)
            messages.append(Outgoing(event["type"], *content, event.get("request_id")))
        if not messages:
            meanwhile()
            return Counter()
        with self._talking():
            return self._send_events(messages, meanwhile)

    def expect_events(self) -> None:
        """Do now what can be done to speed a `publish_events` that is to follow at once."""

    def backlog(self) -> int:
        """How many messages wait in the request queue. It also keeps the connection alive."""
        with self._talking():
            return self._backlog()

    @abstractmethod
    def _take(self, limit: int, timeout: float) -> list[Delivery]: ...

    @abstractmethod
    def _ack(self, but_last: int) -> None: ...

    @abstractmethod
    def _send_requests(self, messages: Sequence[Outgoing]) -> None: ...

    @abstractmethod
    def _send_events(
        self, messages: Sequence[Outgoing], meanwhile: Callable[[], object]
    ) -> Counter[str]: ...

    @abstractmethod
    def _backlog(self) -> int: ...


def _grouped(bodies: Sequence[str]) -> Iterator[Any]:
    """Message bodies: a request alone, or a list of them."""
    group: list[Any] = []
    size = 0
    for position, body in enumerate(bodies, 1):
        group.append(from_json(body))
        size += len(body)
        if len(group) == _REQUESTS_PER_MESSAGE or size > TAKE_BYTES or position == len(bodies):
            yield group if group[1:] else group[0]
            group, size = [], 0
