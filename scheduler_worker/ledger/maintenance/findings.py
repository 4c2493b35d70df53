"""What an audit can find."""

from dataclasses import dataclass
from typing import Literal

from scheduler_worker.contract.fields import Json

Kind = Literal[
    "counter",
    "index",
    "missing_vm",
    "empty_host",
    "unknown_vm",
    "duplicate_vm",
    "settling",
    "overfull",
    "group",
    "rule",
    "constraint",
]
DRIFT = ("counter", "index", "missing_vm", "unknown_vm", "duplicate_vm")
PASSING = ("counter", "index", "missing_vm", "empty_host", "settling")
"""The kinds that a repair, or time, takes away."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    subject: str
    detail: str
    repair: str | None = None
    """What a repair would do, if it can do anything."""
    fix: Json | None = None
    """That, as repair.lua takes it."""

    def to_json(self) -> Json:
        shown = {name: getattr(self, name) for name in ("kind", "subject", "detail", "repair")}
        return shown | {"drift": self.kind in DRIFT}
