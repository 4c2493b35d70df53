"""Tries waiting requests on a mirror, in order, each counting the room taken by those before it."""

import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pydantic import ValidationError

from conductor.service.cell import View
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.requests import digest
from scheduler_worker.runtime.logs import log

MOST_WOKEN = 1000
_LEAST_COST_S = 1e-4


@dataclass(eq=False)
class Waiter:
    request_id: str
    project: str
    body: str
    cost_s: float = 0
    """What trying it took the last time."""
    woken_at: int | None = None
    """The ledger's room mark when this conductor last woke it."""

    @cached_property
    def request(self) -> Request | None:
        """None for one that an earlier release accepted, and that is past today's limits."""
        try:
            return Request.model_validate_json(self.body)
        except ValidationError:
            return None

    @cached_property
    def kind(self) -> Hashable:
        """Equal for requests that stand or fall together."""
        if not self.request or self.request.action != "place":
            return self.request_id
        own = {"request_id", "instance_ids", "priority", "wait_s"}
        rest = self.request.model_dump_json(exclude=own, exclude_defaults=True)
        return digest(rest), len(self.request.instance_ids)


class Found(NamedTuple):
    placeable: list[Waiter]
    disputed: list[Waiter]
    """They fit here, although a worker has just refused them."""
    left_out: int


def try_line(
    view: View, line: Sequence[Waiter], refused_by_worker: Collection[Waiter], share_s: float
) -> Found:
    """Each project gets about `share_s` of CPU time, and the rest of its line is left out."""
    read = [(waiter, waiter.request) for waiter in _within_share(line, share_s)]
    requests = [request for _, request in read if request]
    existing = [name for r in requests if r.action != "place" for name in r.instance_ids]
    placeable: list[Waiter] = []
    disputed: list[Waiter] = []
    refused: set[Hashable] = set()
    left_out = len(line)
    with view.world(existing, requests) as world:
        for waiter in _within_share([waiter for waiter, _ in read], share_s):
            left_out -= 1
            if waiter.kind in refused:
                continue
            started, mark = time.thread_time(), world.mark()
            if not _would_end(waiter, world):
                refused.add(waiter.kind)
            elif waiter in refused_by_worker:
                world.undo_to(mark)
                disputed.append(waiter)
            else:
                placeable.append(waiter)
            waiter.cost_s = time.thread_time() - started
            if len(placeable) == MOST_WOKEN:
                return Found(placeable, disputed, 0)  # their outcomes bring on the next look
    return Found(placeable, disputed, left_out)


def _within_share(line: Sequence[Waiter], share_s: float) -> Iterator[Waiter]:
    """The head of each project's line. What the caller does with a waiter is charged to it."""
    spent: defaultdict[str, float] = defaultdict(float)
    for waiter in line:
        if spent[waiter.project] + waiter.cost_s > share_s:
            spent[waiter.project] = 2 * share_s  # none behind it may pass it
            continue
        started = time.thread_time()
        yield waiter
        spent[waiter.project] += max(time.thread_time() - started, _LEAST_COST_S)


def _would_end(waiter: Waiter, world: World) -> bool:
    """Whether a worker would now give the request an outcome. If it fits, it takes its room."""
    if waiter.request is None:
        return True
    try:
        wanted = demands(waiter.request, world, {})
        return len(Attempt(waiter.request, world).run(wanted).choices) == len(wanted)
    except InvalidRequestError:
        return True
    except Exception:
        log.exception("the engine failed", request_id=waiter.request_id)
        return True
