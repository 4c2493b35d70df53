"""Wakes waiting requests: at their deadline, and when there is room, or to renew a reservation.

The line is tried on the conductor's own mirrors, by priority and then age. So only requests that
would fit go back on the queue, and a long line costs the workers nothing.

Each public method has a thread. `try_heads` gives each project a short share of time, which is
enough for most lines. `try_whole` is for what that leaves out, so a long or costly line delays
only itself.
"""

import math
import time

from conductor.service.cell import Cell, View
from conductor.service.sender import Sender
from conductor.service.waiters import MOST_WOKEN, Waiter, try_line
from scheduler_worker.ledger import requests, waiting
from scheduler_worker.runtime.logs import log

_SHARE_S = 0.05
_REST = 9
"""After a look at the line, rest this many times as long as it worked."""
_LONGEST_REST_OF_HEADS_S = 0.25
_IDS_LOGGED = 10
_REVIEW_S = 1.0
"""How often reservations are checked: a cordon or another's claim spoils one, and makes no room."""


class WaitingLine:
    def __init__(self, cell: Cell, sender: Sender) -> None:
        self._ledger, self._sender = cell.ledger, sender
        self._heads_view, self._whole_view = View(cell.ledger), View(cell.ledger)
        self._waiters: dict[str, Waiter] = {}
        self._last_change: tuple[int, int] | None = None
        self._heads_tried_at: tuple[int, int] | None = None
        self._whole_is_due = False
        self._review_at = math.inf
        self._reported_at: int | None = None
        self._disputes = cell.metrics.counter(
            "waiting_disagreements", "Times that a worker refused waiting requests which fit here"
        )

    def wake_overdue(self) -> None:
        # A line that grows is looked at too, so that it has been read by the time room is made.
        self._last_change = self._wake([])[1], waiting.length(self._ledger)

    def try_heads(self) -> None:
        last_change = self._last_change
        if last_change == self._heads_tried_at and time.monotonic() < self._review_at:
            return
        self._review_at = math.inf
        started = time.thread_time()
        self._read_line()
        if self._try(self._heads_view, _SHARE_S):
            self._whole_is_due = True
        self._heads_tried_at = last_change
        time.sleep(min(_REST * (time.thread_time() - started), _LONGEST_REST_OF_HEADS_S))

    def try_whole(self) -> None:
        if not self._whole_is_due:
            return
        self._whole_is_due = False
        try:
            with self._whole_view.world():
                started = time.thread_time()  # loading the fleet earns no rest
            self._try(self._whole_view, math.inf)
        except Exception:
            self._whole_is_due = True
            raise
        time.sleep(_REST * (time.thread_time() - started))

    def _read_line(self) -> None:
        ids, known = requests.waiting_line(self._ledger), self._waiters
        new = waiting.records(self._ledger, [each for each in ids if each not in known])
        known = known | {each: Waiter(each, r["project"], r["body"]) for each, r in new}
        self._waiters = {each: known[each] for each in ids if each in known}

    def _try(self, view: View, share_s: float) -> int:
        """Wake those that fit. Returns how many were left out."""
        if not (waiters := self._waiters):
            return 0
        room = waiting.room_mark(self._ledger)
        # To wake one again before any room is made would only go round in a circle.
        woken = [each for each, waiter in waiters.items() if waiter.woken_at == room]
        back = {
            waiters[each] for each, r in waiting.records(self._ledger, woken) if r.get("parked")
        }
        found = try_line(view, list(waiters.values()), back, share_s)
        if found.any_keeps_room:
            self._review_at = time.monotonic() + _REVIEW_S
        self._renew(found.to_renew)
        if found.placeable:
            bodies = set(self._wake([waiter.request_id for waiter in found.placeable])[0])
            for waiter in found.placeable:
                if waiter.body in bodies:
                    waiter.woken_at = room
        if found.disputed and self._reported_at != room == waiting.room_mark(self._ledger):
            self._reported_at = room
            self._disputes.inc()
            log.error(
                "a worker refused waiting requests that fit here; compare their settings",
                request_ids=[waiter.request_id for waiter in found.disputed[:_IDS_LOGGED]],
            )
        return found.left_out

    def _renew(self, waiters: list[Waiter]) -> None:
        """Only workers write reservations. The pause bounds the cost if one should disagree."""
        now = time.monotonic()
        due = [waiter for waiter in waiters if now >= waiter.renewed_at + _REVIEW_S]
        for waiter in due:
            waiter.renewed_at = now
        if due:
            self._wake([waiter.request_id for waiter in due])

    def _wake(self, request_ids: list[str]) -> tuple[list[str], int]:
        dispatch, last_change = requests.offer(self._ledger, request_ids, MOST_WOKEN)
        self._sender.send(dispatch)
        return dispatch.bodies, last_change
