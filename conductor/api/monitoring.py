"""Metrics and probes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.service.coalescer import Coalescer
from conductor.service.conductor import Conductor


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(tags=["monitoring"])
    exposition = partial(generate_latest, conductor.cell.metrics.registry)
    # Each has a thread of its own, so no crowd of other calls delays it; callers share an answer.
    scrape: Coalescer[None, bytes] = Coalescer(partial(_shared, exposition))
    check_ready: Coalescer[None, None] = Coalescer(partial(_shared, conductor.check_ready))

    @router.get("/metrics", dependencies=READERS, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        return Response(await scrape(None), media_type=CONTENT_TYPE_LATEST)

    @router.get("/healthz")
    async def alive() -> Response:
        return answer({"status": "ok"})

    @router.get("/readyz")
    async def ready() -> Response:
        """200 while the ledger takes writes and the broker answers; else 503, with the cause."""
        await check_ready(None)
        return answer({"status": "ready"})

    return router


def _shared(work: Callable[[], Any], calls: list[None]) -> list[Any]:
    return [work()] * len(calls)
