"""Has a real command signal itself just after one of its steps, when a file orders it to."""

import signal
from contextlib import suppress
from functools import wraps

from scheduler_worker.bus import Bus
from scheduler_worker.ledger import history, requests
from scheduler_worker.worker.cycle import Cycle
from tests.support.servers import wait_until

# For each step: the function that makes it, and whether a call's arguments and result show work.
WORKER_STEPS = {
    "taken": (Bus, "take", lambda args, result: result),
    "planned": (Cycle, "plan", lambda args, result: result),
    "committed": (Cycle, "commit", lambda args, result: args[-1].events),
    "published": (Bus, "publish_events", lambda args, result: args[-1]),
    "marked": (history, "mark_published", lambda args, result: args[-1]),
}
CONDUCTOR_STEPS = {
    "recorded": (requests, "accept", lambda args, result: result[1].bodies),
    "sent": (Bus, "publish_requests", lambda args, result: args[1]),
}


def order_halt(child, number, step):
    """Returns a function that waits until the child has reached the step."""
    draft = child.log.with_suffix(".draft")
    draft.write_text(number.name)
    order = draft.rename(child.log.with_suffix(f".{step}"))
    return lambda: wait_until(lambda: not order.exists(), 60, f"the step {step}")


def obey_orders(log):
    """In the child, before its command starts."""
    for step, (owner, name, did_work) in (WORKER_STEPS | CONDUCTOR_STEPS).items():
        order = log.with_suffix(f".{step}")
        setattr(owner, name, _halting(getattr(owner, name), did_work, order))


def _halting(real, did_work, order):
    @wraps(real)
    def halting(*args, **options):
        result = real(*args, **options)
        with suppress(FileNotFoundError):
            if did_work(args, result):
                number = signal.Signals[order.read_text()]
                order.unlink()
                signal.raise_signal(number)
        return result

    return halting
