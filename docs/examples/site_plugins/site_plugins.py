"""A filter and a weigher for what no site rule can say. docs/governing.md shows them in use."""

import numpy as np
from numpy.typing import ArrayLike

from scheduler_worker.plugins import VM, Hosts


def licensed_cores(vm: VM, hosts: Hosts) -> ArrayLike:
    """Software that is licensed by the core needs a host with no more cores than were paid for."""
    if "licensed_cores" not in vm.labels:
        return np.ones(len(hosts.names), bool)
    return hosts.number("cores") <= float(vm.labels["licensed_cores"])


def quiet_racks(vm: VM, hosts: Hosts) -> ArrayLike:
    """Spread the heat: the less of a rack's CPU is in use, the better each of its hosts."""
    _, rack = np.unique(hosts.attribute("rack").astype(str), return_inverse=True)
    used, capacity = (np.bincount(rack, each("vcpu")) for each in (hosts.used, hosts.capacity))
    return (1 - used / np.maximum(capacity, 1)).clip(0, 1)[rack]
