"""A durable queue of a cell's events, from which an event leaves only once it is dealt with."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgpack
from kombu import Consumer, Queue, binding
from pydantic_core import from_json
from redis import OutOfMemoryError

from scheduler_worker.bus.base import Delivery, Link
from scheduler_worker.bus.connect import JSON
from scheduler_worker.bus.errors import BusUnavailableError
from scheduler_worker.bus.leases import LeasedQueue
from scheduler_worker.bus.quorum import declare_subscriber_queue
from scheduler_worker.contract.fields import Json
from scheduler_worker.runtime.settings import Settings

_PREFETCH = 128
_LONGEST_WAIT_S = 0.5
"""Well within the socket's timeout and the heartbeat's."""


class Subscription(Link):
    def __init__(self, settings: Settings, queue: str, types: Sequence[str]) -> None:
        super().__init__(settings)
        self._queue = Queue(
            queue, bindings=[binding(self._exchange, routing_key=key) for key in types]
        )

    def next(self, timeout: float) -> Json | None:
        """The next event, if there is one in time. Call `done` before asking for another."""
        with self._talking():
            for message in self._source.take(1, min(timeout, _LONGEST_WAIT_S)):
                decode = from_json if message.content_type == JSON else msgpack.unpackb
                return dict(decode(message.body))
            if not self._on_amqp:
                # A flush takes the bindings with it, and breaks no connection to tell of that.
                self._channel.state.clear()  # or kombu would take them for granted
                self._declare()
        return None

    def done(self) -> None:
        with suppress(BusUnavailableError), self._talking():  # or the broker delivers it again
            self._source.ack()

    def declare(self) -> None:
        """From now on the queue collects events."""
        with self._talking():
            pass

    def close(self) -> None:
        if self._connections and isinstance(self._source, LeasedQueue):
            with suppress(BusUnavailableError), self._talking():
                self._source.give_back()
        super().close()

    def _open(self) -> None:
        connection = self._connect()
        self._channel = connection.default_channel
        self._declare()
        self._source: _Consumed | LeasedQueue = (
            _Consumed(connection, self._queue)
            if self._on_amqp
            else LeasedQueue(self._channel, self._queue.name, self._settings.resend_after_s)
        )

    def _declare(self) -> None:
        channel, name = self._channel, self._queue.name
        if self._on_amqp:
            declare_subscriber_queue(channel, name)
        try:
            self._exchange.declare(channel=channel)
            for each in self._queue.bindings:
                each.bind(self._queue, channel=channel)
        except OutOfMemoryError:
            # This very queue may be what fills Redis, so a reader must still get at it.
            if not channel.client.exists(name, f"{name}.leases"):
                raise


class _Consumed:
    """A RabbitMQ queue, read as a LeasedQueue is."""

    def __init__(self, connection: Any, queue: Queue) -> None:
        self._connection = connection
        self._inbox: deque[Any] = deque()
        self._held: list[Any] = []
        Consumer(
            connection.default_channel,
            [queue],
            auto_declare=False,
            on_message=self._inbox.append,
            prefetch_count=_PREFETCH,
        ).consume()

    def take(self, limit: int, timeout: float) -> list[Delivery]:
        if not self._inbox:
            with suppress(TimeoutError):
                self._connection.drain_events(timeout=timeout)
        self._connection.heartbeat_check()
        taken = [self._inbox.popleft() for _ in range(min(limit, len(self._inbox)))]
        self._held += taken
        bodies = (m.body.encode() if isinstance(m.body, str) else m.body for m in taken)
        return [Delivery(body, m.content_type) for body, m in zip(bodies, taken, strict=True)]

    def ack(self) -> None:
        while self._held:
            self._held.pop().ack()
