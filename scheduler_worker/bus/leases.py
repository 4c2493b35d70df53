"""Reading one of kombu's Redis queues without losing what is in hand.

kombu's own consumer spends three round trips on a message, and loses it if killed between them.
"""

from base64 import b64decode
from contextlib import suppress
from importlib.resources import files
from typing import Any

from pydantic_core import from_json
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

from scheduler_worker.bus.base import DELIVERY_LIMIT, TAKE_BYTES, Delivery, sent_time
from scheduler_worker.runtime.ids import new_id


class LeasedQueue:
    """What is taken, and not acknowledged within `lease_s`, is handed out again."""

    def __init__(self, channel: Any, name: str, lease_s: float) -> None:
        self.redis = channel.Client(connection_pool=channel.pool)
        self._name, self._lease_ms = name, round(lease_s * 1000)
        self._take_script = self.redis.script_load((files(__package__) / "take.lua").read_text())
        self._lists = [channel._q_for_pri(name, step) for step in channel.priority_steps]
        self._leases = f"{name}.leases"
        self._held: list[bytes] = []

    def take(self, limit: int, timeout: float) -> list[Delivery]:
        keys = [self._leases, f"{self._name}.lease.{new_id()}", *self._lists]
        # The envelope makes a message about twice as long.
        take = (self._take_script, len(keys), *keys, limit, 2 * TAKE_BYTES, self._lease_ms)
        taken = self.redis.evalsha(*take)
        if not taken and timeout:
            with self.redis.pipeline(transaction=False) as pipeline:
                # Moving the last message onto its own end waits for one, and takes nothing.
                # Redis would round a very short timeout down to 0, which means for ever.
                pipeline.blmove(self._name, self._name, max(timeout, 0.01), "RIGHT", "RIGHT")
                taken = pipeline.evalsha(*take).execute()[1]
        if not taken:
            self._follow_primary()
            return []
        lease, deliveries, *messages = taken
        self._held.append(lease)
        return [_unwrap(message, deliveries > DELIVERY_LIMIT) for message in messages]

    def ack(self, but_last: int = 0) -> None:
        if done := self._held[: -but_last or None]:
            with self.redis.pipeline(transaction=False) as pipeline:
                pipeline.delete(*done).zrem(self._leases, *done).execute()
            del self._held[: len(done)]

    def give_back(self) -> None:
        """End the leases now, rather than keep the next reader waiting."""
        if self._held:
            self.redis.zadd(self._leases, dict.fromkeys(self._held, 0), xx=True)
            self._held.clear()

    def backlog(self) -> int:
        with self.redis.pipeline(transaction=False) as pipeline:
            for name in self._lists:
                pipeline.llen(name)
            return int(sum(pipeline.execute()))

    def _follow_primary(self) -> None:
        """A primary that was replaced while cut off still answers, and its queues look empty."""
        if isinstance(pool := self.redis.connection_pool, SentinelConnectionPool):
            with suppress(MasterNotFoundError):
                pool.get_master_address()  # type: ignore[no-untyped-call]


def _unwrap(raw: bytes, dead: bool) -> Delivery:
    try:
        envelope = from_json(raw)
        encoded = envelope["properties"].get("body_encoding") == "base64"
        body = b64decode(envelope["body"]) if encoded else envelope["body"].encode()
        return Delivery(body, envelope["content-type"], sent_time(envelope.get("headers")), dead)
    except (ValueError, KeyError, TypeError, AttributeError):
        return Delivery(raw, "no kombu envelope")
