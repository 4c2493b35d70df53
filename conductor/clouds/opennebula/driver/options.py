"""The operator's choices, which the command line gives."""

from dataclasses import dataclass, field

from scheduler_worker.engine.state.policy import Policy


@dataclass(frozen=True, kw_only=True)
class Options:
    policy: Policy = field(default_factory=Policy)
    rank: str = ""
    """For VMs that state no rank of their own, as are the next two."""
    datastore_rank: str = "FREE_MB"
    network_rank: str = "- USED_LEASES"
    linked_clone_gb: float | None = None
    memory_disk_scale: float = 0
    """The share of a VM's memory to keep free in its system datastore, for checkpoints."""
    different_networks: bool = True
