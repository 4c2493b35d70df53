"""Takes requests in, and answers for them from the ledger."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from threading import Event

from conductor.service.cell import Cell
from conductor.service.coalescer import Coalescer
from conductor.service.sender import Sender
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.ledger import instances, requests
from scheduler_worker.ledger.instances import Release
from scheduler_worker.ledger.requests import Status
from scheduler_worker.runtime.ids import new_id
from scheduler_worker.runtime.logs import log

_LOOK_AGAIN_S = 1.0
"""A notice of an outcome can be missed, so those who wait also look for themselves."""


class Admission:
    def __init__(self, cell: Cell, sender: Sender) -> None:
        self._cell, self._sender = cell, sender
        self._submit: Coalescer[Request, Status] = Coalescer(self._accept)
        self.release: Coalescer[Release, str] = Coalescer(self._release)
        self._look_up: Coalescer[str, Status] = Coalescer(partial(requests.look_up, cell.ledger))
        self._watchers: dict[str, set[asyncio.Event]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stopping = False

    def submit(self, request: Request, project: str) -> tuple[str, asyncio.Future[Status]]:
        """The request's ID, and its status once it is recorded, in this project's turn."""
        request_id = request.request_id or f"req-{new_id()}"
        if request.request_id is None:
            request = request.model_copy(update={"request_id": request_id})
        return request_id, self._submit(request, project, len(request.instance_ids))

    async def status(self, request_id: str, timeout: float) -> Status:
        """Waits up to `timeout` for an outcome."""
        self._loop = loop = asyncio.get_running_loop()
        deadline, finished = loop.time() + timeout, asyncio.Event()
        watchers = self._watchers.setdefault(request_id, set())
        watchers.add(finished)
        try:
            while True:
                finished.clear()
                status = await self._look_up(request_id)
                if status.event or self._stopping or (left := deadline - loop.time()) <= 0:
                    return status
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOOK_AGAIN_S)):
                        await finished.wait()
        finally:
            watchers.discard(finished)
            if not watchers:
                del self._watchers[request_id]

    async def follow(
        self, request_ids: Sequence[str], statuses: Sequence[Status], timeout: float
    ) -> list[Status]:
        """Waits up to `timeout` for those that are open. They tend to end in order."""
        now, latest = asyncio.get_running_loop().time, list(statuses)
        deadline = now() + timeout
        while now() < deadline and not self._stopping:
            if not (left := [n for n, status in enumerate(latest) if status.is_open]):
                break
            await self.status(request_ids[left[-1]], deadline - now())
            looks = (self._look_up(request_ids[n], caller=request_ids[0]) for n in left)
            for n, status in zip(left, await asyncio.gather(*looks), strict=True):
                latest[n] = status
        return latest

    def stop_waiting(self) -> None:
        """Answer every long poll as it stands, so that its caller can ask another conductor."""
        self._stopping = True
        self._wake(list(self._watchers))

    def cancel(self, request_id: str) -> Json:
        event, cancelled = requests.cancel(self._cell.ledger, request_id)
        if cancelled:
            self._cell.metrics.count(Reason.CANCELLED)
            log.info("cancelled", request_id=request_id, instance_ids=event["instance_ids"])
        return event

    def listen(self, stopping: Event) -> None:
        """Wake those who wait as their requests finish. It runs in a thread of its own."""
        for finished in requests.finished_ids(self._cell.ledger, idle_s=0.2):
            if stopping.is_set():
                return
            if self._loop and (awaited := [each for each in finished if each in self._watchers]):
                self._loop.call_soon_threadsafe(self._wake, awaited)

    def _wake(self, request_ids: list[str]) -> None:
        for request_id in request_ids:
            for watcher in self._watchers.get(request_id, ()):
                watcher.set()

    def _accept(self, batch: Sequence[Request]) -> list[Status]:
        statuses, dispatch = requests.accept(self._cell.ledger, batch)
        self._sender.send(dispatch)
        return statuses

    def _release(self, batch: Sequence[Release]) -> list[str]:
        results, cancelled = instances.release(self._cell.ledger, batch)
        self._cell.metrics.count(Reason.CANCELLED, cancelled)
        for each, result in zip(batch, results, strict=True):
            if result == "released":
                log.info("released", instance_id=each.instance_id)
        return results
