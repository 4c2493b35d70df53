"""What an import changes, as it is shown before and after."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import blake2b

from conductor.files.report import some
from scheduler_worker.contract.fields import Json

_MOST_WARNINGS = 200


class Report:
    def __init__(self) -> None:
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By kind of record, how many had each verdict."""
        self._changes: list[Json] = []
        self._warnings: list[str] = []
        self._shared: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def change(
        self,
        action: str,
        kind: str,
        name: str,
        fields: Sequence[Json] = (),
        note: str = "",
        *,
        destructive: bool = True,
    ) -> None:
        """It is destructive if it loses something, or may bring back what was removed."""
        change = {"action": action, "kind": kind, "name": name, "fields": fields, "note": note}
        self._changes.append(change | {"destructive": destructive})

    def warn(self, *warnings: str) -> None:
        self._warnings += warnings

    def warn_of(self, kind: str, name: str, message: str) -> None:
        """One line, however many records share the message."""
        self._shared[kind, message].append(name)

    def warnings(self) -> list[str]:
        lines = [f"{kind} {some(names)}: {text}" for (kind, text), names in self._shared.items()]
        lines += self._warnings
        if more := len(lines[_MOST_WARNINGS:]):
            lines[_MOST_WARNINGS:] = [f"and {more} more; `conductor audit` lists them"]
        return lines

    def to_json(self) -> Json:
        kinds = ("host", "pool", "quota", "instance")
        gone = Counter(c["kind"] for c in self._changes if c["action"] in ("removed", "released"))
        at_stake = sorted(json.dumps(each) for each in self._changes if each["destructive"])
        return {
            **{f"{kind}s": self.counts[kind] for kind in kinds},
            "rules": self.counts["rule"],
            "policy": self.counts["policy"],
            "removed": {f"{kind}s": count for kind, count in gone.items()},
            "changes": self._changes,
            "digest": blake2b("".join(at_stake).encode(), digest_size=16).hexdigest(),
            "warnings": self.warnings(),
        }
