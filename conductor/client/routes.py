"""A typed client of the conductor's API."""

import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from time import monotonic
from typing import Any

from conductor.client.transport import ApiError, Body, Transport, plain
from scheduler_worker.contract import (
    Adoption,
    Change,
    Constraint,
    EditedInstance,
    Event,
    Failed,
    GroupStatus,
    Host,
    HostStatus,
    Instance,
    Operation,
    OperationSpec,
    Policy,
    PolicyStatus,
    Pool,
    PoolStatus,
    QuotaStatus,
    Request,
    Rule,
    RuleReport,
    Selected,
    Spec,
    Usage,
    parse_event,
)
from scheduler_worker.contract.fields import Json

Outcome = Selected | Failed

_LONGEST_POLL_S = 30


class StillPendingError(Exception):
    """There was no outcome in time. The request stands: follow it or cancel it by `request_id`."""

    def __init__(self, request_id: str) -> None:
        super().__init__(request_id)
        self.request_id = request_id

    def __str__(self) -> str:
        return f"Request {self.request_id} has no outcome yet"


class Client(Transport):
    """Repeats a call for up to `retry_s` while the conductor is away or busy.

    That is safe because every call may be repeated, and a request is given its ID before it is
    sent. `url` and `token` default to SCHEDULER_URL and SCHEDULER_TOKEN. Records may be given as
    the contract's classes or as plain maps. It may be shared between threads.
    """

    def submit(self, request: Request | Mapping[str, Any]) -> str:
        """Queue a request, and return its ID."""
        body = _with_id(request)
        self._about(body["request_id"], "POST", "placements", body=body)
        return str(body["request_id"])

    def place(self, request: Request | Mapping[str, Any], timeout: float = 60) -> Outcome:
        """Submit a request of any action and wait for its outcome. A refusal is an outcome."""
        body = _with_id(request)
        return self._poll(body["request_id"], timeout, "POST", "placements", body=body)

    def outcome(self, request_id: str, timeout: float = 0) -> Outcome:
        return self._poll(request_id, timeout, "GET", "placements", request_id)

    def cancel(self, request_id: str) -> Outcome:
        """The `cancelled` failure, or the outcome that came first."""
        return _outcome(self.call("DELETE", "placements", request_id))

    def plan(self, request: Request | Mapping[str, Any]) -> Json:
        return self.call("POST", "plans", body=request)

    def capacity(self, spec: Spec | Mapping[str, Any], by: str | None = None) -> Json:
        return self.call("POST", "capacity", body=spec, by=by)

    def explain(self, request_or_instance_id: str) -> list[Json]:
        return list(self.call("GET", "explanations", request_or_instance_id)["items"])

    def events(self, after: str | None = None) -> tuple[list[Event], str]:
        """The next page of events, and the cursor after it."""
        page = self.call("GET", "events", after=after)
        return [parse_event(item) for item in page["items"]], page["next"]

    def failures(
        self,
        project: str | None = None,
        since: datetime | str | None = None,
        reason: str | None = None,
        *,
        until: datetime | str | None = None,
        request_or_instance_id: str | None = None,
    ) -> Iterator[Failed]:
        """Newest first. A time must have a zone."""
        query = {"project": project, "reason": reason, "id": request_or_instance_id}
        found = self.items("failures", **query, since=since, until=until, limit=100)
        return map(Failed.model_validate, found)

    def usage(self, by: str = "project", *, sort: str | None = None) -> Iterator[Usage]:
        """By project, or by the values of a host attribute."""
        return map(Usage.model_validate, self.items("usage", by=by, sort=sort))

    def groups(
        self, project: str | None = None, name: str | None = None, *, broken: bool = False
    ) -> Iterator[GroupStatus]:
        found = self.items("groups", project=project, name=name, broken=broken)
        return map(GroupStatus.model_validate, found)

    def instances(
        self,
        project: str | None = None,
        group: str | None = None,
        state: str | None = None,
        *,
        host: str | None = None,
    ) -> Iterator[Instance]:
        """In no order. One may come twice, if others come and go meanwhile."""
        found = self.items("instances", project=project, group=group, state=state, host=host)
        return map(Instance.model_validate, found)

    def instance(self, instance_id: str) -> Instance:
        return Instance.model_validate(self.call("GET", "instances", instance_id))

    def adopt(self, instance_id: str, vm: Adoption | Instance | Mapping[str, Any]) -> Instance:
        body = {"resources": {}, **plain(vm)} if isinstance(vm, Adoption) else vm
        return Instance.model_validate(self.call("PUT", "instances", instance_id, body=body))

    def edit_instance(self, instance_id: str, patch: Mapping[str, Any]) -> EditedInstance:
        """Apply a JSON Merge Patch, in which None removes a field or a label."""
        found = self.call("PATCH", "instances", instance_id, body=patch)
        return EditedInstance.model_validate(found)

    def confirm(self, instance_id: str, claim: str) -> Instance:
        found = self.call("POST", "instances", instance_id, "confirm", body={"claim": claim})
        return Instance.model_validate(found)

    def abort(self, instance_id: str, claim: str) -> Instance:
        found = self.call("POST", "instances", instance_id, "abort", body={"claim": claim})
        return Instance.model_validate(found)

    def release(self, instance_id: str, claim: str | None = None) -> None:
        self.call("DELETE", "instances", instance_id, claim=claim)

    def host(self, name: str) -> HostStatus:
        return HostStatus.model_validate(self.call("GET", "hosts", name))

    def hosts(
        self,
        where: Sequence[Constraint | Mapping[str, Any]] = (),
        *,
        state: str | None = None,
        sort: str | None = None,
    ) -> Iterator[HostStatus]:
        """Those that meet every constraint."""
        query = json.dumps([plain(each) for each in where]) if where else None
        return map(
            HostStatus.model_validate, self.items("hosts", where=query, state=state, sort=sort)
        )

    def put_host(self, host: Host | HostStatus | Mapping[str, Any]) -> HostStatus:
        body = plain(host)
        return HostStatus.model_validate(self.call("PUT", "hosts", body["name"], body=body))

    def patch_host(self, name: str, patch: Mapping[str, Any]) -> HostStatus:
        """Apply a JSON Merge Patch. What it sets outlives `put_host` and an import."""
        return HostStatus.model_validate(self.call("PATCH", "hosts", name, body=patch))

    def revert_host(self, name: str, field: str | None = None) -> HostStatus:
        """Hand back a field that a patch has set, such as `attributes.rack`, or all of them."""
        found = self.call("DELETE", "hosts", name, "overrides", field=field)
        return HostStatus.model_validate(found)

    def remove_host(self, name: str) -> None:
        self.call("DELETE", "hosts", name)

    def cordon(self, host: str, reason: str = "") -> HostStatus:
        found = self.call("POST", "hosts", host, "cordon", body={"reason": reason})
        return HostStatus.model_validate(found)

    def uncordon(self, host: str) -> HostStatus:
        return HostStatus.model_validate(self.call("POST", "hosts", host, "uncordon"))

    def heartbeat(
        self,
        host: str,
        free: Mapping[str, float] | None = None,
        instances: Sequence[str] | None = None,
        *,
        healthy: bool = True,
        reason: str = "",
    ) -> None:
        beat: Json = {"free": None if free is None else dict(free), "instances": instances}
        if not healthy:
            beat |= {"healthy": False, "reason": reason}
        self.call("POST", "hosts", host, "heartbeat", body=beat)

    def put_pool(self, pool: Pool | PoolStatus | Mapping[str, Any]) -> PoolStatus:
        body = plain(pool)
        return PoolStatus.model_validate(self.call("PUT", "pools", body["name"], body=body))

    def put_quota(self, project: str, limits: Mapping[str, float]) -> QuotaStatus:
        found = self.call("PUT", "quotas", project, body={"limits": dict(limits)})
        return QuotaStatus.model_validate(found)

    def changes(
        self, name: str | None = None, kind: str | None = None, by: str | None = None
    ) -> Iterator[Change]:
        """Who changed what, newest first."""
        return map(Change.model_validate, self.items("changes", name=name, kind=kind, by=by))

    def preview_operation(
        self, spec: OperationSpec | Mapping[str, Any], cordon: bool = False
    ) -> Json:
        """The moves that it would make, and the VMs that cannot move."""
        return self.call("POST", "operation-plans", body=spec, cordon=cordon, patience_s=600)

    def start_operation(self, spec: OperationSpec | Mapping[str, Any]) -> Operation:
        body = plain(spec)
        body["operation_id"] = body.get("operation_id") or f"op-{uuid.uuid4().hex[:12]}"
        return Operation.model_validate(self.call("POST", "operations", body=body))

    def operations(self) -> list[Operation]:
        """Those that run and the latest that ended, oldest first."""
        return list(map(Operation.model_validate, self.items("operations")))

    def operation(self, operation_id: str) -> Operation:
        return Operation.model_validate(self.call("GET", "operations", operation_id))

    def operation_plan(self, operation_id: str) -> Json:
        """What it has still to do, in the form of a preview."""
        return self.call("GET", "operations", operation_id, "plan", patience_s=600)

    def cancel_operation(self, operation_id: str) -> Operation:
        return Operation.model_validate(self.call("DELETE", "operations", operation_id))

    def rules(self) -> list[Rule]:
        return [Rule.model_validate(each) for each in self.items("rules")]

    def put_rule(self, rule: Rule | Mapping[str, Any], *, dry_run: bool = False) -> RuleReport:
        body = plain(rule)
        found = self.call("PUT", "rules", body["name"], body=body, dry_run=dry_run, patience_s=600)
        return RuleReport.model_validate(found)

    def delete_rule(self, name: str) -> None:
        self.call("DELETE", "rules", name)

    def policy(self) -> PolicyStatus:
        return PolicyStatus.model_validate(self.call("GET", "policy"))

    def put_policy(self, policy: Policy | PolicyStatus | Mapping[str, Any]) -> PolicyStatus:
        return PolicyStatus.model_validate(self.call("PUT", "policy", body=policy))

    def _poll(
        self, request_id: str, timeout: float, *route: str, body: Body | None = None
    ) -> Outcome:
        deadline = monotonic() + timeout
        while True:
            wait = round(min(max(deadline - monotonic(), 0), _LONGEST_POLL_S), 3)
            found = self._about(request_id, *route, body=body, timeout=wait)
            if "type" in found:
                return _outcome(found)
            if monotonic() >= deadline:
                raise StillPendingError(request_id)

    def _about(self, request_id: str, *route: str, **options: Any) -> Json:
        try:
            return self.call(*route, **options)
        except ApiError as error:
            error.request_id = request_id
            raise


def new_request_id() -> str:
    return f"req-{uuid.uuid4().hex}"


def _with_id(request: Body) -> Json:
    body = plain(request)
    return body | {"request_id": body.get("request_id") or new_request_id()}


def _outcome(event: Json) -> Outcome:
    return (Selected if "selections" in event else Failed).model_validate(event)
