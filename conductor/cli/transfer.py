"""`conductor import` and `conductor export`."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from conductor.cli import import_report
from conductor.cli import options as o
from conductor.cli.output import UsageError, fail, progress, records, say, warn
from conductor.client import Client
from scheduler_worker.contract.errors import printable
from scheduler_worker.contract.fields import Json

_HISTORY_AT_ONCE = 5000


def import_(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the difference, and change nothing.")
    ] = False,
    merge: Annotated[bool, typer.Option("--merge", help="Only add; alter no value.")] = False,
    sync: Annotated[
        bool, typer.Option("--sync", help="Also remove what the same source no longer has.")
    ] = False,
    source: Annotated[
        str | None,
        typer.Option(callback=o.check_names, help="A name for the source, if you have several."),
    ] = None,
    yes: o.Yes = False,
    linked_clone_gb: o.LinkedClone = None,
    placement_url: Annotated[
        str | None, typer.Option(help="Read this OpenStack Placement service, with OS_TOKEN.")
    ] = None,
    cloud: Annotated[str | None, typer.Option(help="Or this entry of clouds.yaml.")] = None,
    default_zone: Annotated[
        str | None, typer.Option(help="Nova's default_availability_zone, if that is not nova.")
    ] = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Add hosts, pools, quotas and running VMs. It is safe to run again.

    It reads JSON Lines, JSON, YAML, CSV, its own exports, and those of OpenNebula, OpenStack and
    Nomad. If a record is bad, it changes nothing and exits with 1. Before it drops or alters
    anything, it asks a person at a terminal, and warns a script.
    """
    from conductor.clouds import read_fleet
    from scheduler_worker.ledger.maintenance.backup import HISTORY

    files = files or []
    if not (files or placement_url or cloud):
        raise UsageError("Name the files to import, or a Placement service")
    if merge and sync:
        raise UsageError("--merge and --sync exclude each other")
    with progress("Reading", sum(f.stat().st_size for f in files if f.is_file())) as advance:
        data, warnings = read_fleet(
            files,
            linked_clone_gb=linked_clone_gb,
            placement_url=placement_url,
            cloud=cloud,
            default_zone=default_zone,
            partial=merge,
            on_progress=advance,
        )
    # An export's history can be far larger than one body may be, and depends on nothing.
    sent_first = ("trimmed", *HISTORY)
    history = [line for line in data.saved if line["saved"] in sent_first]
    data.saved = [line for line in data.saved if line["saved"] not in sent_first]
    body = data.model_dump(mode="json", exclude_none=True, exclude={"hosts"})
    body["hosts"] = [host.to_json() for host in data.hosts]  # half as much to send and check

    client = o.connect(url)
    mode = "merge" if merge else "sync" if sync else None
    send = partial(client.call, "POST", "imports", body=body, patience_s=3600)
    send = partial(send, mode=mode, source=source)
    agreed = None
    asks = o.should_ask(yes, as_json)
    # History is rehearsed for too, so that a bad record still changes nothing.
    if (asks or history) and not dry_run:
        with progress("Comparing"):
            preview = send(dry_run=True)
        if asks:
            _ask(preview, warnings)
            agreed, warnings = preview["digest"], []
        _restore_history(client, history)
    with progress("Importing"):
        report = send(dry_run=dry_run, expect=agreed)

    report["warnings"] = warnings + report["warnings"]
    if as_json:
        return records([report])
    if dry_run:
        for line in import_report.in_full(report["changes"]):
            print(printable(line))
    elif not agreed:
        warn(import_report.destructive(report["changes"]))
    warn(() if agreed else report["warnings"])
    return say(import_report.summary(report), "green")


def export(
    file: Annotated[Path | None, typer.Argument(help="By default, standard output.")] = None,
    url: o.Url = None,
) -> None:
    """Write the whole ledger as JSON Lines, which `conductor import` restores."""
    if file and file.exists() and not file.is_file():
        raise UsageError(f"{file} is not a plain file; without one it writes to standard output")
    chunks = o.connect(url).download("export")
    if file is None:
        sys.stdout.buffer.writelines(chunks)
        return
    # An export that breaks off must not pass for a whole one, or replace the last good one.
    unfinished = file.with_name(f"{file.name}.partial")
    try:
        with progress("Exporting"), unfinished.open("wb") as output:
            output.writelines(chunks)
        unfinished.replace(file)
    except OSError as error:
        fail(f"Cannot write {file}: {error.strerror}", 1)
    finally:
        with suppress(OSError):
            unfinished.unlink()
    say(f"Wrote {file}", "green")


def _ask(preview: Json, warnings: list[str]) -> None:
    warn(warnings + preview["warnings"])
    if lines := import_report.destructive(preview["changes"]):
        for line in lines:
            say(line)
        o.confirm("Make these changes?")


def _restore_history(client: Client, history: list[Json]) -> None:
    """It precedes the state, whose overdue holds would make newer events that shut these out."""
    with progress("Restoring history", len(history)) as advance:
        for start in range(0, len(history), _HISTORY_AT_ONCE):
            part = history[start : start + _HISTORY_AT_ONCE]
            client.call("POST", "imports", body={"saved": part}, patience_s=3600)
            advance(len(part))
