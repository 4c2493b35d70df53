"""The change log."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import Limit, Page, returns
from conductor.service.conductor import Conductor
from scheduler_worker.contract import Change
from scheduler_worker.contract.fields import Name, Text
from scheduler_worker.ledger import changes

After = Annotated[str | None, Query(pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,15}$")]


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["fleet"], route_class=StrictRoute)

    @router.get("/changes", dependencies=READERS, responses=returns(Page[Change]))
    def list_changes(
        after: After = None,
        limit: Limit = 100,
        name: Name | None = None,
        kind: Name | None = None,
        by: Text | None = None,
    ) -> Response:
        """Who changed which host, pool, quota, rule or policy, newest first."""
        items, last = changes.page(conductor.cell.ledger, after, limit, name=name, kind=kind, by=by)
        return answer({"items": items, "next": last})

    return router
