"""Runs a real command that signals itself just after one of its steps.

Its arguments: a file to make when it gets there, the signal, the step, and the command.
"""

import os
import runpy
import signal
import sys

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


def restart_to_halt(child, number, step):
    """Returns a function that waits until the child has reached the step."""
    child.kill()
    marker = child.log.with_suffix(".halted")
    marker.unlink(missing_ok=True)
    child.start(__name__, str(marker), number.name, step)
    return lambda: wait_until(marker.exists, 120, f"the step {step}")


def main(marker, signal_name, step, *command):
    owner, name, did_work = (WORKER_STEPS | CONDUCTOR_STEPS)[step]
    real = getattr(owner, name)

    def halting(*args):
        result = real(*args)
        if did_work(args, result):
            setattr(owner, name, real)
            os.close(os.open(marker, os.O_CREAT))
            signal.raise_signal(signal.Signals[signal_name])
        return result

    setattr(owner, name, halting)
    sys.argv = list(command)
    runpy.run_module(command[0], run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
