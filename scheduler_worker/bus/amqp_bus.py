"""RabbitMQ: a quorum queue, publisher confirms and heartbeats."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from kombu import Queue

from scheduler_worker.bus.base import DELIVERY_LIMIT, TAKE_BYTES, Bus, Delivery, Outgoing, sent_time

_LONGEST_CORRELATION_ID = 255
"""In bytes; a request ID may have as many characters."""


class AmqpBus(Bus):
    """Consumes on a second connection, so that a broker that blocks publishers still takes acks."""

    def _open(self) -> None:
        self._inbox: deque[tuple[int, Delivery]] = deque()
        self._consumer: Any = None
        self._last_taken = 0
        self._published = 0
        self._unconfirmed: set[int] = set()
        self._refused = False

        self._publisher = self._connect().channel()
        self._exchange.declare(channel=self._publisher)
        Queue(self._dead_queue, queue_arguments={"x-queue-type": "quorum"}).declare(
            channel=self._publisher
        )
        arguments = {
            "x-queue-type": "quorum",
            "x-delivery-limit": DELIVERY_LIMIT,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": self._dead_queue,
            "x-dead-letter-strategy": "at-least-once",
            "x-overflow": "reject-publish",
        }
        Queue(self._queue, queue_arguments=arguments).declare(channel=self._publisher)
        self._publisher.confirm_select()
        self._publisher.events["basic_ack"].add(self._on_confirm)
        self._publisher.events["basic_nack"].add(self._on_refusal)
        self._publisher.events["basic_return"].add(self._on_refusal)

    @property
    def _dead_queue(self) -> str:
        return f"{self._queue}.dead"

    def _take(self, limit: int, timeout: float) -> list[Delivery]:
        if self._consumer is None:
            self._consume(prefetch=2 * limit)
        self._keep_alive()
        with suppress(TimeoutError):
            while len(self._inbox) < limit:
                self._consumer.connection.drain_events(timeout=0 if self._inbox else timeout)
        taken: list[Delivery] = []
        size = 0
        while self._inbox and len(taken) < limit and size < TAKE_BYTES:
            self._last_taken, delivery = self._inbox.popleft()
            taken.append(delivery)
            size += len(delivery.body)
        return taken

    def _ack(self) -> None:
        if self._last_taken:
            self._consumer.basic_ack(self._last_taken, multiple=True)
            self._last_taken = 0

    def _publish(self, exchange: str, messages: Sequence[Outgoing]) -> None:
        channel = self._publisher
        for each in messages:
            properties: dict[str, Any] = {"delivery_mode": 2}
            if each.correlation_id and len(each.correlation_id.encode()) <= _LONGEST_CORRELATION_ID:
                properties["correlation_id"] = each.correlation_id
            message = channel.prepare_message(
                each.body, None, each.content_type, each.content_encoding, each.headers, properties
            )
            self._published += 1
            self._unconfirmed.add(self._published)
            # A request must reach its queue; an event may well have no subscriber.
            channel.basic_publish(message, exchange, each.routing_key, mandatory=not exchange)
        while self._unconfirmed and not self._refused:
            channel.connection.drain_events(timeout=self._settings.timeout_s)
        if self._refused:
            raise ConnectionError("it refused a message")

    def _backlog(self) -> int:
        self._keep_alive()
        count: int = self._publisher.queue_declare(self._queue, passive=True).message_count
        return count

    def _consume(self, prefetch: int) -> None:
        channel = self._connect().channel()
        channel.auto_decode = False  # or a sender could name any codec
        channel.basic_qos(0, prefetch, False)
        for queue, dead in ((self._queue, False), (self._dead_queue, True)):
            channel.basic_consume(queue, callback=partial(self._on_message, dead))
        self._consumer = channel

    def _keep_alive(self) -> None:
        # The broker's heartbeats count only once they have been read.
        with suppress(TimeoutError):
            while True:
                self._publisher.connection.drain_events(timeout=0)
        for connection in self._connections:
            connection.heartbeat_check()

    def _on_message(self, dead: bool, message: Any) -> None:
        properties = message.properties
        sent = sent_time(properties.get("application_headers"))
        delivery = Delivery(bytes(message.body or b""), properties.get("content_type"), sent, dead)
        self._inbox.append((message.delivery_tag, delivery))

    def _on_confirm(self, tag: int, multiple: bool) -> None:
        self._unconfirmed -= {t for t in self._unconfirmed if t <= tag} if multiple else {tag}

    def _on_refusal(self, *_: Any) -> None:
        self._refused = True
