"""The `conductor` command."""

from collections.abc import Callable

import typer

from conductor.cli import asking, fleet, lifecycle, maintenance, placing, running, transfer
from conductor.cli.output import UsageError, fail
from conductor.client import ApiError
from conductor.importers import BadInput
from conductor.local.stack import StackError
from scheduler_worker.engine.demand import InvalidRequestError
from scheduler_worker.ledger.server import UnfitServerError
from scheduler_worker.settings import SettingsError

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Run": [running.demo, running.dev, running.serve],
    "Place": [placing.place, placing.plan, asking.explain, asking.capacity, asking.pending],
    "After placement": [
        lifecycle.instances,
        lifecycle.confirm,
        lifecycle.move,
        lifecycle.resize,
        lifecycle.retry,
        lifecycle.abort,
        lifecycle.cancel,
        lifecycle.release,
    ],
    "Fleet": [
        transfer.import_,
        fleet.hosts,
        fleet.pools,
        fleet.quota,
        fleet.cordon,
        fleet.uncordon,
    ],
    "Maintain": [maintenance.drain, maintenance.audit, asking.events, transfer.export],
}

app = typer.Typer(
    help="Decides on which host each virtual machine runs, and explains why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def main() -> None:
    try:
        app(prog_name="conductor")
    except (UsageError, SettingsError) as error:
        fail(str(error), 2)
    except ApiError as error:
        hint = "" if error.status else "\nStart one with `conductor dev`, or set SCHEDULER_URL."
        fail(f"{error}{hint}", 1)
    except (BadInput, InvalidRequestError, StackError, UnfitServerError) as error:
        fail(str(error), 1)
