"""The change log."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import EntryCursor, Limit, Page, returns
from conductor.service.conductor import Conductor
from scheduler_worker.contract import Change
from scheduler_worker.contract.fields import Name, Text
from scheduler_worker.ledger import changes

Merge = Annotated[bool, Query(description="Give a run of the same change to many names as one")]


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["fleet"], route_class=StrictRoute)

    @router.get("/changes", dependencies=READERS, responses=returns(Page[Change]))
    def list_changes(
        after: EntryCursor = None,
        limit: Limit = 100,
        name: Name | None = None,
        kind: Name | None = None,
        by: Text | None = None,
        merge: Merge = False,
    ) -> Response:
        """Who changed which host, pool, quota, rule or policy, newest first."""
        items, last = changes.page(
            conductor.cell.ledger, after, limit, name=name, kind=kind, by=by, merge=merge
        )
        return answer({"items": items, "next": last})

    return router
