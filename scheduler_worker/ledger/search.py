"""Finding things by their names, whole or in part."""

import re
from itertools import islice
from typing import Literal

from scheduler_worker.ledger.connection import Ledger
from scheduler_worker.ledger.listing import pattern_for
from scheduler_worker.ledger.scanning import scan

Named = Literal["accounts", "allocations", "groups", "operations", "ended_operations"]
"""The hashes whose fields are owners, instances, groups and operations."""


def exists(ledger: Ledger, where: Named, name: str) -> bool:
    return bool(ledger.read(("HEXISTS", ledger.key(where), name))[0])


def containing(ledger: Ledger, where: Named, prefix: str, text: str, limit: int) -> list[str]:
    """Some of the names after a prefix that have this text, whatever its ASCII letters' case."""
    pattern = re.sub("[a-zA-Z]", lambda a: f"[{a[0]}{a[0].swapcase()}]", pattern_for(text))
    found = islice(scan(ledger, where, f"{prefix}*{pattern}*"), limit)
    return sorted({name.removeprefix(prefix) for name, _ in found})


def pending_for(ledger: Ledger, instance_id: str, limit: int) -> list[str]:
    """The requests without an outcome that name this instance."""
    span = (f"({instance_id}/", f"({instance_id}0")  # "0" is the character after the slash
    found = ledger.read(("ZRANGE", ledger.key("by_instance"), *span, "BYLEX", "LIMIT", 0, limit))[0]
    return [each.decode().partition("/")[2] for each in found]
