"""`conductor rules` and `conductor policy`."""

from typing import Annotated, Any

import typer

from conductor.cli import options as o
from conductor.cli import syntax
from conductor.cli.output import UsageError, counted, records, say, table, warn
from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.contract.site import Policy, PolicyStatus, Rule, RuleReport


def _many(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def rules(
    name: Annotated[str | None, o.named("NAME")] = None,
    when: Annotated[
        list[str] | None, _many("RULE", "Only for VMs like this: 'labels.os = windows'.")
    ] = None,
    require: Annotated[list[str] | None, _many("RULE", "What their hosts must be.")] = None,
    prefer: Annotated[list[str] | None, _many("RULE", "Or had best be: '20: rack = r1'.")] = None,
    keep: o.Keep = None,
    description: Annotated[str | None, typer.Option(help="Why the rule is there.")] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Remove the rule.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the VMs that are against it.")
    ] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List the site's rules, or set one. It binds every decision, whoever asks."""
    fields = {
        "when": [syntax.constraint(text) for text in when or ()],
        "require": [syntax.constraint(text) for text in require or ()],
        "prefer": [syntax.preference(text) for text in prefer or ()],
        "keep": keep,
        "description": description,
    }
    is_set = any(fields.values()) or dry_run
    if is_set and delete:
        raise UsageError("--delete goes with the rule's name alone")
    if (is_set or delete) and name is None:
        raise UsageError("Name the rule")
    client = o.connect(url)
    if is_set:
        report = client.put_rule(syntax.checked(Rule, fields | {"name": name}), dry_run=dry_run)
        return records([report.model_dump()]) if as_json else _show_report(report, dry_run)
    path = ["rules", name] if name else ["rules"]
    found = client.call("GET", *path)
    if delete:
        client.call("DELETE", *path)
    if as_json:
        return records(found.get("items", [found]))
    if delete:
        return say(f"Deleted rule {name}", "green")
    rows = [_row(Rule.model_validate(each)) for each in found.get("items", [found])]
    headings = ["Rule", "When", "Require", "Prefer", "Keep", "Description"]
    return table(headings, rows, empty="There are no rules")


def policy(
    strategy: Annotated[Strategy | None, typer.Option(help="The default strategy.")] = None,
    weight: Annotated[list[str] | None, _many("WEIGHER=N", "Rank by a weighted sum.")] = None,
    max_builds_per_host: Annotated[int | None, typer.Option(help="Unconfirmed holds.")] = None,
    max_attempts: Annotated[int | None, typer.Option(help="Hosts a VM may fail on.")] = None,
    penalty_s: Annotated[
        float | None, typer.Option(help="How long a host that fails boots ranks last.")
    ] = None,
    grace_s: Annotated[
        float | None, typer.Option(help="What a preempted VM is given to shut down.")
    ] = None,
    max_reserved_hosts: Annotated[
        int | None, typer.Option(help="On how many hosts one project may have room kept.")
    ] = None,
    priority_projects: Annotated[
        list[str] | None,
        _many("NAME", "Only these may preempt, or go above priority 0.", "--priority-project"),
    ] = None,
    filters: Annotated[list[str] | None, _many("NAME", "The site's own.", "--filter")] = None,
    weighers: Annotated[list[str] | None, _many("NAME", "The site's own.", "--weigher")] = None,
    unset: Annotated[list[str] | None, _many("FIELD", "Give a field its default.")] = None,
    delete: Annotated[
        bool, typer.Option("--delete", help="Let each process follow its own settings.")
    ] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show the cell's policy, or change the fields given, for every process at once."""
    fields = {
        "strategy": strategy,
        "weights": syntax.amounts(weight) if weight else None,
        "max_builds_per_host": max_builds_per_host,
        "max_attempts": max_attempts,
        "penalty_s": penalty_s,
        "grace_s": grace_s,
        "max_reserved_hosts": max_reserved_hosts,
        "priority_projects": priority_projects or None,
        "filters": filters or None,
        "weighers": weighers or None,
    }
    if unknown := sorted(set(unset or ()) - fields.keys()):
        raise UsageError(f"--unset takes one of {', '.join(fields)}, not {unknown[0]}")
    given = dict.fromkeys(unset or ()) | {k: v for k, v in fields.items() if v is not None}
    if delete and given:
        raise UsageError("--delete goes alone")
    client = o.connect(url)
    if delete:
        client.call("DELETE", "policy")
    found = client.policy()
    if given:
        found = client.put_policy(syntax.checked(Policy, found.model_dump() | given))
    return records([found.model_dump()]) if as_json else _show_policy(found)


def _show_report(report: RuleReport, dry_run: bool) -> None:
    say(f"{'Would store' if dry_run else 'Stored'} rule {report.name}", "green")
    if count := report.violations:
        names = ", ".join(report.violators) + (", ..." if count > len(report.violators) else "")
        say(f"{counted(count, 'VM')} {'is' if count == 1 else 'are'} against it: {names}", "yellow")
    else:
        say("No VM is against it")
    warn(report.warnings)


def _row(rule: Rule) -> tuple[object, ...]:
    prefer = "; ".join(f"{each.weight:g}: {each}" for each in rule.prefer)
    when, keep = _joined(rule.when) or "always", ", ".join(rule.keep)
    return rule.name, when, _joined(rule.require), prefer, keep, rule.description


def _joined(parts: list[Constraint]) -> str:
    return "; ".join(map(str, parts))


def _show_policy(found: PolicyStatus) -> None:
    fields = found.model_dump(exclude={"stored"})
    fields["weights"] = ", ".join(f"{k}={v:g}" for k, v in (found.weights or {}).items())
    fields |= {"penalty_s": f"{found.penalty_s:g}", "grace_s": f"{found.grace_s:g}"}
    if found.priority_projects == []:
        fields["priority_projects"] = "none"
    rows = [(k, ", ".join(v) if isinstance(v, list) else v) for k, v in fields.items()]
    table(
        ["Field", "Value"], [(name, "-" if value in (None, "") else value) for name, value in rows]
    )
    if not found.stored:
        say("No policy is stored: each process follows its settings, and these are a conductor's.")
