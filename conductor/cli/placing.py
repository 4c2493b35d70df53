"""`conductor place` and `conductor plan`."""

import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from conductor.cli import decisions, hardware, making_room, submitting, syntax
from conductor.cli import options as o
from conductor.cli.operating import CopyData
from conductor.cli.output import UsageError, records, say, table, warn
from conductor.cli.priority import Preempt, Preemptible, Priority, Reserve, show_kept
from conductor.files.report import BadInput
from scheduler_worker.contract import Request, limits
from scheduler_worker.contract.events import SELECTED
from scheduler_worker.contract.fields import Json
from scheduler_worker.runtime.settings import load_settings

Names = Annotated[
    list[str] | None, typer.Argument(metavar="INSTANCE_ID", help="Made up, unless given.")
]
File = Annotated[
    Path | None,
    typer.Option(
        "--file", "-f", help="Requests as JSON Lines, an OpenNebula VM's XML or a Nomad job's JSON."
    ),
]
Count = Annotated[
    int | None, typer.Option(min=1, max=limits.MAX_INSTANCES, help="How many, all or none.")
]


def place(
    instance_ids: Names = None,
    file: File = None,
    count: Count = None,
    vcpu: o.Vcpu = None,
    memory: o.Memory = None,
    disk: o.Disk = None,
    resource: o.Resource = None,
    numa: hardware.Numa = None,
    devices: hardware.Devices = None,
    require: o.Require = None,
    prefer: o.Prefer = None,
    groups: o.Groups = None,
    labels: o.Labels = None,
    project: o.Project = None,
    strategy: o.Strategy = None,
    flavor: o.Flavor = None,
    flavors: o.Flavors = None,
    allow_unsupported: o.AllowUnsupported = False,
    linked_clone_gb: o.LinkedClone = None,
    hold: o.Hold = None,
    wait: o.Wait = None,
    priority: Priority = None,
    preemptible: Preemptible = None,
    reserve: Reserve = None,
    preempt: Preempt = None,
    make_room: Annotated[
        bool, typer.Option("--make-room", help="If need be, have other VMs moved so that it fits.")
    ] = False,
    copy_data: CopyData = False,
    request_id: Annotated[str | None, typer.Option(help="Makes it safe to run again.")] = None,
    timeout: o.Timeout = 60,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Claim hosts for VMs. Exits with 1 if any is refused."""
    wanted = syntax.resources(vcpu, memory, disk, resource)
    fields = syntax.spec(
        wanted, require, prefer, groups, (flavor, flavors), labels, allow_unsupported
    )
    fields = hardware.with_flags(fields, numa, devices)
    fields |= {"project": project, "strategy": strategy, "request_id": request_id}
    fields |= {"hold_s": hold, "wait_s": wait, "priority": priority}
    fields |= {"preemptible": preemptible, "reserve": reserve, "preempt": preempt}
    requests = _requests(fields, instance_ids, count, file, linked_clone_gb, allow_unsupported)
    if not make_room:
        if copy_data:
            raise UsageError("--copy-data goes with --make-room")
        return submitting.run(o.connect(url), requests, timeout, as_json=as_json)
    if len(requests) > 1:
        raise UsageError(f"--make-room takes one request, and {file} holds {len(requests):,}")
    return making_room.run(
        o.connect(url), requests[0], timeout, copy_data=copy_data, as_json=as_json
    )


def plan(
    instance_ids: Names = None,
    file: File = None,
    fleet: Annotated[
        list[Path] | None, typer.Option(help="Plan on the fleet in these files, with no server.")
    ] = None,
    all_hosts: Annotated[bool, typer.Option("--hosts", help="List every host's verdict.")] = False,
    count: Count = None,
    vcpu: o.Vcpu = None,
    memory: o.Memory = None,
    disk: o.Disk = None,
    resource: o.Resource = None,
    numa: hardware.Numa = None,
    devices: hardware.Devices = None,
    require: o.Require = None,
    prefer: o.Prefer = None,
    groups: o.Groups = None,
    labels: o.Labels = None,
    project: o.Project = None,
    strategy: o.Strategy = None,
    flavor: o.Flavor = None,
    flavors: o.Flavors = None,
    allow_unsupported: o.AllowUnsupported = False,
    linked_clone_gb: o.LinkedClone = None,
    priority: Priority = None,
    reserve: Reserve = None,
    preempt: Preempt = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show what `place` would do, and why, claiming nothing. Each request is tried on its own."""
    wanted = syntax.resources(vcpu, memory, disk, resource)
    fields = syntax.spec(
        wanted, require, prefer, groups, (flavor, flavors), labels, allow_unsupported
    )
    fields = hardware.with_flags(fields, numa, devices)
    fields |= {"project": project, "strategy": strategy, "priority": priority}
    if reserve or preempt:
        fields |= {"reserve": reserve, "preempt": preempt, "wait_s": limits.MAX_SECONDS}
    requests = _requests(fields, instance_ids, count, file, linked_clone_gb, allow_unsupported)
    refused = False
    plans = (
        _offline(requests, fleet, linked_clone_gb) if fleet else map(o.connect(url).plan, requests)
    )
    for found in plans:
        refused |= found["outcome"]["type"] != SELECTED
        if as_json:
            records([found])
            continue
        decisions.show(found["outcome"], found["choices"], verb="Would place")
        show_kept(found, is_dry_run=True)
        if all_hosts:
            say()
            table(["Host", "Verdict"], map(_verdict, found["hosts"]))
    raise typer.Exit(refused)


def _requests(
    fields: Json,
    ids: list[str] | None,
    count: int | None,
    file: Path | None,
    clone_gb: float | None,
    allow_unsupported: bool,
) -> list[Request]:
    if file is None:
        if ids and count not in (None, len(ids)):
            raise UsageError(f"--count is {count}, but {len(ids)} instance IDs are given")
        if not fields["resources"]:
            raise UsageError("Say what the VM needs (--vcpu, --memory, ...), or give a --file")
        made_up = [f"vm-{secrets.token_hex(4)}" for _ in range(count or 1)]
        return [syntax.checked(Request, fields | {"instance_ids": ids or made_up})]

    from conductor.clouds import read_requests
    from conductor.clouds.rules import SUPPORTS

    if ids or count or fields.get("request_id"):
        raise UsageError("With --file, the file gives the IDs")
    requests, warnings = read_requests(file, linked_clone_gb=clone_gb)
    warn(warnings)
    if not requests:
        raise BadInput(f"{file}: holds no request")
    for position, request in enumerate(requests):
        if any(rule.attribute == SUPPORTS for rule in request.constraints):
            body = syntax.with_unsupported(request.to_json(), allow_unsupported)
            requests[position] = syntax.checked(Request, body)
    given = syntax.given(fields)
    return [_amended(request, given) for request in requests] if given else requests


def _amended(request: Request, given: Json) -> Request:
    """Flags add to a file's rules and resources, and replace its other fields."""
    body = request.to_json()
    for name, value in given.items():
        if isinstance(value, list):
            value = body.get(name, []) + value
        elif isinstance(value, dict):
            value = body.get(name, {}) | value
        body[name] = value
    return syntax.checked(Request, body)


def _offline(requests: list[Request], files: list[Path], clone_gb: float | None) -> Iterator[Json]:
    from conductor.clouds import read_fleet
    from conductor.service import planning
    from conductor.service.importing import world_of
    from scheduler_worker.contract.errors import InvalidRequestError
    from scheduler_worker.ledger.policy import policy_of

    data, warnings = read_fleet(files, linked_clone_gb=clone_gb)
    try:
        world, more = world_of(data, policy_of(load_settings()), round(time.time() * 1000))
    except InvalidRequestError as error:
        raise BadInput(str(error)) from None
    warn(warnings + more)
    return (planning.plan(request, world) for request in requests)


def _verdict(host: Json) -> tuple[str, str]:
    scores = ", ".join(f"{name} {score:.3f}" for name, score in host["scores"].items())
    return host["host"], f"fits: {scores}" if host["fits"] else f"stopped by {host['rule']}"
