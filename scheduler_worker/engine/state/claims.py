"""What became of a move's claim, as far as the VM's allocation still tells."""

from typing import Literal

from scheduler_worker.engine.state.allocation import Allocation

ClaimState = Literal["moving", "confirmed", "aborted"]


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
