"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

from conductor.cli.output import UsageError, fail
from conductor.client import Client
from scheduler_worker.contract import requests
from scheduler_worker.contract.errors import describe
from scheduler_worker.contract.fields import Name

_RETRY_S = 3
_VM = "The VM"
_TEMPLATE = "From another scheduler"
_NAME: TypeAdapter[str] = TypeAdapter(Name)


def named(metavar: str, help: str | None = None) -> Any:
    """An argument of one or more names. A bad one would go into a URL, and miss every route."""
    return typer.Argument(metavar=metavar, help=help, callback=check_names)


def check_names(given: Any) -> Any:
    for name in [given] if isinstance(given, str) else given or ():
        try:
            _NAME.validate_python(name)
        except ValidationError as error:
            raise UsageError(f"{name!r:.80} is no name or ID: {describe(error.errors())}") from None
    return given


Url = Annotated[str | None, typer.Option(help="The conductor; by default SCHEDULER_URL.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print records, one to a line.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask, even on a terminal.")]
Ids = Annotated[list[str], named("INSTANCE_ID")]
OnlyProject = Annotated[str | None, typer.Option(help="Only this project's.")]
Sort = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="Largest first: fullest, instances, or a resource."),
]
Most = Annotated[int | None, typer.Option("--limit", "-n", min=1, help="Only the first so many.")]
Timeout = Annotated[float, typer.Option(min=0, help="Seconds to wait for outcomes.")]

Vcpu = Annotated[str | None, typer.Option(metavar="N", help="vCPUs.", rich_help_panel=_VM)]
Memory = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Such as 16GiB; bare, MiB.", rich_help_panel=_VM)
]
Disk = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Such as 2TiB; bare, GiB.", rich_help_panel=_VM)
]
Resource = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=N", help="Any other resource: gpu=2.", rich_help_panel=_VM),
]
Require = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RULE",
        help="A constraint: 'zone = a', 'cores >= 32', 'zone in a,b', 'ssd exists', or JSON.",
        rich_help_panel=_VM,
    ),
]
Prefer = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RULE",
        help="A preference, with weight 50 or as given: '-20: zone = b'.",
        rich_help_panel=_VM,
    ),
]
Groups = Annotated[
    list[str] | None,
    typer.Option(
        "--group",
        metavar="SPEC",
        help="NAME:POLICY, then perhaps :SCOPE, then :MAX or :PARTITION; db:anti-affinity:rack.",
        rich_help_panel=_VM,
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        "--label", metavar="NAME=VALUE", help="For site rules: os=windows.", rich_help_panel=_VM
    ),
]
Keep = Annotated[
    list[str] | None,
    typer.Option(
        metavar="ATTRIBUTE",
        help="What a move may not change: a host attribute, or pools. Repeat it, or use commas.",
        callback=lambda given: [name.strip() for each in given or () for name in each.split(",")],
    ),
]
Project = Annotated[str | None, typer.Option(help="Whose VM it is.", rich_help_panel=_VM)]
Strategy = Annotated[requests.Strategy | None, typer.Option(rich_help_panel=_VM)]
Hold = Annotated[float | None, typer.Option(help="Seconds to hold the host until confirmed.")]
Wait = Annotated[float | None, typer.Option(help="Seconds that the request may wait for room.")]

Flavor = Annotated[
    str | None, typer.Option(help="An OpenStack flavor's name or ID.", rich_help_panel=_TEMPLATE)
]
Flavors = Annotated[
    Path | None, typer.Option(help="The saved JSON of the flavors.", rich_help_panel=_TEMPLATE)
]
AllowUnsupported = Annotated[
    bool,
    typer.Option(
        "--allow-unsupported",
        help="Go ahead without a need that cannot be checked, such as huge pages.",
        rich_help_panel=_TEMPLATE,
    ),
]
LinkedClone = Annotated[
    float | None,
    typer.Option(
        min=0,
        help="What an OpenNebula linked clone is charged, in GiB, instead of its full size.",
        rich_help_panel=_TEMPLATE,
    ),
]


def should_ask(yes: bool, as_json: bool) -> bool:
    """Only a person is asked. Whatever pipes a command or reads its output is a script."""
    return not (yes or as_json) and sys.stdin.isatty() and sys.stdout.isatty()


def confirm(question: str) -> None:
    if not typer.confirm(question, err=True):
        fail("Nothing was changed", 1)


def connect(url: str | None) -> Client:
    return Client(url, retry_s=_RETRY_S)
