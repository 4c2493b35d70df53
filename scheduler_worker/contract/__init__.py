"""The public records. They are the same in JSON and msgpack."""

from scheduler_worker.contract.changes import Change
from scheduler_worker.contract.constraints import Constraint, Preference
from scheduler_worker.contract.events import (
    Event,
    Expired,
    Failed,
    HostChanged,
    Preempted,
    Reason,
    Repaired,
    Selected,
    Selection,
    parse_event,
)
from scheduler_worker.contract.hardware import DeviceRule, Numa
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
from scheduler_worker.contract.lookups import GroupStatus, Usage
from scheduler_worker.contract.operations import Operation, OperationSpec
from scheduler_worker.contract.requests import Group, Request, Spec
from scheduler_worker.contract.site import Policy, PolicyStatus, Rule, RuleReport
from scheduler_worker.contract.topology import Device, Node

__all__ = [
    "Adoption",
    "Change",
    "Constraint",
    "Device",
    "DeviceRule",
    "EditedInstance",
    "Event",
    "Expired",
    "Failed",
    "Group",
    "GroupStatus",
    "Heartbeat",
    "Host",
    "HostChanged",
    "HostStatus",
    "Instance",
    "Inventory",
    "Node",
    "Numa",
    "Operation",
    "OperationSpec",
    "Policy",
    "PolicyStatus",
    "Pool",
    "PoolStatus",
    "Preempted",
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
    "Usage",
    "parse_event",
]
