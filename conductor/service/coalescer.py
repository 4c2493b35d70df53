"""Many callers, one trip to the ledger."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_LARGEST_BATCH = 256


class Coalescer(Generic[Item, Answer]):
    """Calls that come while one batch is under way form the next. None waits for it to fill."""

    def __init__(self, handle: Callable[[list[Item]], Sequence[Answer]]) -> None:
        self._handle = handle
        self._queue: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._running = False
        self._thread = ThreadPoolExecutor(1)

    def __call__(self, item: Item) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Answer] = loop.create_future()
        self._queue.append((item, answer))
        if not self._running:
            self._running = True
            loop.call_soon(self._start)
        return answer

    def _start(self) -> None:
        items = [item for item, _ in self._queue[:_LARGEST_BATCH]]
        work = asyncio.get_running_loop().run_in_executor(self._thread, self._handle, items)
        work.add_done_callback(self._finish)

    def _finish(self, work: asyncio.Future[Sequence[Answer]]) -> None:
        if error := work.exception():
            # Those still queued would only wait out the same failure in turn.
            callers, self._queue = self._queue, []
            for _, caller in callers:
                if not caller.done():
                    caller.set_exception(error)
        else:
            answers = work.result()
            callers, self._queue = self._queue[: len(answers)], self._queue[len(answers) :]
            for (_, caller), answer in zip(callers, answers, strict=True):
                if not caller.done():
                    caller.set_result(answer)
        self._running = bool(self._queue)
        if self._running:
            self._start()
