"""Whether a Redis server is fit to hold a ledger."""

from scheduler_worker.ledger.connection import Ledger, LedgerUnavailableError
from scheduler_worker.ledger.constants import FORMAT


class UnfitServerError(Exception):
    """Running on this server would put the promises at risk."""


def check_server(ledger: Ledger) -> list[str]:
    """Raise UnfitServerError, or return warnings.

    It asks INFO and never CONFIG, which managed services forbid.
    """
    stored = ledger.read(("GET", ledger.key("format")))[0]
    if stored and int(stored) > FORMAT:
        raise UnfitServerError(
            f"The ledger has format {int(stored)}, and this release knows only {FORMAT}: upgrade it"
        )
    if (info := _info(ledger, "default")) is None:
        return ["Redis forbids INFO: make sure of version 7, noeviction and the append-only file"]

    version = info.get("redis_version", "7")
    if int(version.partition(".")[0]) < 7:
        raise UnfitServerError(f"Redis {version} is too old: 7.0 or later is needed")
    if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
        raise UnfitServerError(
            f"Redis may evict the ledger's keys: set maxmemory-policy to noeviction, not {policy}"
        )
    if info.get("aof_enabled") != "1":
        return ["Redis has no append-only file: a restart loses claims. Set appendonly yes"]
    return []


def check_ready(ledger: Ledger) -> None:
    """Raise LedgerUnavailableError unless a placement could be written now."""
    ledger.run_each("accept", [])


def memory(ledger: Ledger) -> tuple[int, int] | None:
    """The bytes that count towards Redis's limit, and that limit or else the machine's memory."""
    if (info := _info(ledger, "memory")) is None:
        return None
    used = int(info["used_memory"]) - int(info.get("mem_not_counted_for_evict", 0))
    return used, int(info.get("maxmemory", 0)) or int(info.get("total_system_memory", 0))


def _info(ledger: Ledger, section: str) -> dict[str, str] | None:
    """None if the server answers, and forbids INFO."""
    try:
        text = ledger.read(("INFO", section))[0].decode()
    except LedgerUnavailableError:
        ledger.read(("PING",))
        return None
    return dict(line.partition(":")[::2] for line in text.splitlines())
