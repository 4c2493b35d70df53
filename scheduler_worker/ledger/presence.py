"""Which processes are at work, and figures about the cell as a whole."""

from typing import NamedTuple

from scheduler_worker.ledger.connection import Ledger

_SILENCE_MS = 10_000


class Gauges(NamedTuple):
    pending: int
    waiting: int
    oldest_pending_s: float
    oldest_queued_s: float
    oldest_unpublished_s: float
    workers: int
    findings: dict[str, int]
    """As last recorded."""


def roll_call(ledger: Ledger, worker: str, *, leaving: bool = False) -> list[str]:
    """Say that a worker is alive, and return all that are, in name order."""
    args = {"worker": worker, "leaving": leaving, "silence_ms": _SILENCE_MS}
    return sorted(ledger.run("roll_call", args, durable=False))


def forget_workers(ledger: Ledger) -> None:
    """Clear the roll. Workers that are alive are back on it within a second."""
    ledger.read(("DEL", ledger.key("workers")))


def take_turn(ledger: Ledger, job: str, seconds: float) -> bool:
    """True for the one conductor that is to do a job in this period."""
    command = ("SET", ledger.key(f"turn:{job}"), 1, "NX", "PX", max(1, round(seconds * 1000)))
    return bool(ledger.read(command)[0])


def record_finding(ledger: Ledger, name: str, count: int) -> None:
    """Keep the result of a costly survey where every conductor's metrics find it."""
    ledger.run("record_finding", {"name": name, "count": count}, durable=False)


def gauges(ledger: Ledger) -> Gauges:
    now = ledger.now()
    pending, waiting, workers, findings, *oldest = ledger.read(
        ("HLEN", ledger.key("pending")),
        ("ZCARD", ledger.key("waiting")),
        ("ZCOUNT", ledger.key("workers"), now - _SILENCE_MS, "+inf"),
        ("HGETALL", ledger.key("findings")),
        *(
            ("ZRANGE", ledger.key(name), 0, 0, "WITHSCORES")
            for name in ("accepted", "queued", "unpublished")
        ),
    )
    ages = [max(0, now - float(first[1])) / 1000 if first else 0.0 for first in oldest]
    found = {name.decode(): int(n) for name, n in zip(findings[::2], findings[1::2], strict=True)}
    return Gauges(pending, waiting, ages[0], ages[1], ages[2], workers, found)
