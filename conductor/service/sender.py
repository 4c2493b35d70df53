"""Publishes recorded requests in the background, so that a slow broker holds up no caller."""

from collections import deque
from threading import Event

from scheduler_worker.bus import BusUnavailableError, open_bus
from scheduler_worker.bus.errors import is_outage
from scheduler_worker.ledger.requests import Dispatch
from scheduler_worker.runtime.settings import Settings

_OUTAGE = "The broker is unavailable"
_KEEP_ALIVE_S = 0.5
_MOST_QUEUED = 10_000


class Sender:
    """Whatever it drops, or takes to its grave, is in the ledger, and upkeep sends it again."""

    def __init__(self, settings: Settings) -> None:
        self.broker_fault: str | None = _OUTAGE
        """Why requests cannot be sent now."""
        self._bus = open_bus(settings)
        self._queue: deque[Dispatch] = deque()
        self._has_work = Event()

    @property
    def broker_is_up(self) -> bool:
        return self.broker_fault is None

    def send(self, dispatch: Dispatch) -> None:
        if dispatch.bodies and len(self._queue) < _MOST_QUEUED:
            self._queue.append(dispatch)
            self._has_work.set()

    def turn(self) -> None:
        """Wait briefly for work, and do it. For one thread only."""
        if self.broker_is_up and not self._queue:
            self._has_work.wait(_KEEP_ALIVE_S)
        self._has_work.clear()
        try:
            if not self._queue:
                self._bus.backlog()
            for _ in range(len(self._queue)):
                self._bus.publish_requests(*self._queue[0])
                self._queue.popleft()
        except BusUnavailableError as error:
            self.broker_fault = _OUTAGE if is_outage(error) else str(error)
            raise
        self.broker_fault = None

    def close(self) -> None:
        if self.broker_is_up and self._queue:
            self.turn()
        self._bus.close()
