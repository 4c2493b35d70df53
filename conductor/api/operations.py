"""Drains, evacuations and rebalances."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from conductor.api.gate import OPERATORS, READERS, By
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import Drain, Page, PathName, returns
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from conductor.service.operations.control import Control
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import Operation, OperationSpec
from scheduler_worker.ledger import operations

Cordon = Annotated[bool, Query(description="Cordon the hosts first, unless it is a rebalance")]
_ONE = "/operations/{operation_id}"


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["operations"], route_class=StrictRoute)
    control, plans = Control(conductor.cell.ledger), Lane()

    @router.post("/operations", dependencies=OPERATORS, responses=returns(Operation))
    def start(spec: OperationSpec, by: By) -> Response:
        """All but a rebalance cordon their hosts. The same ID and body again is the same one."""
        return answer(control.start(spec, by).model_dump())

    @router.get("/operations", dependencies=READERS, responses=returns(Page[Operation]))
    def list_operations() -> Response:
        """Those that run and the latest that ended, oldest first."""
        found = operations.every(conductor.cell.ledger)
        return answer({"items": [each.model_dump() for each in found], "next": None})

    @router.get(_ONE, dependencies=READERS, responses=returns(Operation))
    def show(operation_id: PathName) -> Response:
        return answer(control.read(operation_id).model_dump())

    @router.delete(_ONE, dependencies=OPERATORS, responses=returns(Operation))
    def cancel(operation_id: PathName, by: By) -> Response:
        """Request no more moves. Those that are claimed go on, and any cordon stays."""
        return answer(control.cancel(operation_id, by).model_dump())

    @router.get(f"{_ONE}/plan", dependencies=READERS, responses=returns(Json))
    async def plan_of(operation_id: PathName, by: By) -> Response:
        """What it has still to do, and why each blocked VM cannot move."""
        return await plans.run(by, lambda: answer(control.plan_of(operation_id)))

    @router.post("/operation-plans", dependencies=OPERATORS, responses=returns(Json))
    async def preview(spec: OperationSpec, by: By, cordon: Cordon = False) -> Response:
        """The moves that an operation would make. It moves nothing."""
        return await plans.run(by, lambda: answer(control.preview(spec, by, cordon=cordon)))

    @router.post("/drains", dependencies=OPERATORS, responses=returns(Json))
    async def drain(body: Drain, by: By) -> Response:
        """Cordon hosts and preview the moves that would empty them. It moves nothing."""
        spec = OperationSpec(kind="drain", **body.model_dump(exclude={"cordon"}))
        return await preview(spec, by, body.cordon)

    return router
