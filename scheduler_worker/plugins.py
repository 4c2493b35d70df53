"""The interface for a site's own filters and weighers. docs/governing.md shows how to use it.

Each is a function of a VM and all the hosts, which gives one answer for each host, in order.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["FILTERS", "VM", "WEIGHERS", "Hosts", "Plugin"]

FILTERS, WEIGHERS = "vm_scheduler.filters", "vm_scheduler.weighers"
"""The groups of entry points."""


@dataclass(frozen=True, kw_only=True)
class VM:
    project: str
    action: str
    resources: Mapping[str, float]
    labels: Mapping[str, Any]
    """A list is given as a tuple."""
    host: str | None = None
    """Where it is now, in a move or a resize."""


class Hosts(Protocol):
    """Every host, in name order. Nothing here can change the fleet. Keep none of it."""

    @property
    def names(self) -> Sequence[str]: ...

    def attribute(self, name: str) -> NDArray[np.object_]:
        """Each host's value, or None. A list is given as a tuple."""

    def number(self, name: str) -> NDArray[np.float64]:
        """An attribute read as a number; NaN where it is missing or is none."""

    def capacity(self, resource: str) -> NDArray[np.float64]:
        """The host's own, with its ratio applied. Its pools do not count."""

    def used(self, resource: str) -> NDArray[np.float64]:
        """With every earlier claim counted."""


Plugin = Callable[[VM, Hosts], ArrayLike]
"""A filter gives true for a host that may take the VM. A weigher gives from 0 to 1, the best."""
