"""`conductor edit`: VMs changed where they stand."""

from typing import Annotated

import typer

from conductor.cli import options as o
from conductor.cli import syntax
from conductor.cli.output import UsageError, records, say, warn
from conductor.cli.priority import Preemptible, Priority
from scheduler_worker.contract.instances import EDITABLE


def edit(
    ids: o.Ids,
    labels: o.Labels = None,
    remove_label: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A label to remove.")
    ] = None,
    require: o.Require = None,
    prefer: o.Prefer = None,
    groups: o.Groups = None,
    keep: o.Keep = None,
    project: o.Project = None,
    priority: Priority = None,
    preemptible: Preemptible = None,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help=f"Clear {', '.join(EDITABLE)}.")
    ] = None,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Change VMs' labels, rules, groups, project or priority. Nothing moves, or loses its room.

    Labels are added to a VM's own. Any other option replaces what it had.
    """
    fields = syntax.spec({}, require, prefer, groups) | {"project": project, "keep": keep}
    fields |= {"priority": priority, "preemptible": preemptible}
    fields["labels"] = syntax.attributes(labels or (), remove_label or ())
    given = {name: value for name, value in fields.items() if value not in (None, [], {})}
    if both := sorted(given.keys() & (unset or ())):
        raise UsageError(f"--unset {both[0]} and a value for it exclude each other")
    if not (patch := dict.fromkeys(unset or ()) | given):
        raise UsageError("Say what changes: --label, --require, --group, --project, ...")
    client = o.connect(url)
    for name in ids:
        found = client.edit_instance(name, patch)
        if as_json:
            records([found.model_dump()])
        else:
            say(f"Edited {name}, which stays on {found.host}", "green")
            warn(found.warnings)
