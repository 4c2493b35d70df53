"""`conductor drain`, `evacuate` and `operations`."""

from collections.abc import Callable
from typing import Annotated

import typer

from conductor.cli import following, selecting, syntax
from conductor.cli import options as o
from conductor.cli.output import UsageError, records, say
from conductor.cli.plans import show_operation, show_operations, show_status, show_steps
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import Kind, OperationSpec

_WHERE_TO, _PACE = "Where the VMs may go", "With --apply"


Require = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE", help="Such as 'kernel = 6.8'.", rich_help_panel=_WHERE_TO),
]
Prefer = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE", help="Such as 'upgraded exists'.", rich_help_panel=_WHERE_TO),
]
Skip = Annotated[list[str] | None, typer.Option(metavar="VM", help="Leave this VM where it is.")]
WholeGroups = Annotated[
    bool, typer.Option("--whole-groups", help="Move an affinity group's other members too.")
]
Reason = Annotated[str | None, typer.Option(help="For the cordon.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Do not even cordon.")]
Apply = Annotated[bool, typer.Option("--apply", help="Start an operation that requests the moves.")]
AtOnce = Annotated[
    int, typer.Option(min=1, help="The most moves under way.", rich_help_panel=_PACE)
]
PerHost = Annotated[
    int | None, typer.Option(min=1, help="The most from or to one host.", rich_help_panel=_PACE)
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Return once it has started.", rich_help_panel=_PACE)
]
Wait = Annotated[bool, typer.Option("--wait", help="Stay until the last move is confirmed.")]
Timeout = Annotated[float, typer.Option(min=0, help="Seconds to wait for progress.")]


def _emptying(kind: Kind, name: str, help: str) -> Callable[..., None]:
    def command(
        hosts: selecting.Hosts = None,
        where: selecting.Where = None,
        require: Require = None,
        prefer: Prefer = None,
        keep: o.Keep = None,
        skip: Skip = None,
        whole_groups: WholeGroups = False,
        reason: Reason = None,
        dry_run: DryRun = False,
        apply: Apply = False,
        at_once: AtOnce = 4,
        per_host: PerHost = None,
        detach: Detach = False,
        wait: Wait = False,
        timeout: Timeout = 600,
        url: o.Url = None,
        as_json: o.AsJson = False,
    ) -> None:
        if dry_run and apply:
            raise UsageError("--dry-run and --apply exclude each other")
        if detach and (wait or not apply):
            raise UsageError("--detach goes with --apply, and not with --wait")
        rules = syntax.spec({}, require, prefer)
        fields: Json = {
            "kind": kind,
            "require": rules["constraints"],
            "prefer": rules["preferences"],
            "keep": keep,
            "skip": skip,
            "whole_groups": whole_groups,
            "at_once": at_once,
            "per_host": per_host,
            "reason": reason,
        }
        client = o.connect(url)
        fields["hosts"] = selecting.names(client, hosts, where)
        spec = syntax.checked(OperationSpec, fields)
        plan = client.preview_operation(spec, cordon=not dry_run)
        if not as_json:
            if not dry_run:
                say(f"Cordoned {', '.join(host['host'] for host in plan['hosts'])}")
            show_steps(plan, with_totals=apply)
        is_done = True
        if apply:
            operation = client.start_operation(spec)
            if not as_json:
                say(f"Started {operation.operation_id}, which goes on without this terminal")
            if not detach:
                is_done = following.follow(client, operation, timeout, wait=wait, as_json=as_json)
                first, plan = plan, client.operation_plan(operation.operation_id)
                plan |= {key: first[key] for key in ("cancelled", "lost")}
            plan["operation_id"] = operation.operation_id
        elif wait:
            plan, is_done = following.await_moves(client, spec, timeout)
        if as_json:
            records([plan])
        else:
            show_status(plan, with_totals=not apply)
            if plan["steps"] and not apply:
                say("Nothing was moved. With --apply it requests these moves.")
        raise typer.Exit(not is_done or bool(plan["blocked"]))

    command.__name__, command.__doc__ = name, help
    return command


drain = _emptying(
    "drain",
    "drain",
    """Cordon hosts and preview the moves that empty them. Exits with 1 if a VM is blocked.

    With --apply the conductors claim the new hosts, a few at a time, and publish the events; your
    upstream service moves each VM and confirms.
    """,
)
evacuate = _emptying(
    "evacuation",
    "evacuate",
    """Like `drain`, for hosts that are dead. Exits with 1 if a VM is blocked.

    It lists the VMs whose local disks are lost. With --apply it also cancels the moves towards
    these hosts; your upstream service starts each VM on its new host and confirms.
    """,
)


def operations(
    operation_id: Annotated[str | None, o.named("OPERATION_ID")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Stay until it ends.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Request no more moves.")] = False,
    timeout: Timeout = 600,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List drains and evacuations; or show, follow or cancel one."""
    if follow and cancel:
        raise UsageError("--follow and --cancel exclude each other")
    client = o.connect(url)
    if operation_id is None:
        if follow or cancel:
            raise UsageError("Give the operation's ID, which `conductor operations` lists")
        found = client.operations()
        return records(each.model_dump() for each in found) if as_json else show_operations(found)
    operation = client.cancel_operation(operation_id) if cancel else client.operation(operation_id)
    if follow:
        following.follow(client, operation, timeout, wait=True, as_json=as_json)
        operation = client.operation(operation_id)
    if as_json:
        records([operation.model_dump()])
    else:
        show_operation(operation)
        if operation.state == "running":
            show_status(client.operation_plan(operation_id), with_totals=True)
    raise typer.Exit(follow and operation.state != "finished")
