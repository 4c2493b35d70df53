"""`conductor drain`, `evacuate`, `rebalance` and `operations`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, NoReturn

import typer

from conductor.cli import following, selecting, syntax
from conductor.cli import options as o
from conductor.cli.output import UsageError, records, say, warn
from conductor.cli.plans import show_operation, show_operations, show_status, show_steps, some
from conductor.client import Client
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import MAX_MOVES, Kind, OperationSpec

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
CopyData = Annotated[
    bool, typer.Option("--copy-data", help="Also move VMs whose disks would have to be copied.")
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


_ONLY_WAITING = (
    "Without --apply this cordons, requests no move, and waits only for those of others. "
    "With --dry-run it only waits"
)


@dataclass(frozen=True)
class _Pace:
    dry_run: bool
    apply: bool
    detach: bool
    wait: bool
    timeout: float

    def __post_init__(self) -> None:
        if self.dry_run and self.apply:
            raise UsageError("--dry-run and --apply exclude each other")
        if self.detach and (self.wait or not self.apply):
            raise UsageError("--detach goes with --apply, and not with --wait")


def _rules(
    require: Require, prefer: Prefer, keep: o.Keep, skip: Skip, at_once: int, per_host: PerHost
) -> Json:
    rules = syntax.spec({}, require, prefer)
    fields = {"require": rules["constraints"], "prefer": rules["preferences"], "keep": keep}
    return fields | {"skip": skip, "at_once": at_once, "per_host": per_host}


def _run(client: Client, spec: OperationSpec, pace: _Pace, *, as_json: bool) -> NoReturn:
    cordon, is_done = spec.empties and not pace.dry_run, True
    plan = client.preview_operation(spec, cordon=cordon)
    if not as_json:
        if cordon:
            say(f"Cordoned {some([host['host'] for host in plan['hosts']])}")
        show_steps(plan, is_applied=pace.apply)
    if pace.apply:
        operation = client.start_operation(spec)
        if not as_json:
            say(f"Started {operation.operation_id}, which goes on without this terminal")
        if not pace.detach:
            is_done = following.follow(
                client, operation, pace.timeout, wait=pace.wait, as_json=as_json
            )
            first, plan = plan, client.operation_plan(operation.operation_id)
            plan |= {key: first[key] for key in ("cancelled", "lost")}
        plan["operation_id"] = operation.operation_id
    elif pace.wait:
        plan, is_done = following.await_moves(client, spec, pace.timeout)
    if as_json:
        records([plan])
    else:
        show_status(plan, with_totals=not pace.apply)
        if plan["steps"] and not pace.apply:
            say("Nothing was moved. With --apply it requests these moves.")
    raise typer.Exit(not is_done or bool(plan["blocked"]))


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
        pace = _Pace(dry_run, apply, detach, wait, timeout)
        fields = _rules(require, prefer, keep, skip, at_once, per_host)
        client = o.connect(url)
        fields |= {"kind": kind, "hosts": selecting.names(client, hosts, where)}
        spec = syntax.checked(
            OperationSpec, fields | {"whole_groups": whole_groups, "reason": reason}
        )
        if wait and not (apply or dry_run):
            warn([_ONLY_WAITING])
        _run(client, spec, pace, as_json=as_json)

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


def rebalance(
    hosts: selecting.Hosts = None,
    where: selecting.Where = None,
    goal: Annotated[
        Literal["balance", "consolidate"], typer.Option(help="Even out the load, or empty hosts.")
    ] = "balance",
    max_moves: Annotated[int, typer.Option(min=0, max=MAX_MOVES, help="The most in all.")] = 1000,
    threshold: Annotated[
        float,
        typer.Option(min=0, max=100, help="The least gap worth a move, in percentage points."),
    ] = 5,
    copy_data: CopyData = False,
    require: Require = None,
    prefer: Prefer = None,
    keep: o.Keep = None,
    skip: Skip = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only preview, as by default.")
    ] = False,
    apply: Apply = False,
    at_once: AtOnce = 4,
    per_host: PerHost = None,
    detach: Detach = False,
    wait: Wait = False,
    timeout: Timeout = 600,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Preview moves among these hosts, or all, that mend what is broken and even out the load.

    It cordons nothing. With --apply the conductors request the moves, as for a drain. Exits with 1
    if something stays broken.
    """
    pace = _Pace(dry_run, apply, detach, wait, timeout)
    if wait and not apply:
        raise UsageError("--wait goes with --apply")
    fields = _rules(require, prefer, keep, skip, at_once, per_host) | {"kind": "rebalance"}
    fields |= {"goal": goal, "max_moves": max_moves, "threshold": threshold, "copy_data": copy_data}
    client = o.connect(url)
    if hosts or where:
        fields["hosts"] = selecting.names(client, hosts, where)
    _run(client, syntax.checked(OperationSpec, fields), pace, as_json=as_json)


def operations(
    operation_id: Annotated[str | None, o.named("OPERATION_ID")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Stay until it ends.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Request no more moves.")] = False,
    timeout: Timeout = 600,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List drains, evacuations and rebalances; or show, follow or cancel one."""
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
