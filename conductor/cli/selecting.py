"""How a command takes hosts: by their names, or by `--where`."""

import json
from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli import syntax
from conductor.cli.output import UsageError, warn
from conductor.client import ApiError, Client
from scheduler_worker.contract import Spec
from scheduler_worker.contract.fields import Json

Hosts = Annotated[list[str] | None, o.named("HOST")]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONSTRAINT",
        help="In place of names, the hosts that meet this: 'rack = r1'. Repeat it for `and`.",
    ),
]


def hosts(
    client: Client,
    given: list[str] | None,
    where: list[str] | None,
    limit: int | None = None,
    state: str | None = None,
    sort: str | None = None,
) -> list[Json]:
    """At least one host. All are read first, so that one misspelt name changes none."""
    if bool(given) == bool(where):
        raise UsageError("Give either the hosts' names or --where")
    if given:
        return [client.call("GET", "hosts", name) for name in dict.fromkeys(given)]
    constraints = [syntax.constraint(text) for text in where or ()]
    spec = syntax.checked(Spec, {"constraints": constraints})
    query = json.dumps(constraints)
    # Even if some match: `!=` on a misspelt attribute matches every host.
    warn(client.call("GET", "hosts", where=query, limit=1).get("warnings", ()))
    if found := list(client.first(limit, "hosts", where=query, state=state, sort=sort)):
        return found
    raise ApiError(
        404, f"No {f'{state} ' if state else ''}host has {' and '.join(map(str, spec.constraints))}"
    )


def names(client: Client, given: list[str] | None, where: list[str] | None) -> list[str]:
    return [host["name"] for host in hosts(client, given, where)]
