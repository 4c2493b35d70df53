"""The only code that knows Redis keys. Every change is one script in `lua/`."""

from scheduler_worker.ledger.connection import (
    ConflictError,
    Ledger,
    LedgerUnavailableError,
    NotFoundError,
)

__all__ = ["ConflictError", "Ledger", "LedgerUnavailableError", "NotFoundError"]
