"""A conductor's parts, and the threads of its background tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event, Thread

from conductor.service.admission import Admission
from conductor.service.cell import Cell
from conductor.service.gauges import CellGauges
from conductor.service.operations.executor import Executor
from conductor.service.operations.gauges import OperationGauges
from conductor.service.sender import Sender
from conductor.service.subscribers import SubscriberGauges
from conductor.service.upkeep import Upkeep
from conductor.service.waiting import WaitingLine
from scheduler_worker.bus import BusUnavailableError
from scheduler_worker.ledger import LedgerUnavailableError
from scheduler_worker.ledger.server import UnfitServerError, check_ready, check_server
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.retry import UnavailableError, retry_until
from scheduler_worker.runtime.settings import Settings

_STOP_S = 2.0


class Conductor:
    def __init__(self, settings: Settings) -> None:
        self.cell = Cell(settings)
        self._sender = Sender(settings)
        self.admission = Admission(self.cell, self._sender)
        self._executor = Executor(self.cell.ledger, self._sender.send)
        self.cell.metrics.registry.register(OperationGauges(self.cell.ledger))
        self._upkeep = Upkeep(self.cell)
        self._waiting_line = WaitingLine(self.cell, self._sender)
        self.cell.metrics.registry.register(CellGauges(self.cell, self._sender))
        self._subscribers = SubscriberGauges(settings)
        self.cell.metrics.registry.register(self._subscribers)
        self._stopping = Event()
        self._server_checked = False

    def check_server(self) -> None:
        """Raise UnfitServerError. If Redis is away, `check_ready` asks when it is back."""
        with suppress(LedgerUnavailableError):
            for warning in check_server(self.cell.ledger):
                log.warning(warning)
            self._server_checked = True

    def check_ready(self) -> None:
        """Raise unless a request would now be recorded and sent."""
        check_ready(self.cell.ledger)
        if not self._server_checked:
            try:
                self.check_server()
            except UnfitServerError as error:
                raise LedgerUnavailableError(str(error)) from None
        if fault := self._sender.broker_fault:
            raise BusUnavailableError(fault)

    @contextmanager
    def running(self) -> Iterator[None]:
        upkeep, line, settings = self._upkeep, self._waiting_line, self.cell.settings
        sending = self._start(self._sender.turn, 0)
        self._start(partial(self.admission.listen, self._stopping), 0)
        self._start(line.wake_overdue, 0.1)
        self._start(line.try_heads, 0.02)
        self._start(line.try_whole, 0.1)
        self._start(self._executor.turn, 0.1)
        self._start(upkeep.expire_holds, 0.1)
        self._start(upkeep.watch_hosts, 0.25)
        self._start(upkeep.publish_events, 0.2)
        self._start(upkeep.resend_requests, min(1, settings.resend_after_s))
        self._start(upkeep.trim_history, 1)
        self._start(self._subscribers.refresh, 1)
        if every := settings.audit_every_s:
            self._start(upkeep.audit, every, delay=min(every, 60))
        try:
            yield
        finally:
            # The other tasks are safe to stop at any point, and end with the process.
            self._stopping.set()
            sending.join(_STOP_S)
            if not sending.is_alive():
                with suppress(BusUnavailableError):
                    self._sender.close()

    def _start(self, task: Callable[[], None], every_s: float, delay: float = 0) -> Thread:
        def repeat() -> None:
            retrying, pause = retry_until(self._stopping), delay
            while not self._stopping.wait(pause):
                pause = every_s
                try:
                    retrying(task)
                except UnavailableError:
                    return  # only when stopping
                except Exception:
                    log.exception("a chore failed")
                    pause = max(every_s, 5)

        thread = Thread(target=repeat, daemon=True)
        thread.start()
        return thread
