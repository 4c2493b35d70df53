"""The group policies, a file for each. Nothing else in the engine knows one from another."""

from scheduler_worker.engine.rules.groups.affinity import Affinity
from scheduler_worker.engine.rules.groups.anti_affinity import AntiAffinity
from scheduler_worker.engine.rules.groups.partition import Partition
from scheduler_worker.engine.rules.groups.policy import GroupPolicy
from scheduler_worker.engine.rules.groups.soft_affinity import SoftAffinity
from scheduler_worker.engine.rules.groups.soft_anti_affinity import SoftAntiAffinity
from scheduler_worker.engine.state.allocation import Membership

POLICIES: dict[str, GroupPolicy] = {
    "anti-affinity": AntiAffinity(),
    "affinity": Affinity(),
    "partition": Partition(),
    "soft-affinity": SoftAffinity(),
    "soft-anti-affinity": SoftAntiAffinity(),
}


def rule_text(member: Membership) -> str:
    scope = "" if member["scope"] == "host" else f" by {member['scope']}"
    return f"{member['policy']} {member['name']}{scope}"
