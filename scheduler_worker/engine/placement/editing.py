"""A VM's project, groups and rules, changed where it stands. No rule can refuse that."""

from scheduler_worker.contract.instances import VmSpec
from scheduler_worker.engine.placement.demands import check_group_rules, stored_rules
from scheduler_worker.engine.state.allocation import (
    PROJECT,
    Allocation,
    Membership,
    Site,
    membership,
    set_priority,
)
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World


def edited(instance_id: str, spec: VmSpec, world: World) -> Allocation:
    """It holds what it held. Raises InvalidRequestError if it misstates a group's rule."""
    old, groups = world.instances[instance_id], [membership(group) for group in spec.groups]
    with world.trial():
        world.set(instance_id, None)  # a group's only member may change its rule
        check_group_rules(spec.project, groups, world)
    new = old.copy()
    new["project"] = spec.project
    new["site"] = _site(old["site"], spec.project, groups, world.fleet)
    if "target" in old:
        new["target"] = _site(old["target"], spec.project, groups, world.fleet)
    new.pop("groups", None)
    new.pop("rules", None)
    if groups:
        new["groups"] = groups
    if rules := stored_rules(spec):
        new["rules"] = rules
    set_priority(new, spec.priority, spec.preemptible)
    return new


def _site(old: Site, project: str, groups: list[Membership], fleet: Fleet) -> Site:
    site, row = old.copy(), fleet.hosts.rows[old["host"]]
    site["charges"] = {
        PROJECT + project if owner.startswith(PROJECT) else owner: amounts
        for owner, amounts in old["charges"].items()
    }
    site.pop("domains", None)
    for member in groups:
        if (domain := fleet.scope(member["scope"]).domain(row)) is not None:
            site.setdefault("domains", {})[member["name"]] = domain
    return site
