"""`conductor log`, and how any change is spelt."""

import json
from typing import Annotated, Any

import typer

from conductor.cli import options as o
from conductor.cli.output import records, table
from conductor.files.report import some
from scheduler_worker.contract.fields import Json


def log(
    name: Annotated[str | None, o.named("NAME", help="Only changes to this.")] = None,
    kind: Annotated[str | None, typer.Option(help="host, pool, quota, rule or policy.")] = None,
    by: Annotated[str | None, typer.Option(help="Only those made with this token's name.")] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many.")] = 50,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show who changed which host, pool, quota, rule or policy. The latest comes last.

    The same change to many hosts is one line. Name a host to see its own, or use --json for all.
    """
    query: Json = {"name": name, "kind": kind, "by": by, "merge": None if as_json else True}
    found = list(o.connect(url).first(limit, "changes", **query))[::-1]
    if as_json:
        return records(found)
    rows: list[tuple[str, ...]] = []
    for change in found:
        names = sorted(set(change["names"]), key=lambda each: (each != name, each))
        first, *others = _details(change) or [""]
        what = f"{change['action']} {change['kind']} {some(names)}"
        rows += [(change["time"], change["by"], what, first), *(("", "", "", d) for d in others)]
    return table(["Time", "By", "Change", ""], rows, empty="No such change is recorded")


def spell_field(change: Json) -> str:
    field, before, after = change["field"], change["before"], change["after"]
    was = "various" if change.get("varied") else None if before is None else _spell(before)
    if after is None:
        return f"{field} dropped (was {was or 'null'})"
    return f"{field} = {_spell(after)}" + (f" (was {was})" if was else "")


def _details(change: Json) -> list[str]:
    fields = [spell_field(each) for each in change["fields"]]
    if change["more_fields"]:
        fields.append(f"and {change['more_fields']:,} more")
    if change["action"] == "created" and change["kind"] in ("host", "pool"):
        fields = []  # its whole record would crowd out the rest; --json has it
    return fields + [change["note"]] * bool(change["note"])


def _spell(value: Any) -> str:
    """As JSON, so that a change from 1 to "1" shows."""
    return json.dumps(value, ensure_ascii=False)
