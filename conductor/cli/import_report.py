"""What an import changes, in words."""

from collections import Counter, defaultdict

from conductor.cli.changes import spell_field
from conductor.cli.output import counted
from conductor.files.report import some
from scheduler_worker.contract.fields import Json

_NOUNS = {"hosts": "host", "pools": "pool", "quotas": "quota", "instances": "VM"}
_NOUNS |= {"rules": "rule", "policy": "policy"}
_VERDICTS = {"created": "new", "changed": "changed", "unchanged": "unchanged", "kept": "kept"}
_SCREENFUL = 40


def in_full(changes: list[Json]) -> list[str]:
    lines = []
    for change in changes:
        what = f"{change['kind']} {change['name']}"
        lines += [f"{what}: {spell_field(field)}" for field in change["fields"]]
        if not change["fields"]:
            lines.append(f"{what}: {_action(change)}{', ' * bool(change['note'])}{change['note']}")
    return lines


def destructive(changes: list[Json]) -> list[str]:
    """In full if they fit on a screen, and otherwise a line for each field or action."""
    changes = [change for change in changes if change["destructive"]]
    if len(lines := in_full(changes)) <= _SCREENFUL:
        return lines
    names: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for change in changes:
        for what in [_fate(field) for field in change["fields"]] or [_action(change)]:
            names[change["kind"], what].append(change["name"])
    lines = [f"{kind} {some(each)}: {what}" for (kind, what), each in names.items()]
    return [*lines, "--dry-run lists each of these"]


def summary(report: Json) -> str:
    parts = [_counts(noun, Counter(report[key])) for key, noun in _NOUNS.items() if report[key]]
    gone = [counted(n, noun) for key, noun in _NOUNS.items() if (n := report["removed"].get(key))]
    does, drops = ("Would import", "remove") if report["dry_run"] else ("Imported", "removed")
    return f"{does} {', '.join(parts) or 'nothing'}" + f", and {drops} {', '.join(gone)}" * bool(
        gone
    )


def _action(change: Json) -> str:
    return "new" if change["action"] == "created" else str(change["action"])


def _fate(field: Json) -> str:
    fate = (
        "dropped" if field["after"] is None else "added" if field["before"] is None else "changed"
    )
    return f"{field['field']} {fate}"


def _counts(noun: str, verdicts: Counter[str]) -> str:
    whole = counted(verdicts.total(), noun)
    if verdicts["created"] == verdicts.total():
        return whole
    if verdicts["unchanged"] == verdicts.total():
        return f"{whole} (unchanged)"
    detail = (f"{verdicts[key]:,} {word}" for key, word in _VERDICTS.items() if verdicts[key])
    return f"{whole} ({', '.join(detail)})"
