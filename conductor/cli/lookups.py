"""`conductor failures`, `usage` and `groups`."""

from itertools import islice
from typing import Annotated

import typer

from conductor.cli import decisions, times
from conductor.cli import options as o
from conductor.cli.columns import resource_columns, usage_cells
from conductor.cli.output import UsageError, counted, records, say, table
from conductor.files.report import some
from scheduler_worker.contract import Reason
from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.contract.sizes import title

When = Annotated[str | None, typer.Option(metavar="TIME", help="2h, 3d, tuesday or 2030-01-31.")]


def failures(
    name: Annotated[str | None, o.named("ID", help="Only this VM's or request's.")] = None,
    project: o.OnlyProject = None,
    reason: Annotated[
        Reason | None, typer.Option(metavar="REASON", help="Such as no_capacity.")
    ] = None,
    since: When = None,
    until: When = None,
    on: Annotated[str | None, typer.Option(metavar="DAY", help="Only on this day.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many.")] = 20,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show the requests that failed, and why. The latest comes last."""
    if on and (since or until):
        raise UsageError("Give --on, or --since and --until")
    since, until = since or on, until or on
    pages = o.connect(url).first(
        limit + 1,
        "failures",
        id=name,
        project=project,
        reason=reason and reason.value,
        since=since and times.moment(since, "--on" if on else "--since"),
        until=until and times.moment(until, "--until", end=True),
    )
    found = list(islice(pages, limit))[::-1]
    if as_json:
        return records(found)
    if next(pages, None):
        say(f"These are the latest {limit:,}; --limit shows more", "dim")
    for event in found:
        _show_failure(event)
    if found:
        return say("`conductor explain REQUEST_ID` shows what stopped each host", "dim")
    return say("No such failure is kept")


def usage(
    by: Annotated[str, typer.Option(help="project, or a host attribute: rack.")] = "project",
    sort: o.Sort = None,
    limit: o.Most = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show what each project uses of its quota, or each rack, zone or other set of hosts."""
    found = list(o.connect(url).first(limit, "usage", by=by, sort=sort))
    if as_json:
        return records(found)
    shown = resource_columns([each["used"] for each in found], first=sort)
    rows = []
    for each in found:
        [vms] = usage_cells(each | {"used": {INSTANCES: each["instances"]}}, [INSTANCES])
        share = each["fullest"] and f"{each['share']:.0%} of {title(each['fullest'])}"
        hosts = [] if by == "project" else [each["hosts"]]
        rows.append([each["name"] or "(none)", *hosts, vms, *usage_cells(each, shown), share])
    first, last = (["Project"], "Of its quota") if by == "project" else ([by, "Hosts"], "Fullest")
    return table([*first, "VMs", *map(title, shown), last], rows, empty="Nothing is in use")


def groups(
    name: Annotated[str | None, o.named("NAME", help="Only this, with its members.")] = None,
    project: o.OnlyProject = None,
    broken: Annotated[bool, typer.Option("--broken", help="Only those that are.")] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List groups, with their rules and whether they stand broken; or show one's members."""
    found = list(o.connect(url).items("groups", project=project, name=name, broken=broken))
    if as_json:
        return records(found)
    if not name or not found:
        rows = [
            (g["project"], g["name"], _rule(g), g["size"], len(g["domains"]), _state(g))
            for g in found
        ]
        none = "No such group is broken" if broken else "No such group has members"
        return table(["Project", "Group", "Rule", "VMs", "Domains", "State"], rows, empty=none)
    for position, group in enumerate(found):
        if position:
            say()
        _show_group(group)
    return None


def _show_failure(event: Json) -> None:
    names = some([name or "?" for name in event["instance_ids"]]) or "an unreadable request"
    whose = f" of project {event['project']}" if event["project"] else ""
    say(f"{event['time']}  {event['request_id'] or ''}".rstrip(), "bold")
    say(
        f"  Could not {event.get('action') or 'place'} {names}{whose}: {decisions.verdict(event)}",
        "red",
    )
    say(f"  {event['message']}")
    decisions.show_remedies(event)
    say()


def _show_group(group: Json) -> None:
    def member(name: str) -> str:
        return f"{name} ({group['partitions'][name]})" if name in group["partitions"] else name

    say(f"{group['name']} of project {group['project']}: {_rule(group)}", "bold")
    say(f"{counted(group['size'], 'VM')}; {_state(group)}", "red" if group["broken"] else "green")
    rows = [(domain, ", ".join(map(member, names))) for domain, names in group["domains"].items()]
    if outside := group["size"] - len(set().union(*group["domains"].values())):
        rows.append(("(none)", f"{counted(outside, 'VM')}: see `conductor instances --group`"))
    table([group["scope"], "Members"], rows, indent=2)


def _rule(group: Json) -> str:
    most = group["max_per_domain"]
    return f"{group['policy']} by {group['scope']}" + (f", at most {most}" if most > 1 else "")


def _state(group: Json) -> str:
    return f"broken: {group['fault']}" if group["broken"] else "not broken"
