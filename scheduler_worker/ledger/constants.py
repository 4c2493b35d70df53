"""Constants of the ledger. Those in SHARED are also declared at the top of every script."""

from scheduler_worker.contract.abridging import LONGEST_ECHO
from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.contract.limits import MAX_FOLLOWING_PLACES
from scheduler_worker.contract.requests import HARD_POLICIES
from scheduler_worker.engine.state.allocation import BUILDS, HOST, ONE, PREEMPTIBLE, PROJECT
from scheduler_worker.engine.state.mix import LONGEST_KIND
from scheduler_worker.engine.state.reservations import KEPT

FORMAT = 2
"""The format of the ledger and of an export."""

DIGEST_LENGTH = 32
"""Hexadecimal digits in the digest of a request's body."""

ORDER_DIGITS = 16
"""A waiting request's place in line is its order of arrival in so many digits, then its ID."""

MOST_CHANGES = 50_000
"""Entries in the change log."""

MOST_READERS = 10_000
MOST_TOMBSTONES = 10_000

MOST_USED = 8 * 10**15
"""The most thousandths in a counter. With one more request's worth it is still exact in Lua."""
OVERFLOW = (
    f"its project, host or pool would hold more than {MOST_USED // ONE:,} of one resource, "
    "which is the most that the ledger counts"
)

SHARED: dict[str, int | str | tuple[str, ...]] = {
    "BUILDS": BUILDS,
    "DIGEST_LENGTH": DIGEST_LENGTH,
    "FORMAT": FORMAT,
    "HARD_POLICIES": HARD_POLICIES,
    "HOST": HOST,
    "INSTANCES": INSTANCES,
    "KEPT": KEPT,
    "LONGEST_ECHO": LONGEST_ECHO,
    "LONGEST_KIND": LONGEST_KIND,
    "MAX_FOLLOWING_PLACES": MAX_FOLLOWING_PLACES,
    "MOST_CHANGES": MOST_CHANGES,
    "MOST_READERS": MOST_READERS,
    "MOST_TOMBSTONES": MOST_TOMBSTONES,
    "MOST_USED": MOST_USED,
    "ONE": ONE,
    "ORDER_DIGITS": ORDER_DIGITS,
    "PREEMPTIBLE": PREEMPTIBLE,
    "PROJECT": PROJECT,
}
