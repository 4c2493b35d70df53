"""What happened, and what would happen. None of these changes anything."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from conductor.api import views
from conductor.api.gate import READERS
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import (
    Capacity,
    CapacityQuestion,
    Explanation,
    Limit,
    Page,
    PathName,
    Plan,
    returns,
)
from conductor.service import explaining, planning
from conductor.service.cell import View
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from conductor.service.resilience import resilience as check_resilience
from scheduler_worker.contract.events import Event
from scheduler_worker.contract.fields import AttributeName, Json
from scheduler_worker.contract.requests import Request
from scheduler_worker.ledger import history

Cursor = Annotated[str | None, Query(pattern=r"^([0-9]{1,18}-[0-9]{1,18})?$")]


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(
        prefix="/v1", tags=["questions"], dependencies=READERS, route_class=StrictRoute
    )
    cell, ledger = conductor.cell, conductor.cell.ledger
    view = View(ledger)
    dry_runs, resilience_checks = Lane(view.longest_wait_s), Lane()

    @router.get("/explanations/{id}", responses=returns(Page[Explanation]))
    def explain(id: PathName) -> Response:
        """The stored decisions for a request or instance ID, oldest first."""
        found = explaining.decisions_about(ledger, id)
        claims = explaining.claims_of(ledger, found)
        return answer({"items": list(map(views.explanation, found, claims)), "next": None})

    @router.get("/events", responses=returns(Page[Event]))
    def events(after: Cursor = None, limit: Limit = 1000) -> Response:
        """Every retained event, once and in order. 410 if some after the cursor are gone."""
        items, cursor = history.events_after(ledger, after, limit)
        return answer({"items": items, "next": cursor})

    @router.post("/plans", responses=returns(Plan))
    async def plan(request: Request) -> Response:
        """A dry run, with a verdict for every host."""

        def work() -> Response:
            with view.world(request.instance_ids, [request]) as world:
                return answer(planning.plan(request, world))

        return await dry_runs.run(("plan", request.project), work)

    @router.post("/capacity", responses=returns(Capacity))
    async def count(
        question: CapacityQuestion, by: Annotated[AttributeName | None, Query()] = None
    ) -> Response:
        """How many more of this VM fit, and what runs out first; also `by` an attribute."""

        def work() -> Response:
            with view.world((), [question]) as world:
                return answer(planning.count(question.as_request(), world, by))

        return await dry_runs.run(("capacity", question.project), work)

    @router.get("/resilience", responses=returns(Json))
    async def resilience(scope: Annotated[AttributeName, Query()] = "host") -> Response:
        """Whether the loss of any one host, or domain of `scope`, can be absorbed."""
        return await resilience_checks.run(scope, lambda: answer(check_resilience(cell, scope)))

    return router
