"""A read-only site for operators. Its frame is open to all; its pages need a reader's token."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from inspect import signature
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import returns
from conductor.console.heatmap import heatmap
from conductor.console.pages import fleet, overview, projects, requests, search, site
from conductor.console.rendering import render
from conductor.service.cell import Cell
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from conductor.service.operations.control import Control
from scheduler_worker.contract.fields import AttributeName, Json, Name
from scheduler_worker.ledger import NotFoundError

PAGES: tuple[Callable[..., Json], ...] = (
    *(overview.overview, search.search),
    *(fleet.map, fleet.hosts, fleet.host, fleet.pools, fleet.pool),
    *(requests.vm, requests.request, requests.waiting, requests.failures),
    *(projects.projects, projects.project, projects.vms, projects.groups, projects.group),
    *(site.operations, site.operation, site.rules),
)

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
    # With these the browser turns no string into markup, except where `api.js` reads a page.
    "require-trusted-types-for 'script'",
    "trusted-types page",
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
        """Every host's state and percentage in use, in a few bytes a host."""
        with cell.world() as world:
            return answer({"cell": cell.settings.cell, **heatmap(world.fleet, by, resource)})

    def add(page: Callable[..., Json], source: object, lane: Lane) -> None:
        path, endpoint = f"/v1/console/{page.__name__}", _showing(cell, page, source, lane)
        router.get(path, dependencies=READERS, include_in_schema=False)(endpoint)

    # However many have it open, the console takes one thread; and plans, being slow, another.
    longest_wait_s = 3 * cell.settings.timeout_s
    pages = Lane(longest_wait_s)
    for page in PAGES:
        add(page, cell, pages)
    add(site.plan, Control(cell.ledger), Lane(longest_wait_s))

    @router.get("/v1/console/{page}", dependencies=READERS, include_in_schema=False)
    def unknown(page: str) -> Response:
        raise NotFoundError(f"The console has no page {page:.80}")

    return router


def _showing(
    cell: Cell, page: Callable[..., Json], source: object, lane: Lane
) -> Callable[..., Awaitable[Response]]:
    """A route that takes the page's own parameters as its query."""

    def draw(query: Json) -> str:
        around = {"cell": cell.settings.cell, "query": query, "now": cell.ledger.now()}
        return render(page.__name__, around | page(source, **query))

    async def show(**query: Any) -> Response:
        html = await lane.run(page, partial(draw, query))
        return HTMLResponse(html, headers=_HEADERS | {"Cache-Control": "no-store"})

    show.__signature__ = signature(partial(page, source))  # type: ignore[attr-defined]
    return show


def _serving(content: bytes, media_type: str) -> Callable[[], Response]:
    return lambda: Response(content, headers=_HEADERS, media_type=media_type)
