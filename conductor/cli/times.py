"""Times as people type and read them."""

import re
from datetime import UTC, datetime, time, timedelta

from conductor.cli.output import UsageError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def moment(text: str, what: str, *, end: bool = False) -> str:
    """In RFC 3339. A time without a zone is this machine's, and a day is its start or its `end`."""
    try:
        return _read(text.strip().lower(), datetime.now(), end).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{what} takes an age such as 90m, 2h or 3d; a day such as yesterday, tuesday or "
            f"2030-01-31; or a time such as '2030-01-31 09:00'. It cannot read {text!r:.80}"
        ) from None


def age(since: str) -> str:
    """`3h 20m`: its two largest units."""
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(since)).total_seconds()))
    parts = (seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)
    first = next((place for place, count in enumerate(parts) if count), 3)
    return " ".join(
        [f"{count}{unit}" for count, unit in zip(parts, "dhms", strict=True)][first:][:2]
    )


def _read(text: str, now: datetime, end: bool) -> datetime:
    if ago := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", text):
        return now.astimezone(UTC) - timedelta(**{_UNITS[ago[2]]: float(ago[1])})
    days_ago = {"today": 0, "yesterday": 1}
    for number, name in enumerate(_WEEKDAYS):
        days_ago[name] = days_ago[name[:3]] = (now.weekday() - number) % 7
    if text in days_ago:
        day = datetime.combine(now - timedelta(days_ago[text]), time())
    elif len(text) > len("2030-01-31"):
        return datetime.fromisoformat(text.upper())
    else:
        day = datetime.fromisoformat(text)
    return day + timedelta(end)
