"""How a broker fails us."""

from amqp.exceptions import AMQPError, PreconditionFailed
from kombu.exceptions import KombuError
from redis import RedisError, ResponseError
from redis.exceptions import ClusterCrossSlotError, MovedError

from scheduler_worker.runtime.retry import UnavailableError

BROKER_ERRORS = (OSError, AMQPError, KombuError, RedisError)


class BusUnavailableError(UnavailableError, ConnectionError):
    """The broker cannot serve now. What was being published may or may not have arrived."""


class BusBlockedError(BusUnavailableError):
    """RabbitMQ takes no messages, though it still delivers those that it has."""

    def __init__(self) -> None:
        super().__init__("The broker blocks publishers: it has a memory or disk alarm")


class BusMismatchError(BusUnavailableError):
    """Something else has the name of a queue or exchange of ours. Someone must remove it."""


def is_mismatch(error: BaseException) -> bool:
    if isinstance(error, ResponseError):
        return "WRONGTYPE" in str(error)
    return isinstance(error, PreconditionFailed) and "inequivalent arg" in str(error)


def is_redirect(error: BaseException) -> bool:
    """Whether it is one that only Redis Cluster gives."""
    return isinstance(error, MovedError | ClusterCrossSlotError)


def is_outage(error: BaseException) -> bool:
    """Whether connecting again may soon mend it."""
    return type(error) is BusUnavailableError
