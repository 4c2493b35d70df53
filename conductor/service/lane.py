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

    def __init__(self, longest_wait_s: float = math.inf) -> None:
        self._longest_wait_s = longest_wait_s
        self._turns: Coalescer[Callable[[], None], None] = Coalescer(
            lambda jobs: [job() for job in jobs]
        )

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
