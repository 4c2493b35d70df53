"""Finding VMs, groups and projects for people. It reads a little at a time, and writes nothing."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.allocation import PROJECT, Account, Allocation
from scheduler_worker.ledger.connection import Ledger, as_bytes, pack, unpack
from scheduler_worker.ledger.groups import OCCUPANCY

Found = tuple[dict[str, Allocation], int]
"""Some instances, in no order, and the cursor to go on from: 0 at the end."""

_AT_ONCE = 2000
_MOST_CALLS = 20


def mentioning(ledger: Ledger, words: Sequence[str], cursor: int, limit: int) -> Found:
    """Instances in whose records each of these names appears, in whatever role."""
    found: dict[str, Allocation] = {}
    needles = list(map(pack, words))
    for _ in range(_MOST_CALLS):
        args = {"needles": needles, "cursor": str(cursor), "limit": limit - len(found)}
        answer = ledger.run("find_instances", args, durable=False)
        found |= {name: unpack(as_bytes(raw)) for name, raw in answer["found"]}
        cursor = int(answer["cursor"])
        if not cursor or len(found) >= limit:
            break
    return found, cursor


def unconfirmed(ledger: Ledger, cursor: int, limit: int, *, moves: bool) -> Found:
    """Instances that are moving, or else those that are held."""
    key = ledger.key("moves" if moves else "holds")
    after, flat = ledger.read(("ZSCAN", key, cursor, "COUNT", limit))[0]
    names = [name.decode() for name in flat[::2]]
    records = zip(names, ledger.fields("allocations", names), strict=True)
    return {name: allocation for name, allocation in records if allocation}, int(after)


def project_accounts(ledger: Ledger, project: str | None = None) -> dict[str, Account]:
    """Of the projects that have a quota or use something."""
    found = matching(ledger, "accounts", PROJECT + pattern_for(project))
    return {owner.removeprefix(PROJECT): account for owner, account in found}


def group_heads(ledger: Ledger, project: str | None, name: str | None) -> dict[str, Json]:
    """Each group's rule and size, by its key."""
    return dict(matching(ledger, "groups", f"{pattern_for(project)}/{pattern_for(name)}"))


def occupied_domains(ledger: Ledger, keys: Sequence[str]) -> list[int]:
    """How many domains each of these hard groups is in."""
    return ledger.read(*(("HLEN", ledger.key(OCCUPANCY + key)) for key in keys)) if keys else []


def matching(ledger: Ledger, hash_name: str, pattern: str) -> Iterator[tuple[str, Any]]:
    cursor = None
    while cursor != b"0":
        command = ("HSCAN", ledger.key(hash_name), cursor or 0, "MATCH", pattern, "COUNT", _AT_ONCE)
        cursor, flat = ledger.read(command)[0]
        yield from zip(map(bytes.decode, flat[::2]), map(unpack, flat[1::2]), strict=True)


def pattern_for(name: str | None) -> str:
    """For Redis's MATCH: just this name, or any."""
    return "*" if name is None else re.sub(r"[\\*?[]", r"\\\g<0>", name)
