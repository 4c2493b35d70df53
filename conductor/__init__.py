"""The conductor: admission, upkeep, the HTTP API and its clients.

These names and those in `scheduler_worker.contract` are the whole public Python surface.
"""

from typing import TYPE_CHECKING

from conductor.client import ApiError, Client, StillPendingError

if TYPE_CHECKING:
    from conductor.client.subscriber import Subscriber
else:

    def __getattr__(name: str) -> type:
        """`Subscriber` brings in kombu and redis, so it is loaded on first use."""
        if name != "Subscriber":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from conductor.client.subscriber import Subscriber

        return Subscriber


__all__ = ["ApiError", "Client", "StillPendingError", "Subscriber"]
