"""The `scheduler-nova` command."""

import logging
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from conductor.client import Client
from conductor.clouds.openstack.live.adapter import Adapter, Options
from conductor.clouds.openstack.live.migrating import Migrator, signed_in
from scheduler_worker.runtime.probes import serve_probes
from scheduler_worker.runtime.settings import SettingsError

NOVA_RELEASE = "34"
"""We build on methods that are private to Nova's scheduler, and that any release may change."""
_RETRY_S = 2

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def schedule(
    context: typer.Context,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Let Nova decide, and report where we would differ.")
    ] = False,
    migrate_as: Annotated[
        str | None,
        typer.Option(
            metavar="CLOUD",
            help="Ask Nova for the moves of drains and rebalances, as this entry of clouds.yaml.",
        ),
    ] = None,
    interval: Annotated[
        float, typer.Option(min=0.1, help="Seconds between comparisons with Placement.")
    ] = 10,
    timeout: Annotated[
        float, typer.Option(min=0.1, help="Seconds to wait for a decision before Nova makes it.")
    ] = 10,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /metrics, /healthz and /readyz.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for that port.")] = "127.0.0.1",
) -> None:
    """Run in place of nova-scheduler, with SCHEDULER_URL and an operator's SCHEDULER_TOKEN.

    Any other option, such as --config-file, is Nova's.
    """
    try:
        check_release()
        if shadow and migrate_as:
            raise ValueError("--shadow changes nothing in Nova, so it cannot go with --migrate-as")
        client = Client(retry_s=_RETRY_S)
        # Nova reads both of these while it is imported.
        sys.argv[1:] = context.args
        os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
        from conductor.clouds.openstack.live.inside import service

        migrator = Migrator(signed_in(migrate_as)) if migrate_as else None
        cloud = service.configure()
    except (SettingsError, ValueError) as error:
        raise _fail(str(error), 2) from None
    logging.getLogger("httpx").setLevel(logging.WARNING)
    adapter = Adapter(client, cloud, Options(shadow, interval, timeout, migrator))
    if metrics_port:
        try:
            registry, follower = adapter.metrics.registry, adapter.follower
            serve_probes(metrics_host, metrics_port, registry, lambda: follower.is_current)
        except OSError as error:
            raise _fail(f"Cannot listen on {metrics_host}:{metrics_port}: {error}", 1) from None
    service.serve(adapter, cloud)


def check_release() -> None:
    try:
        found = metadata.version("nova")
    except metadata.PackageNotFoundError:
        raise ValueError("Nova is not installed here; install vm-scheduler[nova]") from None
    if found.partition(".")[0] != NOVA_RELEASE:
        raise ValueError(f"This is Nova {found}, and only Nova {NOVA_RELEASE} is supported")


def _fail(message: str, status: int) -> typer.Exit:
    typer.echo(f"Error: {message}", err=True)
    return typer.Exit(status)


def main() -> None:
    app(prog_name="scheduler-nova")
