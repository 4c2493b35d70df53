"""Redis as the broker, in kombu's own lists and message format, a batch at a time.

Any kombu producer or consumer works with it. kombu's own consumer is not used here because it
spends three round trips on a message, and loses the one in hand when it is killed.
"""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from pydantic_core import from_json, to_json

from scheduler_worker.bus.base import DELIVERY_LIMIT, TAKE_BYTES, Bus, Delivery, Outgoing, sent_time
from scheduler_worker.stamps import new_id


class RedisBus(Bus):
    def _open(self) -> None:
        self._channel = channel = self._connect().default_channel
        self._exchange.declare(channel=channel)
        self._redis = channel.Client(connection_pool=channel.pool)
        self._take_script = self._redis.script_load((files(__package__) / "take.lua").read_text())
        self._lists = [channel._q_for_pri(self._queue, step) for step in channel.priority_steps]
        self._leases = f"{self._queue}.leases"
        self._held: list[bytes] = []

    def _take(self, limit: int, timeout: float) -> list[Delivery]:
        keys = [self._leases, f"{self._queue}.lease.{new_id()}", *self._lists]
        life = round(self._settings.resend_after_s * 1000)
        with self._redis.pipeline(transaction=False) as pipeline:
            # Moving the last message onto its own end waits for one, and takes nothing.
            pipeline.blmove(self._queue, self._queue, timeout, "RIGHT", "RIGHT")
            # The envelope makes a message about twice as long.
            pipeline.evalsha(self._take_script, len(keys), *keys, limit, 2 * TAKE_BYTES, life)
            taken = pipeline.execute()[1]
        if not taken:
            return []
        lease, deliveries, *messages = taken
        self._held.append(lease)
        return [_unwrap(message, deliveries > DELIVERY_LIMIT) for message in messages]

    def _ack(self) -> None:
        if self._held:
            with self._redis.pipeline(transaction=False) as pipeline:
                pipeline.delete(*self._held).zrem(self._leases, *self._held).execute()
            self._held.clear()

    def _publish(self, exchange: str, messages: Sequence[Outgoing]) -> None:
        routes = self._routes(exchange, {each.routing_key for each in messages})
        by_queue: defaultdict[str, list[bytes]] = defaultdict(list)
        for each in messages:
            for queue in routes[each.routing_key]:
                by_queue[queue].append(_wrap(exchange, each))
        for queue, envelopes in by_queue.items():
            self._redis.lpush(queue, *envelopes)

    def _backlog(self) -> int:
        with self._redis.pipeline(transaction=False) as pipeline:
            for name in self._lists:
                pipeline.llen(name)
            return int(sum(pipeline.execute()))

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


def _unwrap(raw: bytes, dead: bool) -> Delivery:
    try:
        envelope = from_json(raw)
        encoded = envelope["properties"].get("body_encoding") == "base64"
        body = b64decode(envelope["body"]) if encoded else envelope["body"].encode()
        return Delivery(body, envelope["content-type"], sent_time(envelope.get("headers")), dead)
    except (ValueError, KeyError, TypeError, AttributeError):
        return Delivery(raw, "no kombu envelope")
