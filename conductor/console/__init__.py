"""A read-only page for operators. Its files are open to all; its data needs a reader's token."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Query, Response

from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import returns
from conductor.console.heatmap import heatmap
from conductor.service.conductor import Conductor
from scheduler_worker.contract.fields import AttributeName, Json, Name

_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these the browser refuses to turn any string into markup, whatever our scripts do.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes(conductor: Conductor) -> APIRouter:
    router, cell = APIRouter(tags=["console"], route_class=StrictRoute), conductor.cell

    for file in (files(__name__) / "static").iterdir():
        if media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/console/{file.name}"
            router.get(path, include_in_schema=False)(_serving(file.read_bytes(), media_type))

    @router.get("/v1/heatmap", dependencies=READERS, responses=returns(Json))
    def fleet_heatmap(
        by: Annotated[AttributeName | None, Query(description="By default, rack or zone")] = None,
        resource: Annotated[Name | None, Query(description="By default, the fullest")] = None,
    ) -> Response:
        """Every host's state and percentage in use, for the console. It may change with that."""
        with cell.world() as world:
            return answer({"cell": cell.settings.cell, **heatmap(world.fleet, by, resource)})

    return router


def _serving(content: bytes, media_type: str) -> Callable[[], Response]:
    return lambda: Response(content, headers=_HEADERS, media_type=media_type)
