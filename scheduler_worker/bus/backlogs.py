"""How many events wait in each subscriber's queue."""

from collections.abc import Iterator
from contextlib import suppress

from amqp.exceptions import ChannelError

from scheduler_worker.bus.base import Link
from scheduler_worker.bus.topics import bindings


class Backlogs(Link):
    """It never publishes, so a broker that blocks publishers still answers it."""

    def read(self) -> dict[str, int]:
        if self._on_amqp and not self._settings.subscriber_queues:
            return {}
        with self._talking():
            return dict(self._on_rabbitmq() if self._on_amqp else self._on_redis())

    def _open(self) -> None:
        self._channel = self._connect().default_channel

    def _on_rabbitmq(self) -> Iterator[tuple[str, int]]:
        """AMQP cannot list what is bound to an exchange, so the settings name the queues."""
        self._connections[0].heartbeat_check()
        for queue in self._settings.subscriber_queues:
            with suppress(ChannelError):  # it is gone, or is another connection's own
                yield queue, self._channel.queue_declare(queue, passive=True).message_count

    def _on_redis(self) -> Iterator[tuple[str, int]]:
        redis = self._channel.client
        queues = {each.queue for each in bindings(self._channel, redis, self._exchange.name)}
        with redis.pipeline(transaction=False) as pipeline:
            for queue in queues:
                pipeline.llen(queue)
            lengths = pipeline.execute(raise_on_error=False)
        return ((q, n) for q, n in zip(queues, lengths, strict=True) if isinstance(n, int))
