"""Commands that run things: serve, dev and demo."""

import os
import signal
import time
from pathlib import Path
from typing import Annotated

import typer

from conductor.cli.output import UsageError, counted, fail, say
from scheduler_worker.runtime.options import BrokerUrl, Cell, Config, RedisUrl
from scheduler_worker.runtime.settings import load_settings

_PORT = 8642
Port = Annotated[int, typer.Option(min=0, max=65535)]
Pem = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="PEM, to serve HTTPS.")]


def serve(
    port: Port = _PORT,
    host: Annotated[str, typer.Option(help="Beyond loopback only with tokens.")] = "127.0.0.1",
    tls_cert: Pem = None,
    tls_key: Pem = None,
    config: Config = None,
    redis_url: RedisUrl = None,
    broker_url: BrokerUrl = None,
    cell: Cell = None,
) -> None:
    """Serve the API and the console, and do the upkeep. Run as many as you like."""
    from conductor.api import app
    from scheduler_worker.ledger.server import UnfitServerError
    from scheduler_worker.runtime.logs import configure_logs

    if tls_key and not tls_cert:
        raise UsageError("--tls-key needs --tls-cert")
    settings = load_settings(config, redis_url=redis_url, broker_url=broker_url, cell=cell)
    configure_logs(settings)
    try:
        app.serve(settings, host, port, tls_cert, tls_key)
    except UnfitServerError as error:
        fail(str(error), 1)


def dev(
    port: Port = _PORT,
    workers: Annotated[int, typer.Option(min=0, max=64)] = 2,
    data_dir: Annotated[Path, typer.Option(help="The data survives here.")] = Path(
        ".scheduler-data"
    ),
    redis_port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any.")] = 0,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log to files in that folder.")] = False,
    config: Config = None,
) -> None:
    """Run a private Redis, a conductor and workers on loopback, until interrupted."""
    from conductor.local.stack import Stack
    from scheduler_worker.ledger.policy import policy_of
    from scheduler_worker.runtime.logs import configure_logs

    if config:
        os.environ["SCHEDULER_CONFIG"] = str(config)
    settings = load_settings()
    policy_of(settings)  # a bad one is reported here, and not by each child
    configure_logs(settings)
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.default_int_handler)
    try:
        with Stack(
            data_dir, workers=workers, port=port, redis_port=redis_port, quiet=quiet
        ) as stack:
            say(f"Ready: API and console at {stack.url}, {counted(workers, 'worker')}", "green")
            say(f"Redis is at {stack.redis_url}, with its data in {data_dir}. Ctrl-C stops it all.")
            if settings.broker_url:
                say("Requests and events go through the broker that the settings name.", "yellow")
            while True:
                time.sleep(1)
                stack.revive()
    except KeyboardInterrupt:
        say("Stopped")


def demo() -> None:
    """Start a private stack, show the main job on a built-in fleet, and stop."""
    from conductor.cli.demo import run_demo

    # The demo must never touch a real cell, whatever this shell is set up for.
    for name in [name for name in os.environ if name.upper().startswith("SCHEDULER_")]:
        del os.environ[name]
    raise typer.Exit(not run_demo())
