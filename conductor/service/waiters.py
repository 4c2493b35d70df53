"""Tries waiting requests on a mirror, in order, each counting the room taken by those before it."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import ValidationError

from conductor.service.cell import View
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.requests import Request
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.placement.precedence import Precedence
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import LedgerUnavailableError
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
    renewed_at: float = -math.inf
    """When this conductor last woke it to have its reservation changed."""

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
        if not self.request or self.request.action != "place" or self.request.keeps_room:
            return self.request_id
        own = {"request_id", "instance_ids", "priority", "wait_s"}
        rest = self.request.model_dump_json(exclude=own, exclude_defaults=True)
        return digest(rest), len(self.request.instance_ids)


class Found(NamedTuple):
    placeable: list[Waiter]
    disputed: list[Waiter]
    """They fit here, although a worker has just refused them."""
    left_out: int
    to_renew: list[Waiter]
    """They do not fit, and should keep other room than they do."""
    any_keeps_room: bool


def try_line(
    view: View, line: Sequence[Waiter], refused_by_worker: Collection[Waiter], share_s: float
) -> Found:
    """Each project gets about `share_s` of CPU time, and the rest of its line is left out."""
    read = [(waiter, waiter.request) for waiter in _within_share(line, share_s)]
    requests = [request for _, request in read if request]
    existing = [name for r in requests if r.action != "place" for name in r.instance_ids]
    placeable: list[Waiter] = []
    disputed: list[Waiter] = []
    to_renew: list[Waiter] = []
    refused: set[Hashable] = set()
    left_out = len(line)
    with view.world(existing, requests) as world:
        for waiter in _within_share([waiter for waiter, _ in read], share_s):
            left_out -= 1
            if waiter.kind in refused:
                continue
            started, mark = time.thread_time(), world.mark()
            if (prospect := _prospect(waiter, world)) == "waits":
                refused.add(waiter.kind)
            elif prospect == "renews":
                to_renew.append(waiter)
            elif waiter in refused_by_worker:
                world.undo_to(mark)
                disputed.append(waiter)
            else:
                placeable.append(waiter)
            waiter.cost_s = time.thread_time() - started
            if len(placeable) == MOST_WOKEN:
                left_out = 0  # their outcomes bring on the next look
                break
    return Found(placeable, disputed, left_out, to_renew, any(r.keeps_room for r in requests))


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


def _prospect(waiter: Waiter, world: World) -> Literal["ends", "renews", "waits"]:
    """What a worker would now do with the request. It takes the room that it would get."""
    if (request := waiter.request) is None:
        return "ends"
    try:
        wanted, attempt = demands(request, world, {}), Precedence(request, world)
        if len(attempt.run(wanted).choices) == len(wanted):
            return "ends"
        if request.keeps_room and (keeping := attempt.keeping(wanted)).is_change:
            world.reserve(waiter.request_id, keeping.reservation)
            return "renews"
    except InvalidRequestError:
        return "ends"
    except LedgerUnavailableError:
        raise
    except Exception:
        log.exception("the engine failed", request_id=waiter.request_id)
        return "ends"
    return "waits"
