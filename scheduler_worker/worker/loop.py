"""The worker's loop: take, decide, publish, acknowledge."""

import gc
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from threading import Event

from scheduler_worker.bus import BusUnavailableError, Delivery, open_bus
from scheduler_worker.bus.errors import BusBlockedError, BusMismatchError, is_outage
from scheduler_worker.ledger import Ledger, LedgerUnavailableError, history, presence
from scheduler_worker.ledger.server import check_ready, check_server
from scheduler_worker.runtime.ids import new_id
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.retry import UnavailableError, retry_until
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import WorkItem, unpack, validated
from scheduler_worker.worker.fairness import Allowance, Backlogs

_IDLE_S, _GLANCE_S = 0.5, 0.01
_BACKLOG_BATCHES = 8
"""Between two looks at the queue, if none is costly: so a backlog of ordinary requests ends."""
_ROLL_CALL_S = 1.0
_READY_S = 3.0
_PUBLISH_ATTEMPTS = 3


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.metrics = WorkerMetrics()
        self.stopping = Event()
        """Set it to have the worker finish its batch and return."""
        self._settings = settings
        self._name = new_id()
        self._ledger, self._bus = Ledger(settings), open_bus(settings)
        self._cycle = Cycle(self._ledger, self.metrics)
        self._backlogs = Backlogs(self._ledger)
        self._retry = retry_until(self.stopping)
        self._retry_bus = retry_until(self.stopping, may_pass=is_outage)
        self._retry_briefly = retry_until(self.stopping, _PUBLISH_ATTEMPTS, is_outage)
        self._next_roll_call = 0.0
        self._worked_at = -_READY_S

    def is_ready(self) -> bool:
        """Whether the loop has lately got through to the broker, and written to the ledger."""
        return time.monotonic() - self._worked_at < _READY_S

    def run(self) -> None:
        try:
            self._start()
            while not self.stopping.is_set():
                self._turn()
        except BusMismatchError:
            raise
        except UnavailableError as error:
            log.warning("stopping early; the broker keeps what was taken", cause=str(error))
        finally:
            self._bus.close()
            with suppress(LedgerUnavailableError):
                presence.roll_call(self._ledger, self._name, leaving=True)
        log.info("worker stopped")

    def _start(self) -> None:
        for warning in self._retry(check_server, self._ledger):
            log.warning(warning)
        fleet = self._retry(self._cycle.mirror.look).fleet
        self._retry_bus(self._bus.backlog)
        # The collector would otherwise walk the whole fleet again and again.
        gc.freeze()
        gc.set_threshold(50_000)
        log.info("worker ready", cell=self._settings.cell, hosts=len(fleet.hosts))

    def _turn(self) -> None:
        if time.monotonic() >= self._next_roll_call:
            self._retry(self._answer_roll_call)
        backlogs = self._backlogs
        wait_s = _GLANCE_S if backlogs.projects else _IDLE_S
        if deliveries := self._retry_bus(self._bus.take, self._settings.batch_size, wait_s):
            self._serve(deliveries, backlogs.projects)
            # Unacknowledged messages come again, and find their outcomes already made.
            with suppress(BusUnavailableError):
                self._bus.ack()
        elif not backlogs.projects:
            self._cycle.contention.went_idle()
            self._retry(self._cycle.mirror.look)
            self._retry(check_ready, self._ledger)
        if backlogs.are_due or not deliveries:
            self._serve_backlogs()
        self._worked_at = time.monotonic()

    def _serve_backlogs(self) -> None:
        for _ in range(_BACKLOG_BATCHES):
            if self.stopping.is_set():
                return
            self._serve(self._retry(self._backlogs.take, self._settings.batch_size))
            if not self._backlogs.are_due:
                return

    def _serve(self, deliveries: list[Delivery], behind: Collection[str | None] = ()) -> None:
        """Decide what there is time for, and defer the rest and all of the projects `behind`."""
        now: list[WorkItem] = []
        later: list[WorkItem] = []
        for delivery in deliveries:
            for item in unpack(delivery):
                (later if item.project in behind else now).append(item)
        size, first_overdraft = self._settings.batch_size, True
        while now or later:
            allowance, started = Allowance(), time.monotonic()
            batch = [validated(item) for item in allowance.within(now[:size])]
            now = self._batch(batch, allowance) + now[len(batch) :]
            if costly := allowance.overdrawn_by:
                self._backlogs.note_costly(costly.project, time.monotonic() - started)
                # Other projects' requests that merely came with it get a second chance.
                others = {item.project for item in now if first_overdraft} - {costly.project}
                later[:0] = [item for item in now if item.project not in others]
                now, first_overdraft = [item for item in now if item.project in others], False
            if later and not now:
                now = self._retry(self._backlogs.defer, later)
                self.metrics.deferred.inc(len(later) - len(now))
                later = []

    def _answer_roll_call(self) -> None:
        self._cycle.contention.set_workers(self._name, presence.roll_call(self._ledger, self._name))
        self._next_roll_call = time.monotonic() + _ROLL_CALL_S

    def _batch(self, items: list[WorkItem], allowance: Allowance) -> list[WorkItem]:
        """Returns those for which the allowance was not enough."""
        if not items:
            return []
        taken, progress = time.time(), Progress(items, allowance=allowance)
        self._decide(progress)
        postponed = progress.postponed
        self.metrics.batch_size.observe(len(items) - len(postponed))
        for item in items[: len(items) - len(postponed)]:
            if item.sent:
                self.metrics.queue_wait.observe(max(0, taken - item.sent / 1000))
        try:
            self._requeue(progress.items)
        except BusBlockedError:
            return progress.items + postponed  # this worker tries them again itself
        return postponed

    def _decide(self, progress: Progress) -> None:
        self._retry(self._cycle.run, progress)
        try:
            dropped = self._retry_briefly(self._bus.publish_events, progress.events)
            self.metrics.count_dropped_events(dropped)
            history.mark_published(self._ledger, progress.receipts)
        except UnavailableError as error:
            log.warning("events stay in the outbox for a conductor to publish", cause=str(error))

    def _requeue(self, items: list[WorkItem]) -> None:
        by_time: defaultdict[int | None, list[str]] = defaultdict(list)
        for item in items:
            by_time[item.sent].append(item.body)
        for sent, bodies in by_time.items():
            self._retry_bus(self._bus.publish_requests, bodies, sent)
            self.metrics.requeued.inc(len(bodies))
