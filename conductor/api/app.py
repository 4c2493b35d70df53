"""The API put together, and served."""

import gc
import ipaddress
import socket
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI

from conductor import console
from conductor.api import (
    changes,
    fleet,
    instances,
    lookups,
    maintenance,
    monitoring,
    operations,
    placements,
    questions,
    site,
)
from conductor.api.gate import Gate, is_open
from conductor.api.problems import PROBLEM, Problem, handle_errors
from conductor.service.conductor import Conductor
from conductor.service.lane import Lane
from scheduler_worker.contract.fields import Json
from scheduler_worker.runtime.logs import log
from scheduler_worker.runtime.settings import Settings, SettingsError


def create_app(conductor: Conductor) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with conductor.running():
            yield

    error = {
        "description": "A problem",
        "content": {PROBLEM: {"schema": Problem.model_json_schema()}},
    }
    app = FastAPI(
        title="vm-scheduler",
        version=version("vm-scheduler"),
        lifespan=lifespan,
        responses={"4XX": error, 503: error},
        docs_url=None,  # those pages load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,
    )
    for area in (
        placements,
        instances,
        fleet,
        site,
        changes,
        questions,
        lookups,
        operations,
        maintenance,
        monitoring,
        console,
    ):
        app.include_router(area.routes(conductor))
    handle_errors(app)
    app.state.reading = Lane(rests=True)  # RE2 holds the interpreter's lock while it compiles
    app.state.admission = conductor.admission
    app.add_middleware(Gate, tokens=conductor.cell.settings.tokens)
    _declare_tokens(app)
    return app


def serve(
    settings: Settings, host: str, port: int, tls_cert: Path | None, tls_key: Path | None
) -> None:
    if not settings.tokens and not _is_loopback(host):
        raise SettingsError(f"Refusing to listen on {host} without tokens: set `tokens` first")
    if tls_cert:
        _check_certificate(tls_cert, tls_key)
    elif not _is_loopback(host):
        log.warning("tokens travel in the clear unless a proxy in front serves HTTPS")
    conductor = Conductor(settings)
    conductor.check_server()
    log.info("conductor starting", cell=settings.cell, host=host, port=port)
    run(create_app(conductor), host, port, tls_cert, tls_key)


def run(app: FastAPI, host: str, port: int, tls_cert: Path | None, tls_key: Path | None) -> None:
    gc.freeze()
    gc.set_threshold(20_000)
    # While a thread computes, the event loop waits this long for its turn after every system call.
    sys.setswitchinterval(0.001)
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=65,
        timeout_graceful_shutdown=3,
    )
    server = _Server(config)
    with suppress(KeyboardInterrupt):
        server.run()
    if not server.started:
        sys.exit(1)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        app: Any = self.config.app
        app.state.admission.stop_waiting()
        await super().shutdown(sockets)


def _check_certificate(cert: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except OSError as error:
        raise SettingsError(
            f"Cannot serve HTTPS with {cert}: it takes a PEM certificate and its key, "
            f"without a passphrase ({error})"
        ) from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _declare_tokens(app: FastAPI) -> None:
    """The gate stands outside the routes, so FastAPI does not know of it."""
    generate = app.openapi

    def openapi() -> Json:
        document = generate()
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path, operations_at in document["paths"].items():
            for operation in operations_at.values():
                operation["security"] = [] if is_open(path) else [{"token": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
