"""Slow work, kept off the event loop and out of the threads that serve quick calls."""

import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

from conductor.service.coalescer import LARGEST_BATCH, Coalescer
from scheduler_worker.ledger import LedgerUnavailableError

T = TypeVar("T")


class Lane:
    """One thread, on which callers take turns: each waits for one job of each other, at most."""

    def __init__(self, longest_wait_s: float = math.inf, *, rests: bool = False) -> None:
        """With `rests` it idles as long as it works, for work during which no thread can run."""
        self._longest_wait_s, self._rests = longest_wait_s, rests
        self._rested_at = 0.0
        self._turns: Coalescer[Callable[[], None], None] = Coalescer(self._take_turn)

    async def run(self, caller: Hashable, work: Callable[[], T]) -> T:
        deadline = time.monotonic() + self._longest_wait_s
        done: Future[Any] = Future()

        def job() -> None:
            if time.monotonic() > deadline:
                done.set_exception(LedgerUnavailableError("The conductor is busy with such calls"))
                return
            try:
                done.set_result(work())
            except LedgerUnavailableError:
                raise  # which fails those in the queue too
            except Exception as error:
                done.set_exception(error)

        await self._turns(job, caller, LARGEST_BATCH)
        result: T = done.result()
        return result

    def _take_turn(self, jobs: list[Callable[[], None]]) -> list[None]:
        [job] = jobs
        time.sleep(max(0, self._rested_at - time.monotonic()))
        started = time.thread_time()
        job()
        if self._rests:
            self._rested_at = time.monotonic() + time.thread_time() - started
        return [None]
