"""The queues that we declare on RabbitMQ."""

from typing import Any

from amqp.exceptions import PreconditionFailed

from scheduler_worker.bus.base import DELIVERY_LIMIT

_QUORUM = {"x-queue-type": "quorum"}
_PATIENT = _QUORUM | {"x-delivery-limit": 2**31 - 1}
"""Without a limit of our own, RabbitMQ 4 drops a message after 20 deliveries."""
MOST_UNREAD = 1_000_000
"""Past this many events, a subscriber's queue drops its oldest."""


def dead_queue(request_queue: str) -> str:
    return f"{request_queue}.dead"


def declare_request_queues(channel: Any, name: str) -> None:
    _declare(channel, dead_queue(name), _PATIENT, earlier=_QUORUM)
    arguments = {
        "x-delivery-limit": DELIVERY_LIMIT,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": dead_queue(name),
        "x-dead-letter-strategy": "at-least-once",
        "x-overflow": "reject-publish",
    }
    _declare(channel, name, _QUORUM | arguments)


def declare_subscriber_queue(channel: Any, name: str) -> None:
    _declare(channel, name, _PATIENT | {"x-max-length": MOST_UNREAD}, earlier=_PATIENT)


def _declare(
    channel: Any, name: str, arguments: dict[str, Any], earlier: dict[str, Any] | None = None
) -> None:
    """A queue's arguments never change, so one that version 0.1 made keeps its `earlier` ones."""
    try:
        channel.queue_declare(name, durable=True, auto_delete=False, arguments=arguments)
    except PreconditionFailed:
        if earlier is None:
            raise
        _declare(channel, name, earlier)
