"""The only code that knows kombu."""

from scheduler_worker.bus.amqp_bus import AmqpBus
from scheduler_worker.bus.base import Bus, Delivery
from scheduler_worker.bus.errors import BusUnavailableError
from scheduler_worker.bus.redis_bus import RedisBus
from scheduler_worker.runtime.addresses import parse_address
from scheduler_worker.runtime.settings import Settings

__all__ = ["Bus", "BusUnavailableError", "Delivery", "open_bus"]


def open_bus(settings: Settings) -> Bus:
    """The bus for the broker's URL. It connects when first used, and again after a failure."""
    return (AmqpBus if parse_address(settings.broker).kind == "amqp" else RedisBus)(settings)
