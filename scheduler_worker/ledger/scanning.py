"""Reading a whole hash, or many keys, without holding Redis."""

from collections.abc import Iterator
from typing import Any

from scheduler_worker.ledger.connection import ABSENT, Ledger, unpack

_AT_ONCE = 1000


def scan(ledger: Ledger, name: str, pattern: str = "*") -> Iterator[tuple[str, Any]]:
    """The fields that match, with their values. One may come twice."""
    cursor = None
    with ledger.pinned() as pinned:
        while cursor != b"0":
            command = ("HSCAN", ledger.key(name), cursor or 0, "MATCH", pattern, "COUNT", _AT_ONCE)
            cursor, flat = pinned.read(command)[0]
            yield from zip(map(bytes.decode, flat[::2]), map(unpack, flat[1::2]), strict=True)


def keys_starting(ledger: Ledger, prefix: str) -> Iterator[list[bytes]]:
    """In pages, none of them empty."""
    cursor = None
    with ledger.pinned() as pinned:
        while cursor != b"0":
            command = ("SCAN", cursor or 0, "MATCH", f"{prefix}*", "COUNT", _AT_ONCE)
            # SCAN names no key, so alone it would be answered by a node that the keys have left.
            (cursor, keys), _ = pinned.read(command, ("EXISTS", ledger.key(ABSENT)))
            if keys:
                yield keys
