"""The conductor: admission, upkeep, the HTTP API and its clients.

These names and those in `scheduler_worker.contract` are the whole public Python surface.
"""

from conductor.client import ApiError, Client, StillPendingError
from conductor.client.subscriber import Subscriber

__all__ = ["ApiError", "Client", "StillPendingError", "Subscriber"]
