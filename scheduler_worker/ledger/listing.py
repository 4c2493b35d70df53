"""Finding VMs, groups and projects for people. It reads a little at a time, and writes nothing."""

import re
from collections.abc import Sequence

from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.allocation import PROJECT, Account, Allocation
from scheduler_worker.ledger.connection import Ledger, pack, unpack
from scheduler_worker.ledger.groups import OCCUPANCY
from scheduler_worker.ledger.scanning import scan

Found = tuple[dict[str, Allocation], int]
"""Some instances, in no order, and the cursor to go on from: 0 at the end."""

_AT_ONCE = 1000
_MOST_CALLS = 200


def mentioning(ledger: Ledger, words: Sequence[str], cursor: int, limit: int) -> Found:
    """Instances in whose records each of these names appears, in whatever role.

    To search their bytes is far quicker than to unpack them, and spares every commit an index.
    """
    found: dict[str, Allocation] = {}
    needles, count = list(map(pack, words)), _AT_ONCE
    for _ in range(_MOST_CALLS):
        after, flat = ledger.read(("HSCAN", ledger.key("allocations"), cursor, "COUNT", count))[0]
        records = list(zip(flat[::2], flat[1::2], strict=True))
        for needle in needles:
            records = [record for record in records if needle in record[1]]
        if len(found) + len(records) > limit:
            if found:
                break
            if count > 1:
                count //= 2
                continue
        found |= {name.decode(): unpack(raw) for name, raw in records}
        if not (cursor := int(after)) or len(found) >= limit:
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
    found = scan(ledger, "accounts", PROJECT + pattern_for(project))
    return {owner.removeprefix(PROJECT): account for owner, account in found}


def group_heads(ledger: Ledger, project: str | None, name: str | None) -> dict[str, Json]:
    """Each group's rule and size, by its key."""
    return dict(scan(ledger, "groups", f"{pattern_for(project)}/{pattern_for(name)}"))


def occupied_domains(ledger: Ledger, keys: Sequence[str]) -> list[int]:
    """How many domains each of these hard groups is in."""
    names = [OCCUPANCY + key for key in keys]
    return list(ledger.run("count_fields", {"names": names}, durable=False))


def pattern_for(name: str | None) -> str:
    """For Redis's MATCH: just this name, or any."""
    return "*" if name is None else re.sub(r"[\\*?[]", r"\\\g<0>", name)
