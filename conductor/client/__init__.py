"""The HTTP client and the subscriber, for upstream services."""

from conductor.client.routes import Client, StillPendingError, new_request_id
from conductor.client.transport import ApiError

__all__ = ["ApiError", "Client", "StillPendingError", "new_request_id"]
