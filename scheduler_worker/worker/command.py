"""The `scheduler-worker` command."""

import signal
from threading import Thread
from typing import Annotated

import typer

from scheduler_worker.bus.errors import BusMismatchError
from scheduler_worker.ledger.server import UnfitServerError
from scheduler_worker.runtime.logs import configure_logs
from scheduler_worker.runtime.options import BrokerUrl, Cell, Config, RedisUrl
from scheduler_worker.runtime.probes import serve_probes
from scheduler_worker.runtime.settings import SettingsError, load_settings
from scheduler_worker.worker.loop import Worker

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def work(
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /metrics, /healthz and /readyz.")
    ] = None,
    metrics_host: Annotated[str, typer.Option(help="The address for that port.")] = "127.0.0.1",
    config: Config = None,
    redis_url: RedisUrl = None,
    broker_url: BrokerUrl = None,
    cell: Cell = None,
) -> None:
    """Take placement requests from the queue, claim hosts for them, and publish the outcomes.

    Run as many as you like. SIGTERM finishes the batch in hand, then stops.
    """
    try:
        settings = load_settings(config, redis_url=redis_url, broker_url=broker_url, cell=cell)
        worker = Worker(settings)
    except SettingsError as error:
        raise _fail(str(error), 2) from None
    configure_logs(settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        # In a thread, since the signal may come while this one holds the event's lock.
        signal.signal(number, lambda *_: Thread(target=worker.stopping.set).start())
    if metrics_port:
        try:
            serve_probes(metrics_host, metrics_port, worker.metrics.registry, worker.is_ready)
        except OSError as error:
            raise _fail(f"Cannot listen on {metrics_host}:{metrics_port}: {error}", 1) from None
    try:
        worker.run()
    except (UnfitServerError, BusMismatchError) as error:
        raise _fail(str(error), 1) from None


def _fail(message: str, status: int) -> typer.Exit:
    typer.echo(f"Error: {message}", err=True)
    return typer.Exit(status)


def main() -> None:
    app(prog_name="scheduler-worker")
