"""Who may call, and with how large a body: settled before any body is read."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from conductor.api.problems import problem
from scheduler_worker.contract import limits
from scheduler_worker.ledger.changes import ANONYMOUS
from scheduler_worker.runtime.settings import Role, Token

IMPORTS = "/v1/imports"
_LOCAL_ORIGIN = re.compile(rb"https?://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


def is_open(path: str) -> bool:
    """Probes, the OpenAPI document and the console's files hold nothing of the fleet."""
    return not path.startswith(("/v1/", "/metrics"))


class Gate:
    """Without tokens, which is allowed only on loopback, every caller is an operator."""

    def __init__(self, app: ASGIApp, tokens: Sequence[Token]) -> None:
        self._app = app
        # Looking up a digest takes a time that tells nothing about the secret.
        self._tokens = {_digest(each.token.get_secret_value().encode()): each for each in tokens}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        token = scope["token"] = self._token(headers) if self._tokens else None
        if self._tokens and token is None and not is_open(scope["path"]):
            refusal = problem(401, "A valid bearer token is needed", {"WWW-Authenticate": "Bearer"})
            return await refusal(scope, receive, send)
        # Loopback is no defence against a page from elsewhere in the operator's own browser.
        origin = headers.get(b"origin")
        if not self._tokens and origin and not _LOCAL_ORIGIN.fullmatch(origin):
            refusal = problem(403, "Without tokens, only pages on this machine may call")
            return await refusal(scope, receive, send)

        imports = scope["path"] == IMPORTS and (token is None or token.role == "operator")
        most = limits.MAX_IMPORT_BYTES if imports else limits.MAX_BODY_BYTES
        if int(headers.get(b"content-length", 0)) > most:
            return await problem(413, _too_long(most))(scope, receive, send)
        chunked = b"content-length" not in headers
        return await self._app(scope, _bounded(receive, most) if chunked else receive, send)

    def _token(self, headers: dict[bytes, bytes]) -> Token | None:
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        return self._tokens.get(_digest(secret.strip())) if scheme.lower() == b"bearer" else None


def authorise(request: Request, roles: Sequence[Role]) -> None:
    """Admit operators and these roles; an agent only to the host in the path that is its own."""
    token: Token | None = request.scope["token"]
    if token is None or token.role == "operator":
        return
    if token.role not in roles:
        raise HTTPException(403, f"The role {token.role} may not do this")
    if token.role == "agent" and request.path_params.get("name") != token.host:
        raise HTTPException(403, "An agent may speak only for its own host")


def allow(*roles: Role) -> list[Any]:
    async def check(request: Request) -> None:
        authorise(request, roles)

    return [Depends(check)]


READERS = allow("viewer", "service")
SERVICES = allow("service")
OPERATORS = allow()


async def _caller(request: Request) -> str:
    token: Token | None = request.scope["token"]
    if token is None:
        return ANONYMOUS
    return token.name or (f"agent {token.host}" if token.host else token.role)


By = Annotated[str, Depends(_caller)]
"""Who calls, as the change log names them."""


def _digest(secret: bytes) -> bytes:
    return sha256(secret).digest()


def _too_long(most: int) -> str:
    return f"The body is longer than {most} bytes"


def _bounded(receive: Receive, most: int) -> Receive:
    size = 0

    async def receive_some() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > most:
            raise HTTPException(413, _too_long(most))
        return message

    return receive_some
