"""What state a VM is in, and what became of its claims, as far as its allocation still tells."""

from typing import Literal

from scheduler_worker.contract.instances import InstanceState
from scheduler_worker.engine.state.allocation import Allocation

ClaimState = Literal["moving", "confirmed", "aborted"]


def state_of(allocation: Allocation) -> InstanceState:
    return "moving" if "target" in allocation else "held" if "expires" in allocation else "active"


def claim_state(allocation: Allocation, claim: str) -> ClaimState | None:
    """None for a claim that it never had, or has forgotten."""
    if "target" in allocation and allocation["target"].get("claim") == claim:
        return "moving"
    if allocation["site"].get("claim") == claim:
        return "confirmed"
    for past, how in allocation.get("settled", ()):
        if past == claim:
            return "confirmed" if how == "confirm" else "aborted"
    return None
