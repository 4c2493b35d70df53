"""The worker's loop: take, decide, publish, acknowledge."""

import gc
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any, TypeVar

from scheduler_worker.bus.errors import BusBlockedError, BusMismatchError
from scheduler_worker.ledger import Ledger, LedgerUnavailableError, presence
from scheduler_worker.ledger.server import check_ready, check_server
from scheduler_worker.runtime.ids import new_id
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.retry import UnavailableError, retry_until
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.courier import Courier
from scheduler_worker.worker.cycle import Chores, Cycle, Progress
from scheduler_worker.worker.decoding import WorkItem, unpack, validated
from scheduler_worker.worker.fairness import Allowance, Backlogs

T = TypeVar("T")

_IDLE_S, _GLANCE_S = 0.5, 0.01
_BACKLOG_BATCHES = 8
"""Between two looks at the queue, if none is costly: so a backlog of ordinary requests ends."""
_ROLL_CALL_S = 1.0
_READY_S = 3.0


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.metrics = WorkerMetrics()
        self.stopping = Event()
        """Set it to have the worker finish what it has taken, and return."""
        self._settings = settings
        self._name = new_id()
        self._ledger = Ledger(settings)
        self._courier = Courier(self._ledger, self.metrics, self.stopping)
        self._cycle = Cycle(self._ledger, self.metrics)
        self._backlogs = Backlogs(self._ledger)
        self._debts: dict[str | None, float] = {}
        self._wait_out = retry_until(self.stopping)
        self._next_roll_call = 0.0
        self._worked_at = -_READY_S

    def is_ready(self) -> bool:
        """Whether the loop has lately got through to the broker, and written to the ledger."""
        return time.monotonic() - self._worked_at < _READY_S

    def run(self) -> None:
        try:
            self._start()
            while self._courier.is_ahead or not self.stopping.is_set():
                self._turn()
        except BusMismatchError:
            raise
        except UnavailableError as error:
            log.warning("stopping early; the broker keeps what was taken", cause=str(error))
        finally:
            self._courier.close()
            with suppress(LedgerUnavailableError):
                presence.roll_call(self._ledger, self._name, leaving=True)
        log.info("worker stopped")

    def _start(self) -> None:
        gc.set_threshold(50_000)
        for warning in self._retry(check_server, self._ledger):
            log.warning(warning)
        fleet = self._retry(self._cycle.mirror.look).fleet
        self._courier.connect()
        # The collector would otherwise walk the whole fleet again and again.
        gc.freeze()
        log.info("worker ready", cell=self._settings.cell, hosts=len(fleet.hosts))

    def _turn(self) -> None:
        if time.monotonic() >= self._next_roll_call:
            self._retry(self._answer_roll_call)
        backlogs, courier = self._backlogs, self._courier
        if items := courier.take(_GLANCE_S if backlogs.projects else _IDLE_S):
            is_busy = len(items) > self._settings.batch_size // 4
            if is_busy and not (backlogs.projects or self.stopping.is_set()):
                courier.take_ahead()
            self._serve(items, backlogs.projects)
            courier.served()
            # Otherwise that is done during the next commit.
            if backlogs.are_due or not courier.is_ahead:
                courier.settle()
        elif not backlogs.projects:
            self._cycle.contention.went_idle()
            self._retry(self._cycle.mirror.look)
            self._retry(check_ready, self._ledger)
        if backlogs.are_due or not items:
            self._serve_backlogs()
        self._worked_at = time.monotonic()

    def _serve_backlogs(self) -> None:
        for _ in range(_BACKLOG_BATCHES):
            if self.stopping.is_set():
                return
            deliveries = self._retry(self._backlogs.take, self._settings.batch_size)
            self._serve([item for delivery in deliveries for item in unpack(delivery)])
            self._courier.settle()
            if not self._backlogs.are_due:
                return

    def _serve(self, items: list[WorkItem], behind: Collection[str | None] = ()) -> None:
        """Decide what there is time for, and defer the rest and all of the projects `behind`."""
        now = [item for item in items if item.project not in behind]
        later = [item for item in items if item.project in behind]
        size, first_overdraft = self._settings.batch_size, True
        while now or later:
            allowance, started = Allowance(self._debts), time.monotonic()
            batch = [validated(item) for item in allowance.within(now[:size])]
            rest = now[len(batch) :]
            now = self._batch(batch, allowance, rest) + rest
            if costly := allowance.overdrawn_by:
                self._backlogs.note_costly(costly.project, time.monotonic() - started)
                self._courier.settle()  # the next request may be as slow
                # Other projects' requests that merely came with it get a second chance.
                others = {item.project for item in now if first_overdraft} - {costly.project}
                later[:0] = [item for item in now if item.project not in others]
                now, first_overdraft = [item for item in now if item.project in others], False
            if later and not now:
                now = self._retry(self._backlogs.defer, later)
                self.metrics.deferred.inc(len(later) - len(now))
                later = []

    def _batch(
        self, items: list[WorkItem], allowance: Allowance, following: list[WorkItem]
    ) -> list[WorkItem]:
        """Returns those for which the allowance was not enough."""
        if not items:
            return []
        chores = Chores(self._courier.settle, partial(self._read_ahead, following))
        taken, progress = time.time(), Progress(items, allowance=allowance, chores=chores)
        self._retry(self._cycle.run, progress)
        self._courier.post(progress.events, progress.receipts)
        postponed = progress.postponed
        self.metrics.batch_size.observe(len(items) - len(postponed))
        for item in items[: len(items) - len(postponed)]:
            if item.sent:
                self.metrics.queue_wait.observe(max(0, taken - item.sent / 1000))
        try:
            self._courier.requeue(progress.items)
        except BusBlockedError:
            return progress.items + postponed  # this worker tries them again itself
        return postponed

    def _read_ahead(self, following: list[WorkItem]) -> None:
        """Validate the next batch, but for what could be costly: that waits for its allowance."""
        items, size = following or self._courier.upcoming(), self._settings.batch_size
        if not items:
            self._courier.expect_events()
        items[:size] = [
            item if item.may_have_patterns else validated(item) for item in items[:size]
        ]

    def _answer_roll_call(self) -> None:
        self._cycle.contention.set_workers(self._name, presence.roll_call(self._ledger, self._name))
        self._next_roll_call = time.monotonic() + _ROLL_CALL_S

    def _retry(self, call: Callable[..., T], *args: Any) -> T:
        """Waits out an outage of the ledger, for which no event that is committed need wait."""
        try:
            return call(*args)
        except LedgerUnavailableError:
            self._courier.settle()
            return self._wait_out(call, *args)
