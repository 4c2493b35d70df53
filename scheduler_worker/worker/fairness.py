"""Keeps one project's costly requests from holding up the other projects'.

The queue is first in, first out, and what a request costs shows only when it is planned. So a
batch has an allowance of CPU time. What is left when that runs out goes to its project's backlog
in the ledger, and so does whatever else that project sends meanwhile, unread. That keeps the queue
short. The backlogs are served in turns, between looks at the queue.

Time decides only when a request is planned, never what its answer is.
"""

import time
from collections.abc import Iterator, Sequence
from itertools import compress

from scheduler_worker.bus import Delivery
from scheduler_worker.bus.base import TAKE_BYTES
from scheduler_worker.bus.connect import JSON
from scheduler_worker.ledger import Ledger, backlogs, requests
from scheduler_worker.worker.decoding import WorkItem, validated

_FOR_A_BATCH_S = 0.1
_FOR_A_REQUEST_S = 0.002
"""Several times what an ordinary request takes, so that no number of those uses it up."""
_COMMITTING_AN_INSTANCE_S = 0.00005
_MOST_DEBTORS = 1000
_LOOK_EVERY_S = 1.0
"""For backlogs that another worker made."""


class Allowance:
    """The CPU time that each step of a batch may take."""

    def __init__(self, debts: dict[str | None, float]) -> None:
        """`debts` outlive the batch: by project, what its requests have taken beyond their due.

        Large requests come a few to a batch, so a flood of them might never overdraw one.
        """
        self.overdrawn_by: WorkItem | None = None
        self._debts = debts
        if len(debts) > _MOST_DEBTORS:
            debts.clear()

    def within(self, items: Sequence[WorkItem]) -> Iterator[WorkItem]:
        """As many as there is time for, and at least one. It counts what the caller does."""
        last, in_all = time.thread_time(), 0.0
        for item in items:
            yield item
            due = _FOR_A_REQUEST_S - _COMMITTING_AN_INSTANCE_S * len(item.instance_ids)
            excess, last = (now := time.thread_time()) - last - due, now
            in_all, debt = in_all + excess, self._debts.pop(item.project, 0) + excess
            if in_all > _FOR_A_BATCH_S or debt > _FOR_A_BATCH_S:
                self.overdrawn_by = item
                return
            if debt > 0:
                self._debts[item.project] = debt


class Backlogs:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.projects: set[str | None] = set()
        """Those whose new requests must go behind their backlog, as far as this worker knows."""
        self._costly: str | None = None
        self._due_at = 0.0

    @property
    def are_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def take(self, limit: int) -> list[Delivery]:
        found, projects = backlogs.take(self._ledger, limit, TAKE_BYTES)
        self.projects, self._costly = set(projects), None
        self._due_at = 0 if projects else time.monotonic() + _LOOK_EVERY_S
        return [Delivery(body.encode(), JSON, accepted) for body, accepted in found]

    def note_costly(self, project: str | None, took_s: float) -> None:
        """The queue now gets as long as this project has had, unless it runs empty first."""
        self.projects.add(project)
        self._costly, self._due_at = project, time.monotonic() + took_s

    def defer(self, items: Sequence[WorkItem]) -> list[WorkItem]:
        """Returns those that cannot be set aside: the malformed, repeats, and any with no room."""
        items = [item if item.sent else validated(item) for item in items]
        able = [bool(item.request_id and not item.refusal) for item in items]
        self._record_new(items, able)
        ids = [str(item.request_id) for item in compress(items, able)]
        consumed = max(item.sent or 0 for item in items)
        results, projects = backlogs.defer(self._ledger, ids, consumed, self._costly)
        self.projects.update(projects)
        deferred = iter(results)
        return [item for item, can in zip(items, able, strict=True) if not (can and next(deferred))]

    def _record_new(self, items: Sequence[WorkItem], able: list[bool]) -> None:
        """Those that were sent straight to the queue are not in the ledger yet."""
        new = {n: i.request for n, i in enumerate(items) if able[n] and i.request and not i.sent}
        if new:
            statuses, _ = requests.accept(self._ledger, list(new.values()))
            for position, status in zip(new, statuses, strict=True):
                able[position] = status.is_open
