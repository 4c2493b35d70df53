"""Which processes are at work, and the results that they share."""

from scheduler_worker.ledger.connection import Ledger

_SILENCE_MS = 10_000


def roll_call(ledger: Ledger, worker: str, *, leaving: bool = False) -> list[str]:
    """Say that a worker is alive, and return all that are, in name order."""
    args = {"worker": worker, "leaving": leaving, "silence_ms": _SILENCE_MS}
    return sorted(ledger.run("roll_call", args, durable=False))


def count_workers(ledger: Ledger) -> int:
    since = ledger.now() - _SILENCE_MS
    return int(ledger.read(("ZCOUNT", ledger.key("workers"), since, "+inf"))[0])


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


def findings(ledger: Ledger) -> dict[str, int]:
    flat = ledger.read(("HGETALL", ledger.key("findings")))[0]
    return {name.decode(): int(count) for name, count in zip(flat[::2], flat[1::2], strict=True)}
