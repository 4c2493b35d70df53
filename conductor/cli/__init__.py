"""The `conductor` command.

Every command's module is loaded at every start. So a command imports what is heavy (the engine,
the ledger, the bus, the API, the clouds' formats) inside the function that needs it.
"""

import gc
import sys
from collections.abc import Callable
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from conductor.cli import (
    agent,
    asking,
    changes,
    editing,
    fleet,
    instance_edits,
    lifecycle,
    lookups,
    maintenance,
    operating,
    placing,
    running,
    simulating,
    site,
    transfer,
)
from conductor.cli.output import UsageError, fail, say
from conductor.client import ApiError, StillPendingError
from conductor.files.report import BadInput
from conductor.local import StackError
from scheduler_worker.runtime.settings import SettingsError


class _Conductor(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Turns each expected error into a message and an exit status."""
        try:
            return super().invoke(ctx)
        except (UsageError, SettingsError) as error:
            fail(str(error), 2)
        except ApiError as error:
            hint = "" if error.status else "\nStart one with `conductor dev`, or set SCHEDULER_URL."
            fail(f"{error}{hint}", 1)
        except (BadInput, StackError, StillPendingError) as error:
            fail(str(error), 1)


app = typer.Typer(
    cls=_Conductor,
    help="Decides on which host each virtual machine runs, and explains why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"conductor {version('vm-scheduler')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


_add("Run", running.demo, running.dev, running.serve, agent.agent)
_add("Place", placing.place, placing.plan, asking.explain, asking.capacity, asking.pending)
_add("Place", simulating.simulate)
_add("After placement", lifecycle.instances, lifecycle.confirm, lifecycle.move, lifecycle.resize)
_add("After placement", lifecycle.retry, lifecycle.abort, lifecycle.cancel, lifecycle.release)
_add("After placement", instance_edits.edit)
_add("Fleet", transfer.import_, fleet.hosts, fleet.pools, fleet.quota, fleet.cordon, fleet.uncordon)
_add("Fleet", editing.label, editing.revert, editing.remove)
_add("Look up", lookups.failures, lookups.usage, lookups.groups, asking.events, changes.log)
_add("Govern", site.rules, site.policy)
_add("Maintain", operating.drain, operating.evacuate, operating.rebalance, operating.operations)
_add("Maintain", maintenance.audit, transfer.export)


def main() -> None:
    # Typer would prepare every command's options, and the collector walk all that was imported.
    named = [each for each in app.registered_commands if [each.name] == sys.argv[1:2]]
    app.registered_commands = named or app.registered_commands
    gc.freeze()
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show
    app(prog_name="conductor")
