"""Constants of the ledger. Those in SHARED are also declared at the top of every script."""

from scheduler_worker.engine.state.allocation import BUILDS, HOST, ONE, PROJECT

FORMAT = 1
"""The format of the ledger and of an export."""

DIGEST_LENGTH = 32
"""Hexadecimal digits in the digest of a request's body."""

ORDER_DIGITS = 16
"""A waiting request's place in line is its order of arrival in so many digits, then its ID."""

MOST_CHANGES = 50_000
"""Entries in the change log."""

MOST_READERS = 10_000
MOST_TOMBSTONES = 10_000

SHARED: dict[str, int | str] = {
    "BUILDS": BUILDS,
    "DIGEST_LENGTH": DIGEST_LENGTH,
    "FORMAT": FORMAT,
    "HOST": HOST,
    "MOST_CHANGES": MOST_CHANGES,
    "MOST_READERS": MOST_READERS,
    "MOST_TOMBSTONES": MOST_TOMBSTONES,
    "ONE": ONE,
    "ORDER_DIGITS": ORDER_DIGITS,
    "PROJECT": PROJECT,
}
