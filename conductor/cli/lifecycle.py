"""Commands for a VM after its placement."""

from typing import Annotated

import typer

from conductor.cli import decisions, hardware, submitting, syntax, times
from conductor.cli import options as o
from conductor.cli.output import UsageError, amounts, records, say, table
from conductor.cli.priority import Preempt, Priority, Reserve
from scheduler_worker.contract import Request
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.instances import InstanceState

Id = Annotated[str, o.named("INSTANCE_ID")]
Claim = Annotated[str, typer.Option(help="The ID of the request that made the claim.")]
OnlyClaim = Annotated[str | None, typer.Option(help="Only if this request made its claim.")]


def instances(
    ids: Annotated[list[str] | None, o.named("INSTANCE_ID")] = None,
    host: Annotated[str | None, typer.Option(help="Only those on, or moving to, this.")] = None,
    project: o.OnlyProject = None,
    group: Annotated[str | None, typer.Option(help="Only the members of this.")] = None,
    state: Annotated[InstanceState | None, typer.Option(help="Only those in this.")] = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List VMs, with their hosts and states."""
    client = o.connect(url)
    query = {"host": host, "project": project, "group": group, "state": state}
    options = [f"--{name}" for name, value in query.items() if value]
    if ids and options:
        raise UsageError(f"Give instance IDs or {options[0]}, not both")
    if host:
        client.host(host)  # or a misspelt host would pass for an empty one
    found = (client.call("GET", "instances", name) for name in ids) if ids else None
    by_id = {each["instance_id"]: each for each in found or client.items("instances", **query)}
    empty = "There are no such VMs" if project or group or state else "There are no VMs"
    listed = [by_id[name] for name in sorted(by_id)]
    if state and not as_json:
        listed.sort(key=lambda vm: vm.get("since") or "")
    show_instances(listed, as_json, empty)
    for name in sorted(by_id) if ids and not as_json else ():
        for line in hardware.held(by_id[name]):
            say(f"{name} holds {line}")


def confirm(instance_id: Id, claim: Claim, url: o.Url = None, as_json: o.AsJson = False) -> None:
    """End a hold or a move: the VM runs where it was claimed."""
    show_instances([o.connect(url).confirm(instance_id, claim).model_dump()], as_json)


def abort(instance_id: Id, claim: Claim, url: o.Url = None, as_json: o.AsJson = False) -> None:
    """Undo a move or a resize."""
    show_instances([o.connect(url).abort(instance_id, claim).model_dump()], as_json)


def move(
    ids: o.Ids,
    require: o.Require = None,
    keep: o.Keep = None,
    wait: o.Wait = None,
    timeout: o.Timeout = 60,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Claim another host for VMs. They hold both until `confirm` or `abort`."""
    fields = syntax.spec({}, require) | {"action": "move", "instance_ids": ids, "wait_s": wait}
    _submit(fields | {"keep": keep}, timeout, url, as_json)


def resize(
    ids: o.Ids,
    vcpu: o.Vcpu = None,
    memory: o.Memory = None,
    disk: o.Disk = None,
    resource: o.Resource = None,
    numa: hardware.Numa = None,
    devices: hardware.Devices = None,
    require: o.Require = None,
    prefer: o.Prefer = None,
    keep: o.Keep = None,
    labels: o.Labels = None,
    replace_rules: Annotated[
        bool,
        typer.Option("--replace-rules", help="Store these rules and labels instead of theirs."),
    ] = False,
    wait: o.Wait = None,
    priority: Priority = None,
    reserve: Reserve = None,
    preempt: Preempt = None,
    timeout: o.Timeout = 60,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Claim new amounts for VMs, on any host. They hold both until `confirm` or `abort`."""
    fields = syntax.spec(
        syntax.resources(vcpu, memory, disk, resource), require, prefer, labels=labels
    )
    fields = hardware.with_flags(fields, numa, devices)
    fields |= {"replace_rules": replace_rules, "keep": keep}
    if not fields["resources"]:
        raise UsageError("Say what changes: --vcpu, --memory, ...")
    fields |= {"priority": priority, "reserve": reserve, "preempt": preempt}
    _submit(
        fields | {"action": "resize", "instance_ids": ids, "wait_s": wait}, timeout, url, as_json
    )


def retry(
    ids: o.Ids,
    claim: OnlyClaim = None,
    hold: o.Hold = None,
    timeout: o.Timeout = 60,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Say that VMs failed to boot: free their hosts, and place them on others."""
    fields = {"action": "retry", "instance_ids": ids, "claim": claim, "hold_s": hold}
    _submit(fields, timeout, url, as_json)


def cancel(
    request_id: Annotated[str, o.named("REQUEST_ID")], url: o.Url = None, as_json: o.AsJson = False
) -> None:
    """Cancel a request. Exits with 1 if it already had another outcome."""
    event = o.connect(url).call("DELETE", "placements", request_id)
    cancelled = event.get("reason") == "cancelled"
    if as_json:
        records([event])
    else:
        say(f"Cancelled {request_id}" if cancelled else f"Too late: {decisions.one_line(event)}")
    raise typer.Exit(not cancelled)


def release(
    ids: o.Ids, claim: OnlyClaim = None, url: o.Url = None, as_json: o.AsJson = False
) -> None:
    """Free all that VMs hold, and cancel their unfinished requests. It is safe to repeat."""
    client = o.connect(url)
    for name in ids:
        client.release(name, claim)
        if as_json:
            records([{"instance_id": name, "state": "released"}])
        else:
            say(f"{name} now holds nothing")


def _submit(fields: Json, timeout: float, url: str | None, as_json: bool) -> None:
    submitting.run(o.connect(url), [syntax.checked(Request, fields)], timeout, as_json=as_json)


def show_instances(found: list[Json], as_json: bool, empty: str = "") -> None:
    if as_json:
        records(found)
    else:
        table(["Instance", "Host", "State", "Project", "Resources"], map(_row, found), empty=empty)
        unconfirmed = (vm for vm in found if vm["state"] != "active")
        for vm in sorted(unconfirmed, key=lambda vm: vm.get("since") or ""):
            until = f" until {vm['expires']}" if vm["expires"] else ""
            age = f" (for {times.age(vm['since'])} now)" if vm.get("since") else ""
            say(f"{vm['instance_id']} awaits --claim {vm['claim']}{until}{age}")
        for vm in (each for each in found if each.get("preempted_by")):
            say(f"{vm['instance_id']} is preempted: {vm['preempted_by']} awaits its release")


def _row(vm: Json) -> tuple[object, ...]:
    sites = [vm, vm["moving_to"] or vm]
    hosts = " -> ".join(dict.fromkeys(site["host"] for site in sites))
    sizes = " -> ".join(dict.fromkeys(amounts(site["resources"]) for site in sites))
    return vm["instance_id"], hosts, vm["state"], vm["project"], sizes
