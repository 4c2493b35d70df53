"""Usable room: how many times a kind of VM goes into what a host has free.

A host, node or device that cannot take one at all counts for nothing. Above one, fractions count,
because in a mixed cell other kinds will use the remainder.
"""

from functools import cache

import numpy as np

from scheduler_worker.engine.rules.hardware.fit import count
from scheduler_worker.engine.rules.waste.after import After
from scheduler_worker.engine.rules.waste.free import Devices, Free
from scheduler_worker.engine.rules.waste.kinds import DeviceNeeds, Floats, Kinds, Needs
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import PLENTY, Amounts, Rows

_ALMOST_ONE = np.float32(1 - 1e-6)
"""An exact fit must not be lost to rounding."""


def usable_room(before: Free, after: After, kinds: Kinds) -> Floats:
    """By kind, state and host. The first state is the present, and one follows for each place."""
    left, states = after.free, _states(before.nodes.shape[1], in_turn=after.in_turn)
    room = _times(before.amounts, left.amounts, kinds.of_host)
    for name, devices in before.devices.items():
        needs = kinds.of_devices[name]
        both = (np.concatenate(pair, -1) for pair in zip(devices, left.devices[name], strict=True))
        room[needs.kinds] = np.minimum(room[needs.kinds], _on_devices(Devices(*both), needs))
    room *= room >= _ALMOST_ONE
    room = room.reshape(len(room), 2, -1).repeat([1, states.shape[1] - 1], axis=1)
    if len(with_nodes := room[kinds.without_nodes :]):
        np.minimum(with_nodes, _on_nodes(before.nodes, left.nodes, states, kinds), out=with_nodes)
    return room


@cache
def _states(nodes: int, *, in_turn: bool) -> Rows:
    """By node and state, its position among the nodes before the VM and then those after."""
    is_taken = np.eye(nodes, nodes + 1, 1, np.intp) if in_turn else np.array([0, 1])
    return np.arange(nodes)[:, None] + nodes * is_taken


def _times(before: Amounts, after: Amounts, needs: Needs) -> Floats:
    """By kind, as far as the scarcest resource goes: all of `before`, and then all of `after`."""
    free = np.empty((len(before) + 1, 2, *before.shape[1:]), np.float32)
    free[:-1, 0], free[:-1, 1], free[-1] = before, after, PLENTY
    each = free.reshape(len(free), -1).take(needs.asked, axis=0)
    each *= needs.inverses
    times: Floats = np.minimum.reduce(each, initial=PLENTY)
    return times


def _on_nodes(before: Amounts, after: Amounts, states: Rows, kinds: Kinds) -> Floats:
    _, nodes, hosts = before.shape
    times = _times(before, after, kinds.of_node)
    times *= times >= _ALMOST_ONE
    parts = times.reshape(len(times), 2 * nodes, hosts).take(states, axis=1)
    room: Floats = np.add.reduce(parts, 1)
    if len(wanted := kinds.nodes_of_the_rest):
        parts, whole = parts[kinds.of_one_node :], room[kinds.of_one_node :]
        # No VM has two parts on one node, so the roomiest is of use only as far as the others go.
        rest = (whole - np.maximum.reduce(parts, 1, initial=0)) / (wanted - 1)
        np.minimum(rest, whole / wanted, out=whole)
        if kinds.most_nodes > 2:  # for two, `rest` has seen to it
            whole *= count(parts > 0, axis=1) >= wanted
    return room


def _on_devices(devices: Devices, needs: DeviceNeeds) -> Floats:
    free, shares = devices.free.astype(np.float32), needs.shares[:, None, None]
    usable = (free >= shares) & (devices.shareable | (shares == ONE))
    room: Floats = (free * usable).sum(axis=1)[needs.share_of] / needs.amounts
    # A host that has only a plain amount of the kind has no device to limit it.
    room[:, ~devices.present.any(axis=0)] = PLENTY
    return room
