"""Hosts, pools and quotas."""

import re
from bisect import bisect
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from conductor.api import views
from conductor.api.gate import OPERATORS, READERS, SERVICES, By, allow
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import HostBody, Limit, Page, PathName, PoolBody, Sort, returns
from conductor.service import hosts
from conductor.service.cell import View
from conductor.service.coalescer import Coalescer
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from conductor.service.lookups.hosts import find_hosts
from conductor.service.lookups.usage import BY_NAME
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import Json, Name, Text
from scheduler_worker.contract.hosts import (
    Cordon,
    Heartbeat,
    HostState,
    HostStatus,
    PoolStatus,
    Quota,
    QuotaStatus,
)
from scheduler_worker.engine.explain.warnings import warnings_about
from scheduler_worker.engine.state.allocation import HOST, POOL, PROJECT
from scheduler_worker.engine.state.hardware.counters import is_hardware
from scheduler_worker.ledger import NotFoundError, instances, owners
from scheduler_worker.ledger.definitions import Definition, spoken
from scheduler_worker.runtime.logs import log

After = Annotated[Name | None, Query()]
Where = Annotated[str | None, Query(description="A list of constraints as JSON: all must hold")]
_OWN_AGENT = allow("agent")
_READERS_AND_OWN_AGENT = allow("viewer", "service", "agent")


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["fleet"], route_class=StrictRoute)
    ledger = conductor.cell.ledger
    view = View(ledger, for_planning=False)
    selections = Lane(view.longest_wait_s)
    report: Coalescer[tuple[str, Heartbeat], bool] = Coalescer(partial(owners.heartbeats, ledger))

    def listing(kind: str, after: str | None, limit: int) -> Response:
        items, last = owners.page(ledger, kind, after, limit)
        return answer({"items": list(map(views.owner, items)), "next": last})

    def selection(
        where: str, state: HostState | None, sort: str, after: str, limit: int
    ) -> Response:
        constraints = hosts.parse_where(where)
        with view.world() as world:
            names = find_hosts(world.fleet, constraints, state, sort)
            warnings = warnings_about(constraints, world.fleet)
        # In any order but the names' a host can change its place, so the cursor is a count.
        start = bisect(names, after) if sort == BY_NAME else _offset(after)
        end = start + limit
        items = owners.read_all(ledger, [HOST + name for name in names[start:end]])
        last = None if end >= len(names) else names[end - 1] if sort == BY_NAME else str(end)
        page = {"items": list(map(views.owner, items)), "next": last}
        return answer(page | {"warnings": warnings} if warnings else page)

    def show(owner: str) -> Response:
        found = owners.read(ledger, owner)
        is_held = any(map(is_hardware, found.account.get("used", ())))
        residents = instances.on_host(ledger, owner.removeprefix(HOST)) if is_held else {}
        return answer(views.owner(found, residents))

    def define(owner: str, record: Definition, by: str) -> Response:
        owners.define(ledger, {owner: record}, by)
        return show(owner)

    def remove(owner: str, by: str) -> Response:
        owners.remove(ledger, owner, by)
        return Response(status_code=204)

    async def beat(owner: str, heartbeat: Heartbeat | None) -> Response:
        if not await report((owner, heartbeat or Heartbeat())):
            raise NotFoundError(f"There is no {spoken(owner)}")
        return Response(status_code=204)

    @router.post("/hosts/{name}/heartbeat", dependencies=_OWN_AGENT, status_code=204)
    async def host_heartbeat(name: PathName, heartbeat: Heartbeat | None = None) -> Response:
        return await beat(HOST + name, heartbeat)

    @router.get("/hosts", dependencies=READERS, responses=returns(Page[HostStatus]))
    async def list_hosts(
        by: By,
        after: After = None,
        limit: Limit = 1000,
        where: Where = None,
        state: HostState | None = None,
        sort: Sort = BY_NAME,
    ) -> Response:
        if where is None and state is None and sort == BY_NAME:
            return await run_in_threadpool(listing, HOST, after, limit)
        where = "[]" if where is None else where
        return await selections.run(by, partial(selection, where, state, sort, after or "", limit))

    @router.get("/hosts/{name}", dependencies=_READERS_AND_OWN_AGENT, responses=returns(HostStatus))
    def get_host(name: PathName) -> Response:
        return show(HOST + name)

    @router.put("/hosts/{name}", dependencies=_OWN_AGENT, responses=returns(HostStatus))
    def put_host(name: PathName, host: HostBody, by: By) -> Response:
        """Define a host. Its usage, its cordon and its overrides stay as they are."""
        _check_name(name, host.name)
        _check_name(name, host.attributes.get("host"), "attributes.host")
        return define(HOST + name, host.model_copy(update={"name": name}), by)

    @router.patch("/hosts/{name}", dependencies=OPERATORS, responses=returns(HostStatus))
    def patch_host(name: PathName, patch: Json, by: By) -> Response:
        """Apply a JSON Merge Patch. What it sets outlives a `PUT` and an import."""
        _check_name(name, patch.pop("name", None))
        hosts.patch(ledger, name, patch, by)
        return get_host(name)

    @router.delete("/hosts/{name}/overrides", dependencies=OPERATORS, responses=returns(HostStatus))
    def revert_host(name: PathName, by: By, field: Text | None = None) -> Response:
        """Hand one field, or all, back to the host's agent or import."""
        owners.override(ledger, name, lambda old: old.reverted(field), "reverted", by)
        return get_host(name)

    @router.delete("/hosts/{name}", dependencies=OPERATORS, status_code=204)
    def delete_host(name: PathName, by: By) -> Response:
        return remove(HOST + name, by)

    @router.post("/hosts/{name}/cordon", dependencies=OPERATORS, responses=returns(HostStatus))
    def cordon(name: PathName, by: By, body: Cordon | None = None) -> Response:
        reason = body.reason if body else ""
        owners.cordon(ledger, name, reason, by, keep_reason=not reason)
        log.info("cordoned", host=name, reason=reason)
        return get_host(name)

    @router.post("/hosts/{name}/uncordon", dependencies=OPERATORS, responses=returns(HostStatus))
    def uncordon(name: PathName, by: By, body: Cordon | None = None) -> Response:
        owners.cordon(ledger, name, None, by)
        log.info("uncordoned", host=name, reason=body.reason if body else "")
        return get_host(name)

    @router.get("/pools", dependencies=READERS, responses=returns(Page[PoolStatus]))
    def list_pools(after: After = None, limit: Limit = 1000) -> Response:
        return listing(POOL, after, limit)

    @router.get("/pools/{name}", dependencies=READERS, responses=returns(PoolStatus))
    def get_pool(name: PathName) -> Response:
        return answer(views.owner(owners.read(ledger, POOL + name)))

    @router.put("/pools/{name}", dependencies=OPERATORS, responses=returns(PoolStatus))
    def put_pool(name: PathName, pool: PoolBody, by: By) -> Response:
        _check_name(name, pool.name)
        return define(POOL + name, pool.model_copy(update={"name": name}), by)

    @router.delete("/pools/{name}", dependencies=OPERATORS, status_code=204)
    def delete_pool(name: PathName, by: By) -> Response:
        return remove(POOL + name, by)

    @router.post("/pools/{name}/heartbeat", dependencies=SERVICES, status_code=204)
    async def pool_heartbeat(name: PathName, heartbeat: Heartbeat) -> Response:
        """Report what is really free in a pool, for its `min_free`."""
        if heartbeat.instances is not None:
            raise InvalidRequestError("instances: only a host reports them")
        if not heartbeat.healthy:
            raise InvalidRequestError("healthy: only a host reports it")
        return await beat(POOL + name, heartbeat)

    @router.get("/quotas", dependencies=READERS, responses=returns(Page[QuotaStatus]))
    def list_quotas(after: After = None, limit: Limit = 1000) -> Response:
        return listing(PROJECT, after, limit)

    @router.get("/quotas/{project}", dependencies=READERS, responses=returns(QuotaStatus))
    def get_quota(project: PathName) -> Response:
        return answer(views.owner(owners.read(ledger, PROJECT + project)))

    @router.put("/quotas/{project}", dependencies=OPERATORS, responses=returns(QuotaStatus))
    def put_quota(project: PathName, quota: Quota, by: By) -> Response:
        return define(PROJECT + project, quota, by)

    @router.delete("/quotas/{project}", dependencies=OPERATORS, status_code=204)
    def delete_quota(project: PathName, by: By) -> Response:
        return remove(PROJECT + project, by)

    return router


def _offset(after: str) -> int:
    if not re.fullmatch("[0-9]{0,18}", after):
        raise InvalidRequestError("after: takes the `next` of a page with the same sort")
    return int(after or 0)


def _check_name(in_path: str, in_body: object, field: str = "name") -> None:
    if in_body not in (None, in_path):
        raise InvalidRequestError(f"{field}: is {in_body}, but the path says {in_path}")
