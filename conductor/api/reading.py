"""How every route reads its path, query and body: as people send them, and ignoring nothing."""

import re
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError

from conductor.service.lane import Lane
from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import check_patterns
from scheduler_worker.contract.errors import describe
from scheduler_worker.runtime.bodies import parse_json

_JSON = "application/json"
_UNLABELLED = ("", "application/x-www-form-urlencoded", "text/plain")
"""What curl, PowerShell and browsers call a body unless they are told otherwise."""

# A body within these takes a few milliseconds at worst, so it is read on the event loop.
_QUICK_BYTES, _QUICK_BYTES_WITH_PATTERNS, _QUICK_PATTERN_COST = 8192, 1024, 2000
_MAY_HAVE_PATTERNS = re.compile(rb"regex|glob|version|\\u")


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [parameter.alias for parameter in self.dependant.query_params]

        async def check_and_handle(request: Request) -> Response:
            _check_path(request.scope["raw_path"])
            _check_query(request, known)
            if self.body_field and (body := await request.body()):
                request = _ReadRequest(request, body, await self.read(request, body))
            return await handle(request)

        return check_and_handle

    async def check_access(self, request: Request) -> None:
        """What FastAPI does only after it has read the body."""
        for each in self.dependencies:
            if each.dependency:
                await each.dependency(request)

    async def read(self, request: Request, body: bytes) -> Any:
        """A quick body as plain data. Any other as the route's record, made off the event loop."""
        parse = partial(_parse, request.headers.get("content-type", ""), body)
        if len(body) <= _QUICK_BYTES and not _MAY_HAVE_PATTERNS.search(body):
            return parse()
        if len(body) <= _QUICK_BYTES_WITH_PATTERNS:
            content = parse()
            with suppress(ValueError):
                check_patterns(content, _QUICK_PATTERN_COST)
                return content
        await self.check_access(request)
        lane: Lane = request.app.state.reading
        # Until its project is known, a body takes turns with those of other sizes.
        content = await lane.run(len(body).bit_length(), parse)
        return await lane.run(_project(content), partial(self._validate, content))

    def _validate(self, content: Any) -> Any:
        try:
            check_patterns(_requests(content), limits.MAX_PATTERN_COST_PER_BODY)
        except ValueError as error:
            raise HTTPException(422, f"requests: {error}") from None
        try:
            return self._record.validate_python(content)
        except ValidationError as error:
            raise HTTPException(422, describe(error.errors(include_input=False))) from None

    @cached_property
    def _record(self) -> TypeAdapter[Any]:
        assert self.body_field and self.body_field.field_info.annotation
        return TypeAdapter(self.body_field.field_info.annotation)


class _ReadRequest(Request):
    """Shows FastAPI a body that is labelled as JSON, and has been read in our own way."""

    def __init__(self, request: Request, body: bytes, content: Any) -> None:
        request.scope["headers"] = [(b"content-type", _JSON.encode()), *request.scope["headers"]]
        super().__init__(request.scope, request.receive)
        self._sent, self._content = body, content

    async def body(self) -> bytes:
        return self._sent

    async def json(self) -> Any:
        return self._content


def _requests(content: Any) -> list[Any]:
    """Those of a batch."""
    found = content.get("requests") if isinstance(content, dict) else None
    return found if isinstance(found, list) else []


def _project(content: Any) -> str | None:
    """A batch is on the account of its first request's project."""
    record = (_requests(content) or [content])[0]
    project = record.get("project") if isinstance(record, dict) else None
    return project if isinstance(project, str) else None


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
