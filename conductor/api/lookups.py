"""Failures, usage and groups."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from conductor.api.gate import READERS, By
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import EntryCursor, Limit, Offset, Page, Sort, returns
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from conductor.service.lookups.groups import find_groups
from conductor.service.lookups.usage import BY_NAME, find_usage
from scheduler_worker.contract import Failed, GroupStatus, Reason, Usage
from scheduler_worker.contract.fields import AttributeName, Name, Text
from scheduler_worker.ledger import failures

Time = Annotated[AwareDatetime | None, Query(description="Such as 2030-01-31T09:00:00Z")]
Id = Annotated[Name | None, Query(alias="id", description="A request's or an instance's")]


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(
        prefix="/v1", tags=["questions"], dependencies=READERS, route_class=StrictRoute
    )
    cell, lane = conductor.cell, Lane()

    @router.get("/failures", responses=returns(Page[Failed]))
    def list_failures(
        after: EntryCursor = None,
        limit: Limit = 20,
        project: Name | None = None,
        reason: Reason | None = None,
        since: Time = None,
        until: Time = None,
        name: Id = None,
    ) -> Response:
        """Newest first, however many selections came after them."""
        found, last = failures.page(
            cell.ledger,
            after,
            limit,
            name=name,
            project=project,
            reason=reason,
            since_ms=round(since.timestamp() * 1000) if since else 0,
            until_ms=round(until.timestamp() * 1000) if until else failures.END_OF_TIME,
        )
        return answer({"items": [each.event for each in found.values()], "next": last})

    @router.get("/usage", responses=returns(Page[Usage]))
    async def usage(
        caller: By,
        by: Annotated[AttributeName, Query(description="Or a host attribute")] = "project",
        name: Annotated[Text | None, Query(description="Only this project or value")] = None,
        sort: Sort = BY_NAME,
        after: Offset = None,
        limit: Limit = 1000,
    ) -> Response:
        """What each project uses, or the hosts with each value of an attribute."""

        def work() -> Response:
            items, offset = find_usage(cell, by, int(after or 0), limit, name=name, sort=sort)
            return answer({"items": items, "next": str(offset) if offset else None})

        return await lane.run(caller, work)

    @router.get("/groups", responses=returns(Page[GroupStatus]))
    async def groups(
        caller: By,
        project: Name | None = None,
        name: Name | None = None,
        broken: Annotated[bool, Query(description="Only those that stand broken")] = False,
        after: Text | None = None,
        limit: Limit = 1000,
    ) -> Response:
        """Each group's rule and its members by domain, in the order of project and name."""

        def work() -> Response:
            items, last = find_groups(cell, after, limit, project=project, name=name, broken=broken)
            return answer({"items": items, "next": last})

        return await lane.run(caller, work)

    return router
