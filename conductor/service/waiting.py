"""Wakes waiting requests: at their deadline, and when there is room for them.

The line is tried against the conductor's own mirror, by priority and then age, each counting those
before it. So only requests that would fit go back on the queue, and a long line costs the workers
nothing.
"""

import time
from collections.abc import Hashable

from conductor.service.cell import Cell
from conductor.service.sender import Sender
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import requests
from scheduler_worker.runtime.logs import log

_MOST_WOKEN = 1000
_REST = 9
"""After a look at the line, rest this many times as long as it took."""


class WaitingLine:
    def __init__(self, cell: Cell, sender: Sender) -> None:
        self._cell, self._sender = cell, sender
        self._parsed: dict[str, tuple[Request, Hashable]] = {}
        self._looked_at: int | None = None
        self._rest_until = 0.0

    def turn(self) -> None:
        last_change = self._wake([])
        if last_change == self._looked_at or time.monotonic() < self._rest_until:
            return
        line = self._read_line()
        started = time.monotonic()
        if line and (placeable := self._placeable(line)):
            self._wake(placeable)
        self._looked_at = last_change
        self._rest_until = time.monotonic() + _REST * (time.monotonic() - started)

    def _wake(self, request_ids: list[str]) -> int:
        dispatch, last_change = requests.offer(self._cell.ledger, request_ids, _MOST_WOKEN)
        self._sender.send(dispatch)
        return last_change

    def _read_line(self) -> list[tuple[Request, Hashable]]:
        ids = requests.waiting_line(self._cell.ledger)
        new = [each for each in ids if each not in self._parsed]
        for start in range(0, len(new), _MOST_WOKEN):
            found = requests.bodies(self._cell.ledger, new[start : start + _MOST_WOKEN])
            for request_id, body in found.items():
                request = Request.model_validate_json(body)
                self._parsed[request_id] = request, _kind(request)
        self._parsed = {each: self._parsed[each] for each in ids if each in self._parsed}
        return list(self._parsed.values())

    def _placeable(self, line: list[tuple[Request, Hashable]]) -> list[str]:
        existing = [name for r, _ in line if r.action != "place" for name in r.instance_ids]
        placeable: list[str] = []
        refused: set[Hashable] = set()
        with self._cell.world(
            existing, [request for request, _ in line if request.groups]
        ) as world:
            for request, kind in line:
                if kind in refused:
                    continue
                if _would_end(request, world):
                    placeable.append(str(request.request_id))
                    if len(placeable) == _MOST_WOKEN:
                        break
                else:
                    refused.add(kind)
        return placeable


def _kind(request: Request) -> Hashable:
    """Equal for requests that stand or fall together."""
    if request.action != "place":
        return request.request_id
    own = {"request_id", "instance_ids", "priority", "wait_s"}
    return request.model_dump_json(exclude=own, exclude_defaults=True), len(request.instance_ids)


def _would_end(request: Request, world: World) -> bool:
    """Whether a worker would now give the request an outcome. If it fits, it takes its room."""
    try:
        wanted = demands(request, world, {})
        return len(Attempt(request, world).run(wanted).choices) == len(wanted)
    except InvalidRequestError:
        return True
    except Exception:
        log.exception("the engine failed", request_id=request.request_id)
        return True
