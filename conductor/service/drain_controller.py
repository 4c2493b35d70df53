"""Requests a drain's moves a few at a time, planning afresh each time, as the cell changes."""

import time
from collections.abc import Callable
from typing import Literal

from scheduler_worker.contract.fields import Json

Ending = Literal["finished", "unfinished", "timed out"]

_POLL_S = 0.5


class DrainController:
    def __init__(
        self, plan: Callable[[], Json], move: Callable[[list[str]], bool], at_once: int
    ) -> None:
        """`plan` gives a fresh preview. `move` asks for one step, and says if it was claimed."""
        self._plan, self._move, self._at_once = plan, move, at_once
        self._claimed: set[str] = set()
        """Never asked for again: if one comes back, the upstream service aborted its move."""
        self._refused: set[str] = set()
        """Asked for again once something has changed: the move before may have been in the way."""

    def run(self, preview: Json, timeout: float, *, until_empty: bool) -> tuple[Json, Ending]:
        """The last preview, and how it ended."""
        deadline, before = 0.0, None
        while True:
            if preview["hosts"] != before:
                deadline, before = time.monotonic() + timeout, preview["hosts"]
                self._refused.clear()
            asked = self._claimed | self._refused
            steps = [[move["instance_id"] for move in step] for step in preview["steps"]]
            new = [ids for ids in steps if self._at_once and not asked.issuperset(ids)]
            moving = sum(len(host["leaving"] + host["arriving"]) for host in preview["hosts"])
            leaving = sum(len(host["leaving"]) for host in preview["hosts"])
            if not new and not (until_empty and moving):
                return preview, "unfinished" if steps else "finished"
            due = new[: max(0, self._at_once - leaving)]
            if not due and time.monotonic() > deadline:
                return preview, "timed out"
            for ids in due:
                (self._claimed if self._move(ids) else self._refused).update(ids)
            time.sleep(0 if due else _POLL_S)
            preview = self._plan()
