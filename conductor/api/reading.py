"""How every route reads its path, query and body: as people send them, and ignoring nothing."""

from collections.abc import Callable, Collection, Coroutine
from typing import Any
from urllib.parse import unquote

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from scheduler_worker.runtime.bodies import parse_json

_JSON = "application/json"
_UNLABELLED = ("", "application/x-www-form-urlencoded", "text/plain")
"""What curl, PowerShell and browsers call a body unless they are told otherwise."""


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [parameter.alias for parameter in self.dependant.query_params]
        takes_body = self.body_field is not None

        async def check_and_handle(request: Request) -> Response:
            _check_path(request.scope["raw_path"])
            _check_query(request, known)
            return await handle(_JsonRequest(request) if takes_body else request)

        return check_and_handle


async def read_json(request: Request) -> Any:
    """The body, for a route that reads its own."""
    return _parse(request.headers.get("content-type", ""), await request.body())


class _JsonRequest(Request):
    """Shows FastAPI a body labelled as JSON, and parses it in our own way."""

    def __init__(self, request: Request) -> None:
        self._label = request.headers.get("content-type", "")
        request.scope["headers"] = [(b"content-type", _JSON.encode()), *request.scope["headers"]]
        super().__init__(request.scope, request.receive)

    async def json(self) -> Any:
        return _parse(self._label, await self.body())


def _parse(label: str, body: bytes) -> Any:
    kind = label.partition(";")[0].strip().lower()
    if kind not in (_JSON, *_UNLABELLED) and not kind.endswith("+json"):
        raise HTTPException(415, f"The content type must be {_JSON}, not: {kind:.80}")
    try:
        return parse_json(body)
    except ValueError as error:
        raise HTTPException(422, str(error)) from None


def _check_path(raw: bytes) -> None:
    """The server has decoded the path, in a way that can turn one name into another."""
    if b"%" not in raw:
        return
    if b"%2f" in raw.lower():
        raise HTTPException(422, "A name in the path must have no slash")
    try:
        unquote(raw, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(422, "A name in the path must be percent-encoded UTF-8") from None


def _check_query(request: Request, known: Collection[str]) -> None:
    """A misspelt `dry_run` or `claim` must not be taken as left out."""
    query = request.query_params
    for name in query:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise HTTPException(422, f"{name:.80}: unknown parameter; this route takes {takes}")
        if len(query.getlist(name)) > 1:
            raise HTTPException(422, f"{name}: is given twice")
