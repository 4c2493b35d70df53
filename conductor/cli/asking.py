"""Commands that ask: explain, capacity, pending and events."""

from typing import Annotated

import typer

from conductor.cli import decisions, hardware, syntax
from conductor.cli import options as o
from conductor.cli.output import UsageError, counted, progress, records, say, table, warn
from conductor.cli.priority import show_kept
from conductor.client import ApiError, Client
from scheduler_worker.contract import Spec
from scheduler_worker.contract.fields import Json

_AT_RISK_SHOWN = 5


def explain(
    name: Annotated[str, o.named("ID", help="An instance ID or a request ID.")],
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show why a VM went where it did, or was refused, as it was decided then."""
    found = o.connect(url).explain(name)
    if as_json:
        return records(found)
    for position, explanation in enumerate(found):
        if position:
            say()
        decisions.show_explanation(explanation)
    return None


def capacity(
    by: Annotated[str | None, typer.Option(help="Also count by this attribute: zone.")] = None,
    loss_of: Annotated[
        list[str] | None,
        typer.Option(metavar="ATTRIBUTE", help="The losses to try; by default host and rack."),
    ] = None,
    loss: Annotated[bool, typer.Option(help="Try losses, which is slow on a large cell.")] = True,
    vcpu: o.Vcpu = None,
    memory: o.Memory = None,
    disk: o.Disk = None,
    resource: o.Resource = None,
    numa: hardware.Numa = None,
    devices: hardware.Devices = None,
    require: o.Require = None,
    groups: o.Groups = None,
    labels: o.Labels = None,
    project: o.Project = None,
    flavor: o.Flavor = None,
    flavors: o.Flavors = None,
    allow_unsupported: o.AllowUnsupported = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Count how many more of a VM fit, and say whether losing a host or rack can be absorbed."""
    wanted = syntax.resources(vcpu, memory, disk, resource)
    fields = syntax.spec(
        wanted, require, None, groups, (flavor, flavors), labels, allow_unsupported
    )
    fields = hardware.with_flags(fields, numa, devices) | {"project": project}
    fields.pop("warnings", None)
    if not fields["resources"] and (by or not loss or any(fields.values())):
        raise UsageError("Say what the VM needs: --vcpu, --memory, ...")
    client = o.connect(url)
    answer = client.capacity(syntax.checked(Spec, fields), by) if fields["resources"] else {}
    if answer.get("by") and all(each["value"] is None for each in answer["by"]):
        raise ApiError(404, f"No host has the attribute {by}")
    if answer and not as_json:
        _show_count(answer, by)
    losses = _losses(client, loss_of) if loss else []
    if as_json:
        records([answer | {"losses": losses}])
    else:
        for position, each in enumerate(losses):
            if answer or position:
                say()
            _show_loss(each)
        if not (answer or losses):
            say("There are no hosts yet")


def pending(url: o.Url = None, as_json: o.AsJson = False) -> None:
    """List the requests that have no outcome yet, why they wait and what they keep."""
    items = list(o.connect(url).items("pending"))
    if as_json:
        records(items)
    elif items:
        for item in items:
            _show_pending(item)
    else:
        say("Nothing is pending")


def events(
    after: Annotated[str | None, typer.Option(help="A cursor from the API.")] = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List the retained events, oldest first."""
    client, first = o.connect(url), after
    while (page := client.call("GET", "events", after=after))["items"]:
        after = page["next"]
        if as_json:
            records(page["items"])
            continue
        for event in page["items"]:
            say(f"{event['time']}  {event['type']:18}  {decisions.one_line(event)}")
    if after == first and not as_json:
        say("There are no events")


def _show_pending(item: Json) -> None:
    say(f"{', '.join(item['instance_ids'])}  {item['request_id']}", "bold")
    until = f", until {item['deadline']}" if item["deadline"] else ""
    say(f"  priority {item['priority']}, since {item['accepted']}{until}")
    say(f"  {item['reason']}: {item['message']}" if item["reason"] else "  queued for a worker")
    show_kept(item)


def _show_count(answer: Json, by: str | None) -> None:
    cause = answer["limited_by"]
    words = {None: "nothing limits it", "no hosts": "there are no hosts yet"}
    say(f"{_fits(answer)} more fit; {words.get(cause, f'limited by {cause}')}", "bold")
    if by:
        rows = [
            (each["value"] or "(none)", _fits(each), each["limited_by"]) for each in answer["by"]
        ]
        table([by, "Fit", "Limited by"], rows, indent=2)
    warn(answer["warnings"])


def _fits(count: Json) -> str:
    return f"{'' if count['exact'] else 'at most '}{count['fits']:,}"


def _losses(client: Client, scopes: list[str] | None) -> list[Json]:
    with progress("Trying losses"):
        found = [
            client.call("GET", "resilience", scope=scope, patience_s=3600)
            for scope in scopes or ("host", "rack")
        ]
    for each in found:
        if scopes and not each["domains"]:
            raise ApiError(404, f"No host has the attribute {each['scope']}")
    return [each for each in found if each["domains"]]


def _show_loss(loss: Json) -> None:
    scope, at_risk = loss["scope"], loss["at_risk"]
    if not at_risk:
        say(f"The loss of any one {scope} can be absorbed", "green")
    else:
        whole = counted(loss["domains"], scope)
        say(f"The loss of {len(at_risk):,} of {whole} could not be absorbed", "red")
        rows = [(e["domain"], ", ".join(e["stranded"]), e["message"]) for e in at_risk]
        table([scope, "First VM stranded", "Why"], rows[:_AT_RISK_SHOWN], indent=2)
        if more := rows[_AT_RISK_SHOWN:]:
            say(f"  ... and {len(more):,} more, which --json lists")
    warn(loss["warnings"])
