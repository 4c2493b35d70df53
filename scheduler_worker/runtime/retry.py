"""Waiting out a ledger or broker that is away."""

from threading import Event

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_when_event_set,
    wait_random_exponential,
)

from scheduler_worker.bus import BusUnavailableError
from scheduler_worker.ledger import LedgerUnavailableError
from scheduler_worker.runtime.logs import log

UNAVAILABLE = (LedgerUnavailableError, BusUnavailableError)


def patiently(stopping: Event, attempts: int | None = None) -> Retrying:
    """Retries with jitter, until it is told to stop or runs out of attempts; then it raises."""
    stop = stop_when_event_set(stopping)
    return Retrying(
        retry=retry_if_exception_type(UNAVAILABLE),
        wait=wait_random_exponential(multiplier=0.1, max=2),
        stop=stop | stop_after_attempt(attempts) if attempts else stop,
        sleep=lambda seconds: stopping.wait(seconds),  # type: ignore[arg-type]
        before_sleep=_note,
        reraise=True,
    )


def _note(state: RetryCallState) -> None:
    attempt = state.attempt_number
    # The first few, then ever fewer: an outage must not flood the log.
    if state.outcome and (attempt.bit_count() == 1 or attempt % 64 == 0):
        log.warning("retrying", attempt=attempt, cause=str(state.outcome.exception()))
