"""`conductor import` and `conductor export`."""

import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli.output import UsageError, counted, fail, progress, records, say, warn
from conductor.client import Client
from scheduler_worker.contract.fields import Json

_HISTORY_AT_ONCE = 5000
_NOUNS = {"hosts": "host", "pools": "pool", "quotas": "quota", "instances": "VM"}
_VERDICTS = {"created": "new", "changed": "changed", "unchanged": "unchanged", "kept": "kept"}


def import_(
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and change nothing.")] = False,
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
    Nomad. If a record is bad, it changes nothing and exits with 1.
    """
    from conductor.clouds import read_fleet
    from scheduler_worker.ledger.maintenance.backup import HISTORY

    files = files or []
    if not (files or placement_url or cloud):
        raise UsageError("Name the files to import, or a Placement service")
    with progress("Reading", sum(f.stat().st_size for f in files if f.is_file())) as advance:
        data, warnings = read_fleet(
            files,
            linked_clone_gb=linked_clone_gb,
            placement_url=placement_url,
            cloud=cloud,
            default_zone=default_zone,
            on_progress=advance,
        )
    # An export's history can be far larger than one body may be, and depends on nothing.
    sent_first = ("trimmed", *HISTORY)
    history = [line for line in data.saved if line["saved"] in sent_first]
    data.saved = [line for line in data.saved if line["saved"] not in sent_first]
    body = data.model_dump(mode="json", exclude_none=True)

    client = o.connect(url)
    if history and not dry_run:
        # Rehearsed, so that a bad record still changes nothing.
        client.call("POST", "imports", body=body, dry_run=True, patience_s=3600)
        _restore_history(client, history)
    with progress("Importing"):
        report = client.call("POST", "imports", body=body, dry_run=dry_run, patience_s=3600)

    report["warnings"] = warnings + report["warnings"]
    if as_json:
        return records([report])
    warn(report["warnings"])
    parts = [_counts(noun, Counter(report[key])) for key, noun in _NOUNS.items() if report[key]]
    say(f"{'Would import' if dry_run else 'Imported'} {', '.join(parts) or 'nothing'}", "green")
    return None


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
    partial = file.with_name(f"{file.name}.partial")
    try:
        with progress("Exporting"), partial.open("wb") as output:
            output.writelines(chunks)
        partial.replace(file)
    except OSError as error:
        fail(f"Cannot write {file}: {error.strerror}", 1)
    finally:
        with suppress(OSError):
            partial.unlink()
    say(f"Wrote {file}", "green")


def _restore_history(client: Client, history: list[Json]) -> None:
    """It precedes the state, whose overdue holds would make newer events that shut these out."""
    with progress("Restoring history", len(history)) as advance:
        for start in range(0, len(history), _HISTORY_AT_ONCE):
            part = history[start : start + _HISTORY_AT_ONCE]
            client.call("POST", "imports", body={"saved": part}, patience_s=3600)
            advance(len(part))


def _counts(noun: str, verdicts: Counter[str]) -> str:
    whole = counted(verdicts.total(), noun)
    if verdicts["created"] == verdicts.total():
        return whole
    if verdicts["unchanged"] == verdicts.total():
        return f"{whole} (unchanged)"
    detail = (f"{verdicts[key]:,} {word}" for key, word in _VERDICTS.items() if verdicts[key])
    return f"{whole} ({', '.join(detail)})"
