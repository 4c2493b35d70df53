"""`conductor label`, `revert` and `remove`: hosts edited in place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli import selecting, syntax
from conductor.cli.output import UsageError, counted, fail, progress, records, say, warn
from conductor.cli.selecting import Hosts, Where
from conductor.client import ApiError
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.patches import leaves

_MOST_FAULTS = 20


def label(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="HOST... NAME=VALUE...", help="A list is 'NAME[]=a,b'."),
    ] = None,
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An attribute to remove.")
    ] = None,
    where: Where = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Set and remove hosts' attributes. No agent or import undoes it, until `conductor revert`."""
    attributes = _attributes([word for word in words or () if "=" in word], remove or [])
    names = o.check_names([word for word in words or () if "=" not in word])
    client = o.connect(url)
    found = selecting.hosts(client, names, where)
    had = {name for host in found for name in host["attributes"]}
    warn(f"None of these hosts has {name}" for name in remove or () if name not in had)

    def patch(name: str) -> Json:
        return client.call("PATCH", "hosts", name, body={"attributes": attributes})

    with _each(found, patch) as done:
        _show("Labelled", found, done, as_json)


def revert(
    names: Hosts = None,
    field: Annotated[
        str | None, typer.Option(help="Only this one, such as attributes.rack.")
    ] = None,
    where: Where = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Drop what operators have set on hosts, so that their agents and imports decide again."""
    client = o.connect(url)
    found = selecting.hosts(client, names, where)
    held = sorted({path for host in found for path, _ in leaves(host["overrides"])})
    if field is not None and not any(f"{path}.".startswith(f"{field}.") for path in held):
        others = f"; they have set {', '.join(held)}" if held else ""
        warn([f"Operators have not set {field} on these hosts{others}"])

    def drop(name: str) -> Json:
        return client.call("DELETE", "hosts", name, "overrides", field=field)

    with _each(found, drop) as done:
        _show("Reverted", found, done, as_json)


def remove(
    names: Hosts = None,
    where: Where = None,
    yes: o.Yes = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Remove empty hosts. One that was cordoned is cordoned again if it ever comes back."""
    client = o.connect(url)
    found = selecting.hosts(client, names, where)
    if busy := [host for host in found if any(host["used"].values()) or host["instances"]]:
        lines = [f"{host['name']} is not empty: drain it first" for host in busy[:_MOST_FAULTS]]
        fail("\n".join([*lines, "Nothing was removed"]), 1)
    if where and o.should_ask(yes, as_json):
        say(" ".join(host["name"] for host in found))
        o.confirm(f"Remove {counted(len(found), 'host')}?")
    with _each(found, lambda name: client.call("DELETE", "hosts", name)) as done:
        gone = [host for host in found if host["name"] in done]
        if as_json:
            records(gone)
        else:
            say(f"Removed {counted(len(gone), 'host')}", "green")
    if live := [h["name"] for h in gone if h["last_heartbeat"] and h["state"] == "ready"]:
        warn([f"If the agent of {live[0]} still runs, the host will be back and take VMs"])


def _attributes(pairs: list[str], removed: list[str]) -> Json:
    if not (pairs or removed):
        raise UsageError("Give NAME=VALUE to set an attribute, or --remove NAME")
    if bare := [pair for pair in pairs if not pair.partition("=")[2].strip()]:
        raise UsageError(f"{bare[0]!r} must be NAME=VALUE; to remove one, use --remove NAME")
    return syntax.attributes(pairs, removed)


@contextmanager
def _each(hosts: list[Json], call: Callable[[str], Json]) -> Iterator[dict[str, Json]]:
    """Yields the answers by host. A host that refuses stops no other, and is named at the end."""
    done, faults = {}, []
    with progress("Changing", len(hosts)) as advance:
        for host in hosts:
            try:
                done[host["name"]] = call(host["name"])
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
                faults.append(str(error))
            advance(1)
    yield done
    if faults:
        more = [f"and {len(faults) - _MOST_FAULTS:,} more"] if faults[_MOST_FAULTS:] else []
        fail("\n".join(faults[:_MOST_FAULTS] + more), 1)


def _show(verb: str, before: list[Json], after: dict[str, Json], as_json: bool) -> None:
    if as_json:
        return records(after.values())
    same = sum(
        host["overrides"] == after[host["name"]]["overrides"]
        for host in before
        if host["name"] in after
    )
    note = f"; {same:,} needed no change" if same else ""
    return say(f"{verb} {counted(len(after) - same, 'host')}{note}", "green")
