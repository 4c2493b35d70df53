"""Calls to the conductor over HTTP, repeated while it is away or busy."""

import ssl
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic_core import to_json

from scheduler_worker.contract.fields import Json, Record, Reply
from scheduler_worker.runtime.retry import retry_for
from scheduler_worker.runtime.settings import load_settings

Body = Record | Reply | Mapping[str, Any]

_LARGEST_PAGE = 1000


class ApiError(Exception):
    """The conductor refused a call or, with a `status` of None, could not be reached."""

    request_id: str | None = None
    """From `submit`, `place` or `outcome`. Unless the status is 4xx, that request may stand."""

    def __init__(self, status: int | None, detail: str) -> None:
        super().__init__(status, detail)  # every argument, so that it can be pickled
        self.status, self.detail = status, detail

    def __str__(self) -> str:
        return self.detail


class Transport:
    """The part of `Client` that knows no route."""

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
        self._retrying = retry_for(retry_s, _may_pass)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def items(self, *path: str, **query: Any) -> Iterator[Json]:
        """Every item of a paged list under /v1."""
        page = self.call("GET", *path, **query)
        yield from page["items"]
        while page["next"] is not None:
            page = self.call("GET", *path, **query, after=page["next"])
            yield from page["items"]

    def first(self, most: int | None, *path: str, **query: Any) -> Iterator[Json]:
        """As `items`, but reads no more than it needs to give `most` of them."""
        return islice(self.items(*path, **query, limit=most and min(most, _LARGEST_PAGE)), most)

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
        response = self._send_with_retries(request)
        try:
            return dict(response.json()) if response.content else {}
        except (ValueError, TypeError):
            raise ApiError(response.status_code, f"{self._url} is not a conductor") from None

    def download(self, *path: str, patience_s: float = 3600) -> Iterator[bytes]:
        """The body of a GET, as it arrives."""
        request = self._build("GET", path, None, patience_s, {})
        response = self._send_with_retries(request, stream=True)
        try:
            yield from response.iter_bytes()
        except httpx.TransportError as error:
            raise ApiError(None, f"The conductor's answer broke off: {error}") from None
        finally:
            response.close()

    def _build(
        self, method: str, path: Sequence[str], body: Body | None, timeout: float, query: Json
    ) -> httpx.Request:
        # Dots too are escaped, or a name such as ".." would be taken as a step up the path.
        url = "/v1/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in path)
        return self._http.build_request(
            method,
            url,
            params={name: value for name, value in query.items() if value is not None},
            content=None if body is None else to_json(plain(body)),
            headers={"Content-Type": "application/json"},
            timeout=httpx.Timeout(timeout, connect=5),
        )

    def _send_with_retries(self, request: httpx.Request, stream: bool = False) -> httpx.Response:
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
        raise ApiError(response.status_code, _detail(response))


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, ApiError) or "CERTIFICATE_VERIFY_FAILED" in error.detail:
        return False
    return error.status in (None, 429, 502, 503, 504)


def plain(body: Body) -> Json:
    return body.to_json() if isinstance(body, Record) else dict(body)


def _detail(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return response.reason_phrase  # a proxy's own answer
