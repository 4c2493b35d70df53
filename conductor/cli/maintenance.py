"""`conductor drain` and `conductor audit`."""

import sys
from functools import partial
from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli.output import UsageError, counted, progress, records, say, table, warn
from conductor.client import Client
from conductor.service.drain_controller import DrainController
from scheduler_worker.contract import Selected
from scheduler_worker.contract.fields import Json

_MOST_REPAIRS = 5000


def drain(
    hosts: Annotated[list[str], o.named("HOST")],
    apply: Annotated[bool, typer.Option("--apply", help="Request the moves.")] = False,
    at_once: Annotated[int, typer.Option(min=1, help="The most moves under way.")] = 4,
    wait: Annotated[bool, typer.Option("--wait", help="Stay until the hosts are empty.")] = False,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait for progress.")] = 600,
    whole_groups: Annotated[
        bool, typer.Option("--whole-groups", help="Move an affinity group's other members too.")
    ] = False,
    reason: Annotated[str, typer.Option(help="For the cordon.")] = "draining",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Do not even cordon.")] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Cordon hosts and preview the moves that empty them. Exits with 1 if a VM is blocked.

    With --apply it claims the new hosts and publishes the events; your upstream service moves each
    VM and confirms.
    """
    if dry_run and apply:
        raise UsageError("--dry-run and --apply exclude each other")
    client = o.connect(url)
    body = {"hosts": hosts, "cordon": not dry_run, "reason": reason, "whole_groups": whole_groups}
    plan = partial(client.call, "POST", "drains", body=body, patience_s=600)
    preview = plan()
    if not as_json:
        if not dry_run:
            say(f"Cordoned {', '.join(hosts)}")
        _show_steps(preview)
    ending = "finished"
    if apply or wait:
        controller = DrainController(plan, partial(_move, client, as_json), at_once if apply else 0)
        preview, ending = controller.run(preview, timeout, until_empty=wait)
    if ending == "timed out":
        warn([f"No move was confirmed in {timeout:g} s; run this again to go on"])
    if as_json:
        records([preview])
    else:
        _show_status(preview)
        if preview["steps"] and not apply:
            say("Nothing was moved. With --apply it requests these moves.")
    raise typer.Exit(ending != "finished" or bool(preview["blocked"]))


def _move(client: Client, as_json: bool, ids: list[str]) -> bool:
    outcome = client.place({"action": "move", "instance_ids": ids})
    if as_json:
        records([outcome.model_dump(mode="json")])
    elif isinstance(outcome, Selected):
        for each in outcome.selections:
            say(f"Claimed {each.host} for {each.instance_id}, as {outcome.request_id}")
    else:
        say(f"Cannot move {', '.join(ids)} now: {outcome.message}", "yellow")
    return isinstance(outcome, Selected)


def _show_steps(preview: Json) -> None:
    moves = [(m["instance_id"], m["from"], m["to"]) for step in preview["steps"] for m in step]
    table(["Instance", "From", "Would go to"], moves)


def _show_status(preview: Json) -> None:
    for each in preview["blocked"]:
        say(f"Blocked: {', '.join(each['instance_ids'])}: {each['message']}", "red")
        for remedy in each.get("remedies", ()):
            say(f"  Remedy: {remedy['text']}", "cyan")
    words = {"staying": "on it", "leaving": "moving out", "arriving": "moving in or resizing"}
    for host in preview["hosts"]:
        left = [
            f"{counted(len(host[key]), 'VM')} {word}" for key, word in words.items() if host[key]
        ]
        if left:
            say(f"{host['host']} is not empty: {', '.join(left)}", "yellow")
        else:
            say(f"{host['host']} is empty", "green")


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
