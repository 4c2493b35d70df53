"""RabbitMQ: a quorum queue, publisher confirms and heartbeats."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from scheduler_worker.bus.amqp_frames import framed
from scheduler_worker.bus.base import TAKE_BYTES, Bus, Delivery, Outgoing, sent_time
from scheduler_worker.bus.errors import BusBlockedError
from scheduler_worker.bus.quorum import dead_queue, declare_request_queues

_BATCHES_UNACKNOWLEDGED = 4
"""The three that a worker has in hand, and one on its way."""
_BYTES_READ_AHEAD = 4 << 10
_KNOWN_ALIVE_S = 1.0


class AmqpBus(Bus):
    """Consumes on a second connection, so that a broker that blocks publishers still takes acks."""

    _blocked = False
    """Whether an alarm has made the broker stop reading the publisher's connection."""

    def close(self) -> None:
        if self._blocked and self._connections:
            self._abandon(self._connections.pop(0))  # a goodbye would go unanswered
        super().close()

    def _open(self) -> None:
        self._inbox: deque[tuple[int, Delivery]] = deque()
        self._consumer: Any = None
        self._held: list[int] = []
        """The last tag of each take."""
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._refused = 0
        self._blocked = False
        self._checked_at = 0.0

        self._publisher = channel = self._connect().channel()
        self._exchange.declare(channel=channel)
        declare_request_queues(channel, self._queue)
        channel.confirm_select()
        channel.events["basic_ack"].add(self._settle)
        channel.events["basic_nack"].add(self._on_refusal)
        channel.events["basic_return"].add(self._on_return)
        channel.connection.on_blocked = self._on_blocked
        channel.connection.on_unblocked = self._on_unblocked

    def _take(self, limit: int, timeout: float) -> list[Delivery]:
        if self._consumer is None:
            self._consume(prefetch=_BATCHES_UNACKNOWLEDGED * limit)
        self._keep_alive()
        connection = self._consumer.connection
        with suppress(TimeoutError):
            while not self._inbox:
                connection.drain_events(timeout=timeout)
            with connection.transport.having_timeout(0):  # once, and not for every frame
                while len(self._inbox) < limit:
                    connection.drain_events()
        taken: list[Delivery] = []
        size = 0
        while self._inbox and len(taken) < limit and size < TAKE_BYTES:
            tag, delivery = self._inbox.popleft()
            taken.append(delivery)
            size += len(delivery.body)
        self._held += [tag] if taken else []
        return taken

    def _ack(self, but_last: int) -> None:
        if done := self._held[: -but_last or None]:
            self._consumer.basic_ack(done[-1], multiple=True)
            del self._held[: len(done)]

    def _send_requests(self, messages: Sequence[Outgoing]) -> None:
        self._publish("", messages)
        if self._await_confirms():
            raise ConnectionError("it refused a message")

    def _send_events(
        self, messages: Sequence[Outgoing], meanwhile: Callable[[], object]
    ) -> Counter[str]:
        self._publish(self._exchange.name, messages)
        meanwhile()
        # A refusal comes from a queue that is full. The other queues have the event, so sending it
        # again would only give them copies. The broker does not say which queue it was.
        return +Counter({"": self._await_confirms()})

    def _publish(self, exchange: str, messages: Sequence[Outgoing]) -> None:
        if self._blocked or time.monotonic() > self._checked_at + _KNOWN_ALIVE_S:
            self._check_unblocked()
        self._refused = 0
        for count, frames in framed(self._publisher, exchange, messages):
            self._unconfirmed.update(range(self._published + 1, self._published + count + 1))
            self._published += count
            self._publisher.connection.transport.write(frames)
            self._check_unblocked()

    def _await_confirms(self) -> int:
        """Returns how many were refused."""
        while self._unconfirmed:
            self._publisher.connection.drain_events(timeout=self._settings.timeout_s)
        return self._refused

    def _backlog(self) -> int:
        self._check_unblocked()
        count: int = self._publisher.queue_declare(self._queue, passive=True).message_count
        return count

    def _consume(self, prefetch: int) -> None:
        channel = self._connect().channel()
        channel.auto_decode = False  # or a sender could name any codec
        _read_ahead(channel.connection.transport)
        channel.basic_qos(0, prefetch, False)
        for queue, dead in ((self._queue, False), (dead_queue(self._queue), True)):
            channel.basic_consume(queue, callback=partial(self._on_message, dead))
        self._consumer = channel

    def _keep_alive(self) -> None:
        # The broker's heartbeats count only once they have been read.
        with suppress(TimeoutError, BusBlockedError):
            while True:
                self._publisher.connection.drain_events(timeout=0)
        for connection in self._connections:
            connection.heartbeat_check()
        self._checked_at = time.monotonic()

    def _check_unblocked(self) -> None:
        self._keep_alive()
        if self._blocked:
            raise BusBlockedError

    def _on_message(self, dead: bool, message: Any) -> None:
        properties = message.properties
        sent = sent_time(properties.get("application_headers"))
        delivery = Delivery(bytes(message.body or b""), properties.get("content_type"), sent, dead)
        self._inbox.append((message.delivery_tag, delivery))

    def _settle(self, tag: int, multiple: bool) -> int:
        settled = {t for t in self._unconfirmed if t <= tag} if multiple else {tag}
        settled &= self._unconfirmed
        self._unconfirmed -= settled
        return len(settled)

    def _on_refusal(self, tag: int, multiple: bool) -> None:
        self._refused += self._settle(tag, multiple)

    def _on_return(self, *_: Any) -> None:
        self._refused += 1

    def _on_blocked(self, _reason: str) -> None:
        self._blocked = True
        self._unconfirmed.clear()
        raise BusBlockedError  # out of whichever call is waiting for an answer

    def _on_unblocked(self) -> None:
        self._blocked = False


def _read_ahead(transport: Any) -> None:
    """py-amqp would make nine system calls for each message. It keeps what it has read too much."""
    receive = transport._quick_recv
    transport._quick_recv = lambda size: receive(size + _BYTES_READ_AHEAD)
