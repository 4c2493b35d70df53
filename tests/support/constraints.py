"""Constraints, judged by the evaluator that places VMs."""

from scheduler_worker.contract import Host
from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.demand import Condition
from scheduler_worker.engine.state.fleet import Fleet


def holds(constraint, attributes):
    """Whether a host with these attributes meets a constraint."""
    name, fleet = attributes.get("host", "h"), Fleet()
    present = {key: value for key, value in attributes.items() if value is not None}
    fleet.define({name: Host(name=name, inventory={}, attributes=present)}, {})
    return bool(meeting(Condition(constraint), fleet)[0])
