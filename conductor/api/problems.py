"""Answers in JSON, and errors as RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from scheduler_worker.bus import BusUnavailableError
from scheduler_worker.contract.errors import InvalidRequestError, describe, printable
from scheduler_worker.engine.rules.plugins import PluginError
from scheduler_worker.ledger import ConflictError, LedgerUnavailableError, NotFoundError
from scheduler_worker.ledger.history import TrimmedError

PROBLEM = "application/problem+json"

_STATUSES: dict[type[Exception], int] = {
    ClientDisconnect: 400,
    NotFoundError: 404,
    ConflictError: 409,
    TrimmedError: 410,
    InvalidRequestError: 422,
    LedgerUnavailableError: 503,
    BusUnavailableError: 503,
    PluginError: 503,
}


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str


def answer(content: Any, status: int = 200) -> Response:
    return Response(to_json(content), status, media_type="application/json")


def problem(status: int, detail: str, headers: Any = None) -> Response:
    headers = dict(headers or {})
    if status in (429, 503):
        headers["Retry-After"] = "1"
    title = HTTPStatus(status).phrase
    body = {"type": "about:blank", "title": title, "status": status, "detail": printable(detail)}
    return Response(to_json(body), status, headers, PROBLEM)


def handle_errors(app: FastAPI) -> None:
    for kind in (*_STATUSES, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return problem(422, _complaint(error))
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if type(error) in _STATUSES:
        return problem(_STATUSES[type(error)], str(error))
    return problem(500, "The conductor failed; its log has the cause")


def _complaint(error: RequestValidationError) -> str:
    return describe({**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors())
