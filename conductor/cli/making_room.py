"""`conductor place --make-room`: reserve the room, move other VMs out of it, and take it."""

import time
from contextlib import suppress

import typer

from conductor.cli import following, submitting
from conductor.cli.output import say, warn
from conductor.cli.plans import show_status, show_steps
from conductor.client import ApiError, Client, StillPendingError, new_request_id
from scheduler_worker.contract import OperationSpec, Request
from scheduler_worker.contract.fields import Json

_WAIT_S = 3600
_POLL_S = 0.2


def run(
    client: Client, request: Request, timeout: float, *, copy_data: bool, as_json: bool
) -> None:
    fields = _as_sent_before(request, client) or _reserving(request, client, copy_data=copy_data)
    request_id = request.request_id or new_request_id()
    request = request.model_copy(update=fields | {"request_id": request_id})
    if fields:
        spec = OperationSpec(
            kind="rebalance", goal="room", request_id=request_id, copy_data=copy_data
        )
        client.submit(request)
        try:
            if _has_to_wait(client, request_id, timeout):
                _move(client, spec, timeout, as_json=as_json)
        except ApiError:  # or it would keep room that nothing is going to free
            with suppress(ApiError):
                client.cancel(request_id)
            raise
    submitting.run(client, [request], timeout, as_json=as_json)


def _as_sent_before(request: Request, client: Client) -> Json:
    """So that the command can be repeated with the same `--request-id`."""
    with suppress(ApiError):
        sent = client.explain(request.request_id)[-1]["request"] if request.request_id else None
        if sent and "reserve_on" in sent:
            return {name: sent[name] for name in ("reserve", "reserve_on", "wait_s")}
    return {}


def _reserving(request: Request, client: Client, *, copy_data: bool) -> Json:
    """The fields that keep its room. None if it is to be placed, or refused, as it is."""
    outcome = client.plan(request)["outcome"]
    remedies = outcome.get("remedies", ())
    if not (room := next((each for each in remedies if "moves" in each["change"]), None)):
        warn(
            ["No moves were found that make room"] if outcome.get("reason") == "no_capacity" else []
        )
        return {}
    if not copy_data and any(move["copies"] for move in room["change"]["moves"]):
        warn(["The moves that make room copy data, which --copy-data allows"])
        return {}
    return {"reserve": True, "reserve_on": room["reserve_on"], "wait_s": request.wait_s or _WAIT_S}


def _has_to_wait(client: Client, request_id: str, timeout: float) -> bool:
    """False if it has been decided meanwhile, or no worker has looked at it."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(StillPendingError):
            client.outcome(request_id, _POLL_S)
            return False
        with suppress(ApiError):  # it has no explanation until it is first refused
            return bool(client.explain(request_id))
        if time.monotonic() > deadline:
            raise ApiError(504, f"No worker decided {request_id} in {timeout:g} s; it is cancelled")


def _move(client: Client, spec: OperationSpec, timeout: float, *, as_json: bool) -> None:
    plan, request_id = client.preview_operation(spec), str(spec.request_id)
    if plan["steps"]:
        operation = client.start_operation(spec)
        name = operation.operation_id
        if not as_json:
            show_steps(plan, is_applied=True)
            say(f"Kept room for {request_id}; started {name}, which goes on without this terminal")
        if not following.follow(client, operation, timeout, wait=True, as_json=as_json):
            if client.operation(name).state == "running":
                warn(
                    [f"{request_id} waits for those moves; `conductor cancel {request_id}` ends it"]
                )
                raise typer.Exit(1)
            client.cancel(request_id)
        plan = client.operation_plan(name)
    if plan["blocked"]:
        if not as_json:
            show_status(plan, with_totals=False)
        client.cancel(request_id)
