"""A durable queue of a cell's events, read with a plain kombu consumer."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kombu import Consumer, Queue, binding

from scheduler_worker.addresses import parse_address
from scheduler_worker.bus.base import BROKER_ERRORS, BusUnavailableError
from scheduler_worker.bus.connect import JSON, MSGPACK, connect, event_exchange
from scheduler_worker.contract.fields import Json
from scheduler_worker.settings import Settings

_PREFETCH = 128


class Subscription:
    def __init__(self, settings: Settings, queue: str, types: Sequence[str]) -> None:
        self._settings = settings
        on_amqp = parse_address(settings.broker).kind == "amqp"
        self._queue = Queue(
            queue,
            bindings=[binding(event_exchange(settings.cell), routing_key=key) for key in types],
            queue_arguments={"x-queue-type": "quorum"} if on_amqp else None,
        )
        self._connection: Any = None
        self._inbox: deque[Any] = deque()
        self._attempt = 0

    def next(self, timeout: float) -> Json | None:
        """The oldest event that is not yet `done`, if there is one in time."""
        try:
            if self._connection is None:
                self._open()
            self._connection.heartbeat_check()
            if not self._inbox and timeout:
                with suppress(TimeoutError):
                    self._connection.drain_events(timeout=min(timeout, 1))
        except BROKER_ERRORS as error:
            self._drop()
            raise BusUnavailableError(f"The broker is unavailable: {error}") from None
        return self._inbox[0].decode() if self._inbox else None

    def done(self) -> None:
        try:
            self._inbox.popleft().ack()
        except BROKER_ERRORS:
            self._drop()  # the broker will deliver it again

    def close(self) -> None:
        if self._connection is not None:
            with suppress(*BROKER_ERRORS):
                self._connection.release()
        self._drop()

    def _open(self) -> None:
        self._attempt += 1
        self._connection = connect(self._settings, self._attempt - 1)
        Consumer(
            self._connection.default_channel,
            [self._queue],
            accept=[MSGPACK, JSON],
            on_message=self._inbox.append,
            prefetch_count=_PREFETCH,
        ).consume()

    def _drop(self) -> None:
        connection, self._connection = self._connection, None
        self._inbox.clear()
        if connection is not None:
            with suppress(*BROKER_ERRORS):
                connection.collect(socket_timeout=0.1)
