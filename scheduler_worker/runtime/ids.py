"""What makes each event, and each request, one of its own: an ID and a time."""

import os
import random
import time

from scheduler_worker.contract.events import VERSION, timestamp
from scheduler_worker.contract.fields import Json

# Seeded by the system. An ID must be unique, not secret, and a system call for each is costly.
_chance = random.Random()
os.register_at_fork(after_in_child=_chance.seed)


def new_id() -> str:
    return _chance.getrandbits(128).to_bytes(16).hex()


def event_head(kind: str, at: str | None = None) -> Json:
    at = at or timestamp(time.time() * 1000)
    return {"version": VERSION, "type": kind, "event_id": new_id(), "time": at}
