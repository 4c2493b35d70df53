"""The whole fleet in a few bytes a host."""

import numpy as np

from conductor.console import fullness
from conductor.console.fullness import OVERFULL, Fullness
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.fleet import Fleet


def heatmap(fleet: Fleet, by: str | None, resource: str | None) -> Json:
    """The hosts by domain of `by`, with their use of `resource`, or of their fullest one.

    In a group, `states` has a letter for each host: ready, cordoned or stale. `use` is a whole
    percentage, 101 for overfull, or -1 where the host has no such resource of its own.
    """
    by, whole = by or fullness.usual_scope(fleet), Fullness.of(fleet.hosts)
    use = np.minimum(Fullness.of(fleet.hosts, resource).percents(), OVERFULL)
    states = fullness.host_states(fleet)
    return {
        "by": by,
        "attributes": fullness.attributes(fleet),
        "resources": [
            {"name": name, "capacity": capacity.sum() / 1000, "used": used.sum() / 1000}
            for name, capacity, used in zip(
                whole.resources, whole.capacity, whole.used, strict=True
            )
        ],
        "groups": [
            {
                "name": name,
                "hosts": [fleet.hosts.names[row] for row in rows],
                "states": "".join(state[0] for state in states[rows]),
                "use": use[rows].tolist(),
            }
            for name, rows in fullness.domains(fleet, by)
        ],
    }
