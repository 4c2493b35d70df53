"""An operator's larger jobs: audit, import and export."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import ValidationError
from pydantic_core import to_json

from conductor.api.gate import IMPORTS, OPERATORS, READERS, By
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import Repair, returns
from conductor.files.import_data import ImportData, Mode
from conductor.service import auditing, importing
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from scheduler_worker.contract.errors import InvalidRequestError, describe
from scheduler_worker.contract.fields import Json, Name
from scheduler_worker.ledger.maintenance import audit, backup
from scheduler_worker.runtime.bodies import parse_json
from scheduler_worker.runtime.logs import log

Grace = Annotated[float, Query(ge=0, le=3600, description="How long a boot or deletion may take")]
_LINES = "application/x-ndjson"
_LINES_AT_ONCE = 500


def routes(conductor: Conductor) -> APIRouter:
    router, cell = APIRouter(tags=["operations"], route_class=StrictRoute), conductor.cell
    audits = Lane()

    @router.get("/v1/audit", dependencies=READERS, responses=returns(Json))
    async def run_audit(grace_s: Grace = audit.GRACE_S) -> Response:
        return await audits.run(grace_s, lambda: answer(auditing.run_audit(cell, grace_s)))

    @router.post("/v1/repairs", dependencies=OPERATORS, responses=returns(Json))
    def repair(body: Repair, grace_s: Grace = audit.GRACE_S) -> Response:
        """Audit again, and mend those of the previewed findings that still stand."""
        report = auditing.run_audit(cell, grace_s, set(body.findings))
        if grace_s <= audit.GRACE_S:  # a longer one overlooks drift
            auditing.record(cell, report)
        return answer(report)

    import_body = {"content": {"application/json": {"schema": {"type": "object"}}}}

    @router.post(
        IMPORTS,
        dependencies=OPERATORS,
        responses=returns(Json),
        openapi_extra={"requestBody": import_body | {"required": True}},
    )
    async def import_fleet(
        request: Request,
        by: By,
        dry_run: bool = False,
        mode: Mode = "replace",
        source: Name | None = None,
        expect: Name | None = None,
    ) -> Response:
        """What `conductor import` sends. Its body may change between releases."""
        # Parsed in a thread, since a large body would stall every other caller.
        data = await run_in_threadpool(_parse_import, await request.body())
        options: Json = {"dry_run": dry_run, "mode": mode, "source": source, "expect": expect}
        report = await run_in_threadpool(importing.run_import, cell, data, by, **options)
        counts = {key: report[key] for key in report if key not in ("warnings", "changes")}
        log.info("imported", by=by, **counts)
        return await run_in_threadpool(answer, report)

    @router.get("/v1/export", dependencies=OPERATORS, responses={200: {"content": {_LINES: {}}}})
    def export() -> Response:
        """The whole ledger as JSON Lines, which `conductor import` restores."""
        lines = backup.export(cell.ledger)
        first = next(lines)  # takes the snapshot, while a failure can still be a 503
        return StreamingResponse(_encoded(chain([first], lines)), media_type=_LINES)

    return router


def _parse_import(body: bytes) -> ImportData:
    try:
        return ImportData.model_validate(parse_json(body))
    except ValidationError as error:
        raise InvalidRequestError(describe(error.errors())) from None
    except ValueError as error:
        raise InvalidRequestError(str(error)) from None


def _encoded(lines: Iterator[Json]) -> Iterator[bytes]:
    while part := list(islice(lines, _LINES_AT_ONCE)):
        yield b"".join(to_json(line) + b"\n" for line in part)
