"""Many callers, one trip to the ledger."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

LARGEST_BATCH = 256


class _Call(NamedTuple, Generic[Item, Answer]):
    item: Item
    answer: asyncio.Future[Answer]
    weight: int


class Coalescer(Generic[Item, Answer]):
    """Calls that come while one batch is under way form the next. None waits for it to fill.

    Callers take turns to add to a batch, so one with many calls does not hold up the others.
    """

    def __init__(self, handle: Callable[[list[Item]], Sequence[Answer]]) -> None:
        self._handle = handle
        self._queues: OrderedDict[Hashable, deque[_Call[Item, Answer]]] = OrderedDict()
        self._running = False
        self._thread = ThreadPoolExecutor(1)

    def __call__(
        self, item: Item, caller: Hashable = None, weight: int = 1
    ) -> asyncio.Future[Answer]:
        """A batch is closed once its weights add up to `LARGEST_BATCH`."""
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[Answer] = loop.create_future()
        self._queues.setdefault(caller, deque()).append(_Call(item, answer, weight))
        if not self._running:
            self._running = True
            loop.call_soon(self._start)
        return answer

    def _start(self) -> None:
        batch, weight, caller = [], 0, None
        while self._queues and weight < LARGEST_BATCH:
            caller, queue = self._queues.popitem(last=False)
            batch.append(queue.popleft())
            weight += batch[-1].weight
            if queue:
                self._queues[caller] = queue
        items = [call.item for call in batch]
        work = asyncio.get_running_loop().run_in_executor(self._thread, self._handle, items)
        work.add_done_callback(partial(self._finish, batch, caller))

    def _finish(
        self,
        batch: list[_Call[Item, Answer]],
        last_served: Hashable,
        work: asyncio.Future[Sequence[Answer]],
    ) -> None:
        if error := work.exception():
            # Those still queued would only wait out the same failure in turn.
            queued = [call for queue in self._queues.values() for call in queue]
            self._queues.clear()
            for call in batch + queued:
                if not call.answer.done():
                    call.answer.set_exception(error)
        else:
            for call, answer in zip(batch, work.result(), strict=True):
                if not call.answer.done():
                    call.answer.set_result(answer)
        if last_served in self._queues:
            self._queues.move_to_end(last_served)  # behind those who came meanwhile
        self._running = bool(self._queues)
        if self._running:
            self._start()
