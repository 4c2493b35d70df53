"""A VM after its placement."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from conductor.api import views
from conductor.api.gate import READERS, SERVICES, By
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import Limit, Offset, Page, PathName, returns
from conductor.service import adopting, editing
from conductor.service.conductor import Conductor
from conductor.service.lookups.instances import find_instances
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import Name
from scheduler_worker.contract.instances import (
    Adoption,
    Claim,
    EditedInstance,
    Instance,
    InstancePatch,
    InstanceState,
)
from scheduler_worker.ledger import ConflictError, instances
from scheduler_worker.ledger.instances import Release
from scheduler_worker.runtime.logs import log

QueryName = Annotated[Name | None, Query()]


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1/instances", tags=["instances"], route_class=StrictRoute)
    cell, ledger = conductor.cell, conductor.cell.ledger

    @router.delete("/{instance_id}", dependencies=SERVICES, status_code=204)
    async def release(
        instance_id: PathName, claim: QueryName = None, body: Claim | None = None
    ) -> Response:
        """Free all that the VM holds, and cancel its unfinished requests."""
        if claim and body and claim != body.claim:
            raise InvalidRequestError("claim: the query and the body differ")
        claim = claim or (body.claim if body else None)
        if await conductor.admission.release(Release(instance_id, claim)) == "mismatch":
            raise ConflictError(f"Instance {instance_id} is not held by the claim {claim}")
        return Response(status_code=204)

    @router.get("", dependencies=READERS, responses=returns(Page[Instance]))
    def list_instances(
        host: QueryName = None,
        project: QueryName = None,
        group: QueryName = None,
        state: InstanceState | None = None,
        after: Offset = None,
        limit: Limit = 1000,
    ) -> Response:
        """In no order; one that changes while the pages are read may be listed twice."""
        found, cursor = find_instances(
            ledger, int(after or 0), limit, host=host, project=project, group=group, state=state
        )
        items = [views.instance(*each) for each in found.items()]
        return answer({"items": items, "next": str(cursor) if cursor else None})

    @router.get("/{instance_id}", dependencies=READERS, responses=returns(Instance))
    def get_instance(instance_id: PathName) -> Response:
        return answer(views.instance(instance_id, instances.read(ledger, instance_id)))

    @router.put("/{instance_id}", dependencies=SERVICES, responses=returns(Instance))
    def adopt(instance_id: PathName, vm: Adoption) -> Response:
        """Take in a VM that already runs, even if it overfills its host."""
        if vm.instance_id not in (None, instance_id):
            raise InvalidRequestError(f"instance_id: the path says {instance_id}")
        verdict = adopting.adopt(cell, {instance_id: vm}, "merge")[instance_id]
        if verdict == "kept":
            raise ConflictError(
                f"The ledger has instance {instance_id} otherwise; release it first"
            )
        if verdict == "created":
            log.info("adopted", instance_id=instance_id, host=vm.host)
        return get_instance(instance_id)

    @router.patch("/{instance_id}", dependencies=SERVICES, responses=returns(EditedInstance))
    def edit(instance_id: PathName, patch: InstancePatch, by: By) -> Response:
        """Apply a JSON Merge Patch. The VM keeps its room, even if that leaves a rule broken."""
        allocation, warnings = editing.edit(cell, instance_id, patch, by)
        return answer(views.instance(instance_id, allocation) | {"warnings": warnings})

    @router.post("/{instance_id}/confirm", dependencies=SERVICES, responses=returns(Instance))
    def confirm(instance_id: PathName, body: Claim) -> Response:
        """End a hold or a move."""
        instance = views.instance(
            instance_id, instances.settle(ledger, "confirm", instance_id, body.claim)
        )
        log.info("confirmed", instance_id=instance_id, claim=body.claim, host=instance["host"])
        return answer(instance)

    @router.post("/{instance_id}/abort", dependencies=SERVICES, responses=returns(Instance))
    def abort(instance_id: PathName, body: Claim) -> Response:
        """Undo a move."""
        instance = views.instance(
            instance_id, instances.settle(ledger, "abort", instance_id, body.claim)
        )
        log.info("aborted", instance_id=instance_id, claim=body.claim, host=instance["host"])
        return answer(instance)

    return router
