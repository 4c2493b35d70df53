"""Submitting, following and cancelling requests."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Response
from fastapi import Request as Call
from pydantic import ValidationError

from conductor.api import views
from conductor.api.gate import READERS, SERVICES
from conductor.api.problems import answer, problem
from conductor.api.reading import StrictRoute
from conductor.api.shapes import (
    Accepted,
    Batch,
    BatchAnswer,
    Limit,
    Offset,
    Outcome,
    Page,
    PathName,
    Timeout,
    returns,
)
from conductor.service.conductor import Conductor
from scheduler_worker.contract.errors import describe
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.ledger import requests, reservations
from scheduler_worker.ledger.requests import Status

_ANSWERS = returns(Outcome) | {202: {"model": Accepted, "description": "No outcome yet"}}


class _SubmitRoute(StrictRoute):
    """FastAPI's filling in of parameters is a third of the cost of accepting a request.

    So a call that has nothing but its body goes round it.
    """

    def get_route_handler(self) -> Callable[[Call], Coroutine[Any, Any, Response]]:
        in_full = super().get_route_handler()

        async def handle(call: Call) -> Response:
            if call.scope["query_string"]:
                return await in_full(call)
            await self.check_access(call)
            try:
                request = Request.model_validate(await self.read(call, await call.body()))
            except ValidationError as error:
                return problem(422, describe(error.errors()))
            response: Response = await self.endpoint(request)
            return response

        return handle


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["placements"], route_class=StrictRoute)
    admission = conductor.admission

    async def place(request: Request, timeout: Timeout = 0) -> Response:
        """Submit a request. The same ID and body again is the same request."""
        request_id, accepted = admission.submit(request, request.project)
        status = await accepted
        if timeout and status.is_open:
            status = await admission.status(request_id, timeout)
        return _response(request_id, status)

    router.add_api_route(
        "/placements",
        place,
        methods=["POST"],
        dependencies=SERVICES,
        responses=_ANSWERS,
        route_class_override=_SubmitRoute,
    )

    @router.post("/placement-batches", dependencies=SERVICES, responses=returns(BatchAnswer))
    async def place_many(batch: Batch, timeout: Timeout = 0) -> Response:
        """Submit independent requests, which are queued in order."""
        project = batch.requests[0].project
        ids, accepted = zip(*(admission.submit(r, project) for r in batch.requests), strict=True)
        statuses = await admission.follow(ids, await asyncio.gather(*accepted), timeout)
        return answer({"items": list(map(_item, ids, statuses))})

    @router.get("/placements/{request_id}", dependencies=READERS, responses=_ANSWERS)
    async def follow(request_id: PathName, timeout: Timeout = 0) -> Response:
        return _response(request_id, await admission.status(request_id, timeout))

    @router.delete("/placements/{request_id}", dependencies=SERVICES, responses=returns(Outcome))
    def cancel(request_id: PathName, timeout: Timeout = 0) -> Response:
        """Cancel a request, or return its outcome if it has one. It never needs to wait."""
        return answer(admission.cancel(request_id))

    @router.get("/pending", dependencies=READERS, responses=returns(Page[Json]))
    def pending(after: Offset = None, limit: Limit = 1000) -> Response:
        """The requests without an outcome, oldest first, why they wait and what they keep."""
        offset = int(after or 0)
        found, more = requests.list_pending(conductor.cell.ledger, offset, limit)
        kept = reservations.read(conductor.cell.ledger, list(found))
        items = [views.pending(name, record, kept.get(name)) for name, record in found.items()]
        return answer({"items": items, "next": str(offset + limit) if more else None})

    return router


def _response(request_id: str, status: Status) -> Response:
    match status.state:
        case "known":
            return answer(status.event)
        case "conflict":
            return problem(409, f"Request {request_id} was submitted before with another body")
        case "full":
            return problem(429, "Too many requests are pending")
        case "unknown":
            return problem(404, f"There is no request {request_id}")
    return answer({"request_id": request_id}, 202)


def _item(request_id: str, status: Status) -> Json:
    refused = status.state in ("conflict", "full")
    state = status.state if refused else "finished" if status.event else "pending"
    return {"request_id": request_id, "state": state, "outcome": status.event}
