"""The public records. They are the same in JSON and msgpack."""

from scheduler_worker.contract.changes import Change
from scheduler_worker.contract.constraints import Constraint, Preference
from scheduler_worker.contract.events import (
    Event,
    Expired,
    Failed,
    HostChanged,
    Reason,
    Repaired,
    Selected,
    Selection,
    parse_event,
)
from scheduler_worker.contract.hosts import (
    Heartbeat,
    Host,
    HostStatus,
    Inventory,
    Pool,
    PoolStatus,
    Quota,
    QuotaStatus,
)
from scheduler_worker.contract.instances import Adoption, EditedInstance, Instance
from scheduler_worker.contract.operations import Operation, OperationSpec
from scheduler_worker.contract.requests import Group, Request, Spec
from scheduler_worker.contract.site import Policy, PolicyStatus, Rule, RuleReport

__all__ = [
    "Adoption",
    "Change",
    "Constraint",
    "EditedInstance",
    "Event",
    "Expired",
    "Failed",
    "Group",
    "Heartbeat",
    "Host",
    "HostChanged",
    "HostStatus",
    "Instance",
    "Inventory",
    "Operation",
    "OperationSpec",
    "Policy",
    "PolicyStatus",
    "Pool",
    "PoolStatus",
    "Preference",
    "Quota",
    "QuotaStatus",
    "Reason",
    "Repaired",
    "Request",
    "Rule",
    "RuleReport",
    "Selected",
    "Selection",
    "Spec",
    "parse_event",
]
