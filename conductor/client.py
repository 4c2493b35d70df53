"""A typed client of the conductor's API."""

import ssl
import uuid
from collections.abc import Iterator, Mapping, Sequence
from time import monotonic
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic_core import to_json
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

from scheduler_worker.contract import (
    Adoption,
    Event,
    Failed,
    Host,
    HostStatus,
    Instance,
    Pool,
    PoolStatus,
    QuotaStatus,
    Request,
    Selected,
    Spec,
    parse_event,
)
from scheduler_worker.contract.fields import Json, Record, Reply
from scheduler_worker.settings import load_settings

Outcome = Selected | Failed
Body = Record | Reply | Mapping[str, Any]

_LONGEST_POLL_S = 30


class ApiError(Exception):
    """The conductor refused a call or, with a `status` of None, could not be reached."""

    request_id: str | None = None
    """From `submit`, `place` or `outcome`. Unless the status is 4xx, that request may stand."""

    def __init__(self, status: int | None, detail: str) -> None:
        super().__init__(status, detail)  # every argument, so that it can be pickled
        self.status, self.detail = status, detail

    def __str__(self) -> str:
        return self.detail


class StillPendingError(Exception):
    """There was no outcome in time. The request stands: follow it or cancel it by `request_id`."""

    def __init__(self, request_id: str) -> None:
        super().__init__(request_id)
        self.request_id = request_id

    def __str__(self) -> str:
        return f"Request {self.request_id} has no outcome yet"


class Client:
    """Repeats a call for up to `retry_s` while the conductor is away or busy.

    That is safe because every call may be repeated, and a request is given its ID before it is
    sent. `url` and `token` default to SCHEDULER_URL and SCHEDULER_TOKEN. Records may be given as
    the contract's classes or as plain maps. It may be shared between threads.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, retry_s: float = 30
    ) -> None:
        settings = load_settings(url=url, token=token)
        secret = settings.token and settings.token.get_secret_value()
        self._url = httpx.URL(settings.url)
        self._http = httpx.Client(
            base_url=self._url,
            headers={"Authorization": f"Bearer {secret}"} if secret else {},
            verify=self._url.scheme == "https"
            and ssl.create_default_context(cafile=settings.tls_ca_file),
            # A proxy cannot reach this machine's loopback.
            trust_env=self._url.host not in ("127.0.0.1", "localhost", "::1"),
        )
        self._retry_s = retry_s
        self._retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            wait=wait_random_exponential(multiplier=0.1, max=2),
            stop=stop_after_delay(retry_s),
            reraise=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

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

    def instance(self, instance_id: str) -> Instance:
        return Instance.model_validate(self.call("GET", "instances", instance_id))

    def adopt(self, instance_id: str, vm: Adoption | Instance | Mapping[str, Any]) -> Instance:
        body = {"resources": {}, **_plain(vm)} if isinstance(vm, Adoption) else vm
        return Instance.model_validate(self.call("PUT", "instances", instance_id, body=body))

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

    def hosts(self) -> Iterator[HostStatus]:
        return map(HostStatus.model_validate, self.items("hosts"))

    def put_host(self, host: Host | HostStatus | Mapping[str, Any]) -> HostStatus:
        body = _plain(host)
        return HostStatus.model_validate(self.call("PUT", "hosts", body["name"], body=body))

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
    ) -> None:
        beat = {"free": None if free is None else dict(free), "instances": instances}
        self.call("POST", "hosts", host, "heartbeat", body=beat)

    def put_pool(self, pool: Pool | PoolStatus | Mapping[str, Any]) -> PoolStatus:
        body = _plain(pool)
        return PoolStatus.model_validate(self.call("PUT", "pools", body["name"], body=body))

    def put_quota(self, project: str, limits: Mapping[str, float]) -> QuotaStatus:
        found = self.call("PUT", "quotas", project, body={"limits": dict(limits)})
        return QuotaStatus.model_validate(found)

    def items(self, *path: str, **query: Any) -> Iterator[Json]:
        """Every item of a paged list under /v1."""
        page = self.call("GET", *path, **query)
        yield from page["items"]
        while page["next"] is not None:
            page = self.call("GET", *path, **query, after=page["next"])
            yield from page["items"]

    def call(
        self,
        method: str,
        *path: str,
        body: Body | None = None,
        patience_s: float = 30,
        **query: Any,
    ) -> Json:
        """Any route under /v1, by its path's parts. An answer without a body is {}."""
        request = self._build(method, path, body, patience_s + query.get("timeout", 0), query)
        response = self._send_patiently(request)
        try:
            return dict(response.json()) if response.content else {}
        except (ValueError, TypeError):
            raise ApiError(response.status_code, f"{self._url} is not a conductor") from None

    def download(self, *path: str, patience_s: float = 3600) -> Iterator[bytes]:
        """The body of a GET, as it arrives."""
        request = self._build("GET", path, None, patience_s, {})
        response = self._send_patiently(request, stream=True)
        try:
            yield from response.iter_bytes()
        except httpx.TransportError as error:
            raise ApiError(None, f"The conductor's answer broke off: {error}") from None
        finally:
            response.close()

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

    def _build(
        self, method: str, path: Sequence[str], body: Body | None, timeout: float, query: Json
    ) -> httpx.Request:
        # Dots too are escaped, or a name such as ".." would be taken as a step up the path.
        url = "/v1/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in path)
        return self._http.build_request(
            method,
            url,
            params={name: value for name, value in query.items() if value is not None},
            content=None if body is None else to_json(_plain(body)),
            headers={"Content-Type": "application/json"},
            timeout=httpx.Timeout(timeout, connect=5),
        )

    def _send_patiently(self, request: httpx.Request, stream: bool = False) -> httpx.Response:
        # The clock starts at the first failure, since a long poll may break late.
        try:
            return self._send(request, stream)
        except ApiError as error:
            if not self._retry_s or not _may_pass(error):
                raise
        return self._retrying(self._send, request, stream)

    def _send(self, request: httpx.Request, stream: bool = False) -> httpx.Response:
        try:
            response = self._http.send(request, stream=stream)
            if response.is_success:
                return response
            response.read()
        except httpx.TransportError as error:
            raise ApiError(None, f"Cannot reach the conductor at {self._url}: {error}") from None
        is_problem = response.headers.get("content-type") == "application/problem+json"
        detail = response.json()["detail"] if is_problem else response.reason_phrase
        raise ApiError(response.status_code, detail)


def new_request_id() -> str:
    return f"req-{uuid.uuid4().hex}"


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, ApiError) or "CERTIFICATE_VERIFY_FAILED" in error.detail:
        return False
    return error.status in (None, 429, 502, 503, 504)


def _plain(body: Body) -> Json:
    return body.to_json() if isinstance(body, Record) else dict(body)


def _with_id(request: Body) -> Json:
    body = _plain(request)
    return body | {"request_id": body.get("request_id") or new_request_id()}


def _outcome(event: Json) -> Outcome:
    return (Selected if "selections" in event else Failed).model_validate(event)
