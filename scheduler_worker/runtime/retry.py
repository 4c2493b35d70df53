"""The one retry policy, for waiting out a server that is away."""

from collections.abc import Callable
from threading import Event

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    stop_after_delay,
    stop_when_event_set,
    wait_random_exponential,
)

_BACKOFF = Retrying(wait=wait_random_exponential(multiplier=0.1, max=2), reraise=True)
"""Exponential, with jitter. When it gives up, it raises the last error."""


class UnavailableError(Exception):
    """The ledger or the broker cannot serve now."""


def _is_outage(error: BaseException) -> bool:
    return isinstance(error, UnavailableError)


def retry_for(seconds: float, may_pass: Callable[[BaseException], bool] = _is_outage) -> Retrying:
    return _BACKOFF.copy(retry=retry_if_exception(may_pass), stop=stop_after_delay(seconds))


def retry_until(
    stopping: Event,
    attempts: int | None = None,
    may_pass: Callable[[BaseException], bool] = _is_outage,
) -> Retrying:
    """For a server process: it retries until it stops or runs out of attempts, and logs why."""
    # Imported here because the client shares this module, and keeps no log.
    from scheduler_worker.runtime.logs import log

    def note(state: RetryCallState) -> None:
        attempt = state.attempt_number
        # The first few, then ever fewer: an outage must not flood the log.
        if state.outcome and (attempt.bit_count() == 1 or attempt % 64 == 0):
            log.warning("retrying", attempt=attempt, cause=str(state.outcome.exception()))

    stop = stop_when_event_set(stopping)
    return _BACKOFF.copy(
        retry=retry_if_exception(may_pass),
        stop=stop | stop_after_attempt(attempts) if attempts else stop,
        sleep=lambda seconds: stopping.wait(seconds),
        before_sleep=note,
    )
