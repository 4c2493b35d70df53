"""Metrics and probes."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.service.conductor import Conductor


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(tags=["monitoring"])

    @router.get("/metrics", dependencies=READERS, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        text = generate_latest(conductor.cell.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    @router.get("/healthz")
    async def alive() -> Response:
        return answer({"status": "ok"})

    @router.get("/readyz")
    def ready() -> Response:
        """200 while the ledger takes writes and the broker answers; else 503, with the cause."""
        conductor.check_ready()
        return answer({"status": "ready"})

    return router
