"""Redis as the broker, in kombu's own lists and message format, a batch at a time.

Any kombu producer or consumer works with it.
"""

import time
from base64 import b64encode
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json
from redis import ResponseError

from scheduler_worker.bus.base import Bus, Delivery, Outgoing
from scheduler_worker.bus.errors import is_mismatch
from scheduler_worker.bus.leases import LeasedQueue
from scheduler_worker.bus.topics import Binding, bindings
from scheduler_worker.runtime.ids import new_id

_SHORT_QUEUE = 32
"""A queue with no more unread events than this is keeping up, and is not measured."""
_SHARE_OF_MAXMEMORY = 0.1
_MAXMEMORY_FRESH_S, _BINDINGS_FRESH_S = 1.0, 0.005


class RedisBus(Bus):
    def _open(self) -> None:
        self._bound: list[Binding] = []
        self._bound_until = 0.0
        """Until when the next publishing may go by `_bound`."""
        self._most = self._most_until = 0.0
        self._channel = channel = self._connect().default_channel
        self._exchange.declare(channel=channel)
        self._requests = LeasedQueue(channel, self._queue, self._settings.resend_after_s)
        self._redis = self._requests.redis
        # An event that the ledger marks as published must outlive a failover as that mark does.
        is_ledger = self._settings.broker == self._settings.redis_url.get_secret_value()
        self._replicas = self._settings.wait_replicas if is_ledger else 0

    def expect_events(self) -> None:
        if self._connections:
            with self._talking():
                self._bound = bindings(self._channel, self._redis, self._exchange.name)
                self._bound_until = time.monotonic() + _BINDINGS_FRESH_S

    def _take(self, limit: int, timeout: float) -> list[Delivery]:
        self._bound_until = 0  # whoever subscribes and then sends a request must get its event
        return self._requests.take(limit, timeout)

    def _ack(self, but_last: int) -> None:
        self._requests.ack(but_last)

    def _send_requests(self, messages: Sequence[Outgoing]) -> None:
        [length] = self._push({self._queue: [_wrap("", each) for each in messages]})
        if isinstance(length, ResponseError):
            raise length

    def _send_events(
        self, messages: Sequence[Outgoing], meanwhile: Callable[[], object]
    ) -> Counter[str]:
        exchange, keys = self._exchange.name, {each.routing_key for each in messages}
        # First all that needs no answer, since this Redis may be the ledger, and busy committing.
        wrapped = [_wrap(exchange, each) for each in messages]
        meanwhile()
        is_fresh, self._bound_until = time.monotonic() < self._bound_until, 0
        bound = self._bound if is_fresh else bindings(self._channel, self._redis, exchange)
        routes = {key: {each.queue for each in bound if each.matches(key)} for key in keys}
        by_queue: dict[str, list[bytes]] = {}
        for each, envelope in zip(messages, wrapped, strict=True):
            for queue in routes[each.routing_key]:
                by_queue.setdefault(queue, []).append(envelope)
        dropped: Counter[str] = Counter()
        for (queue, envelopes), length in zip(by_queue.items(), self._push(by_queue), strict=True):
            if isinstance(length, ResponseError):
                dropped[queue] = len(envelopes)
            elif length - len(envelopes) > _SHORT_QUEUE:
                dropped[queue] = self._drop_oldest(queue, length)
        return +dropped

    def _backlog(self) -> int:
        return self._requests.backlog()

    def _push(self, by_queue: dict[str, list[bytes]]) -> list[int | ResponseError]:
        """Each queue's new length or, if its name is that of some other key, the error."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for queue, envelopes in by_queue.items():
                pipeline.lpush(queue, *envelopes)
            if self._replicas:
                pipeline.wait(self._replicas, round(self._settings.timeout_s * 500))
            replies: list[Any] = pipeline.execute(raise_on_error=False)
        for reply in replies:
            if isinstance(reply, ResponseError) and not is_mismatch(reply):
                raise reply
        if self._replicas and (confirmed := replies.pop()) < self._replicas:
            raise ConnectionError(f"only {confirmed} of {self._replicas} replicas confirmed")
        return replies

    def _drop_oldest(self, queue: str, length: int) -> int:
        """Cut a subscriber's queue down to its share of memory. Returns how many events went."""
        if (now := time.monotonic()) > self._most_until:
            self._most, self._most_until = self._most_queue_bytes(), now + _MAXMEMORY_FRESH_S
        size, most = self._redis.memory_usage(queue, samples=0) or 0, self._most
        if size <= most:
            return 0
        kept = max(1, int(length * most / size))
        with self._redis.pipeline() as transaction:
            before, _ = transaction.llen(queue).ltrim(queue, 0, kept - 1).execute()
        return max(0, int(before) - kept)

    def _most_queue_bytes(self) -> float:
        most = self._settings.max_subscriber_mb * 2**20
        with suppress(ResponseError):  # INFO may be forbidden
            if maxmemory := self._redis.info("memory").get("maxmemory"):
                return min(most, _SHARE_OF_MAXMEMORY * int(maxmemory))
        return most


def _wrap(exchange: str, message: Outgoing) -> bytes:
    return to_json(
        {
            "body": b64encode(message.body),
            "content-encoding": message.content_encoding,
            "content-type": message.content_type,
            "headers": message.headers or {},
            "properties": {
                "correlation_id": message.correlation_id,
                "delivery_mode": 2,
                "delivery_info": {"exchange": exchange, "routing_key": message.routing_key},
                "priority": 0,
                "body_encoding": "base64",
                "delivery_tag": new_id(),
            },
        }
    )
