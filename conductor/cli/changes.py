"""`conductor log`, and how any change is spelt."""

import json
from itertools import islice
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
    """Show who changed which host, pool, quota, rule or policy. The latest comes last."""
    pages = o.connect(url).items("changes", name=name, kind=kind, by=by, limit=min(limit, 1000))
    found = list(islice(pages, limit))[::-1]
    if as_json:
        return records(found)
    rows: list[tuple[str, ...]] = []
    for change in found:
        names = sorted(change["names"], key=lambda each: each != name)
        first, *others = _details(change) or [""]
        what = f"{change['action']} {change['kind']} {some(names)}"
        rows += [(change["time"], change["by"], what, first), *(("", "", "", d) for d in others)]
    return table(["Time", "By", "Change", ""], rows, empty="No such change is recorded")


def spell_field(change: Json) -> str:
    field, before, after = change["field"], change["before"], change["after"]
    if after is None:
        return f"{field} dropped (was {_spell(before)})"
    return f"{field} = {_spell(after)}" + ("" if before is None else f" (was {_spell(before)})")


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
