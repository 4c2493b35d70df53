"""Usable room: how many times a kind of VM goes into what a host has free.

A host, node or device that cannot take one at all counts for nothing. Above one, fractions count,
because in a mixed cell other kinds will use the remainder.
"""

from collections.abc import Sequence

import numpy as np

from scheduler_worker.engine.rules.waste.free import Devices, Free
from scheduler_worker.engine.rules.waste.kinds import DeviceNeeds, Floats, Kinds
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import PLENTY, Amounts

_ALMOST_ONE = np.float32(1 - 1e-6)
"""An exact fit must not be lost to rounding."""


def usable_room(states: Sequence[Free], kinds: Kinds) -> Floats:
    """By kind, state and host, for several states of the same hosts."""
    room = _times(np.concatenate([each.amounts for each in states], -1), kinds.of_host.amounts)
    if len(at := kinds.with_nodes):
        nodes = np.concatenate([each.nodes for each in states], -1)
        room[at] = np.minimum(room[at], _on_nodes(nodes, kinds))
    for name in states[0].devices:
        needs = kinds.of_devices[name]
        parts = zip(*(each.devices[name] for each in states), strict=True)
        on_devices = _on_devices(Devices(*(np.concatenate(each, -1) for each in parts)), needs)
        room[needs.kinds] = np.minimum(room[needs.kinds], on_devices)
    room *= room >= _ALMOST_ONE
    return room.reshape(len(room), len(states), -1)


def _times(free: Amounts, needs: Floats) -> Floats:
    """By kind, as far as the scarcest resource goes."""
    share_of_free = needs[:, :, None] * (1 / np.maximum(free.astype(np.float32), 0.5))[:, None]
    times: Floats = 1 / share_of_free.max(axis=0, initial=1 / PLENTY)
    return times


def _on_nodes(free: Amounts, kinds: Kinds) -> Floats:
    resources, nodes, hosts = free.shape
    wanted = kinds.nodes
    parts = _times(free.reshape(resources, nodes * hosts), kinds.of_node.amounts)
    parts = parts.reshape(len(wanted), nodes, hosts)
    holds = parts >= _ALMOST_ONE
    parts *= holds
    # No VM has two parts on one node, so the roomiest is of use only as far as the others go.
    most = parts.max(axis=1, initial=0)
    rest = parts.sum(axis=1, dtype=np.float64) - most
    room = np.where(
        wanted > 1,
        np.minimum(rest / np.maximum(wanted - 1, 1), (rest + most) / wanted),
        rest + most,
    )
    usable: Floats = (room * (holds.sum(axis=1) >= wanted)).astype(np.float32)
    return usable


def _on_devices(devices: Devices, needs: DeviceNeeds) -> Floats:
    free, shares = devices.free.astype(np.float32), needs.shares[:, None, None]
    usable = (free >= shares) & (devices.shareable | (shares == ONE))
    room: Floats = (free * usable).sum(axis=1)[needs.share_of] / needs.amounts
    # A host that has only a plain amount of the kind has no device to limit it.
    room[:, ~devices.present.any(axis=0)] = PLENTY
    return room
