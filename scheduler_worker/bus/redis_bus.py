"""Redis as the broker, in kombu's own lists and message format, a batch at a time.

Any kombu producer or consumer works with it.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_json

from scheduler_worker.bus.base import Bus, Delivery, Outgoing
from scheduler_worker.bus.leases import LeasedQueue
from scheduler_worker.runtime.ids import new_id


class RedisBus(Bus):
    def _open(self) -> None:
        self._channel = channel = self._connect().default_channel
        self._exchange.declare(channel=channel)
        self._requests = LeasedQueue(channel, self._queue, self._settings.resend_after_s)
        self._redis = self._requests.redis

    def _take(self, limit: int, timeout: float) -> list[Delivery]:
        return self._requests.take(limit, timeout)

    def _ack(self) -> None:
        self._requests.ack()

    def _publish(self, exchange: str, messages: Sequence[Outgoing]) -> None:
        routes = self._routes(exchange, {each.routing_key for each in messages})
        by_queue: defaultdict[str, list[bytes]] = defaultdict(list)
        for each in messages:
            for queue in routes[each.routing_key]:
                by_queue[queue].append(_wrap(exchange, each))
        for queue, envelopes in by_queue.items():
            self._redis.lpush(queue, *envelopes)

    def _backlog(self) -> int:
        return self._requests.backlog()

    def _routes(self, exchange: str, routing_keys: set[str]) -> dict[str, Any]:
        """The queues for each key, from one look at the bindings."""
        if not exchange:
            return {key: [key] for key in routing_keys}
        channel = self._channel
        bindings = self._redis.smembers(channel.keyprefix_queue % exchange)
        table = [tuple(binding.decode().split(channel.sep)) for binding in bindings]
        topic = channel.exchange_types["topic"]
        return {key: topic.lookup(table, exchange, key, None) for key in routing_keys}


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
