"""`conductor audit`."""

import sys
from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli.output import UsageError, counted, progress, records, say, table
from scheduler_worker.contract.fields import Json

_MOST_REPAIRS = 5000


def audit(
    repair: Annotated[bool, typer.Option("--repair", help="Preview a repair, then ask.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Repair without asking.")] = False,
    grace: Annotated[
        float | None,
        typer.Option(min=0, max=3600, help="Seconds a boot or deletion may take; by default 300."),
    ] = None,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Also exit with 1 on a broken rule or an overfull host."),
    ] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Check every counter and group against the allocations and the hosts' reports.

    Exits with 1 on drift.
    """
    if yes and not repair:
        raise UsageError("--yes goes with --repair")
    client = o.connect(url)
    with progress("Auditing"):
        report = client.call("GET", "audit", grace_s=grace, patience_s=3600)
    mendable = [finding for finding in report["findings"] if finding["repair"]]
    if not as_json:
        _show_audit(report)
    if repair and mendable and (yes or _agreed(len(mendable))):
        body = {"findings": [[each["kind"], each["subject"]] for each in mendable[:_MOST_REPAIRS]]}
        done = client.call("POST", "repairs", body=body, grace_s=grace, patience_s=3600)
        report = client.call("GET", "audit", grace_s=grace, patience_s=3600)
        report["repaired"] = done["repaired"]
        if not as_json:
            say(f"Repaired {done['repaired']:,}; {report['drift']:,} left", "bold")
    elif mendable and not as_json:
        say("Nothing was changed. `conductor audit --repair --yes` makes these repairs.")
    if as_json:
        records([report])
    standing = any(finding["kind"] != "settling" for finding in report["findings"])
    raise typer.Exit(bool(report["drift"]) or (strict and standing))


def _agreed(count: int) -> bool:
    return sys.stdin.isatty() and typer.confirm(f"Make {counted(count, 'repair')}?", err=True)


def _show_audit(report: Json) -> None:
    if report["findings"]:
        rows = [
            ("drift" if f["drift"] else "note", f["subject"], f["detail"], f["repair"])
            for f in report["findings"]
        ]
        table(["", "What", "Finding", "A repair would"], rows)
    checked = f"{counted(report['instances'], 'VM')} on {counted(report['hosts'], 'host')}"
    if report["drift"]:
        say(f"Drift in {counted(report['drift'], 'place')}, among {checked}", "red")
    else:
        say(f"No drift among {checked}", "green")
