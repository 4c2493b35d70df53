"""Pending requests that were set aside by project, to be taken in turns."""

from collections.abc import Sequence

from scheduler_worker.ledger.connection import Ledger


def defer(
    ledger: Ledger, request_ids: Sequence[str], consumed: int, last: str | None
) -> tuple[list[bool], list[str]]:
    """Whether each was set aside, and the projects that have a backlog. `last` goes behind them."""
    args = {"consumed": consumed, "last": last}
    answers = list(ledger.run_batch("defer", request_ids, args, durable=False))
    return [each for answer in answers for each in answer["results"]], answers[-1]["projects"]


def take(ledger: Ledger, limit: int, size: int) -> tuple[list[tuple[str, int]], list[str]]:
    """One project's next bodies, with when they were accepted; and the projects that had any."""
    answer = ledger.run("take_deferred", {"limit": limit, "bytes": size}, durable=False)
    return answer["requests"], answer["projects"]
