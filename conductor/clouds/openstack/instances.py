"""A consumer in Placement as an instance, with the rules that Nova keeps for it."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from conductor.clouds.openstack import devices, flavors, guests
from conductor.clouds.openstack.placement import Consumer
from conductor.clouds.openstack.providers import Tree
from conductor.clouds.openstack.records import Saved, Server
from conductor.clouds.rules import where
from conductor.files.report import Warn, field
from scheduler_worker.contract import Adoption, Group
from scheduler_worker.contract.fields import Json


def groups(saved: Saved, warn: Warn) -> dict[str, list[Group]]:
    """The groups of each server, by the server's ID."""
    names = Counter((group.project, group.name) for group in saved.server_groups.values())
    found = defaultdict(list)
    for group in saved.server_groups.values():
        name, policy = group.name, group.policy[0]
        if names[group.project, name] > 1 or "/" in name:
            warn(f"{name} is not unique or has a slash, so the group is named {group.id}")
            name = group.id
        if not group.members:
            warn(f"{name} has no members; a group exists here only through the VMs that name it")
        elif group.rules is None and policy == "anti-affinity":
            warn("the export has no `rules`, so max_server_per_host is taken as 1")
        most = (group.rules or {}).get("max_server_per_host", 1)
        with field(name):
            rule = Group.model_validate({"name": name, "policy": policy, "max_per_domain": most})
        for member in group.members:
            found[member].append(rule)
    return found


def adoption(
    uuid: str,
    consumer: Consumer,
    trees: list[Tree],
    saved: Saved,
    groups: dict[str, list[Group]],
    warn: Warn,
) -> Adoption | None:
    """Whatever is not adopted here stays charged, as part of its provider's usage."""
    server = saved.servers.get(uuid)
    hosts = [tree for tree in trees if not tree.is_shared]
    if consumer.consumer_type == "MIGRATION" or not hosts:
        warn("is a migration or is on no host, so it is kept as usage and not as an instance")
        return None
    host = next((tree for tree in hosts if server and tree.name == server.host), hosts[0])
    resources = dict(host.consumers[uuid])
    pools: dict[str, str] = {}
    for tree in trees:
        if tree is host:
            continue
        taken = tree.consumers[uuid]
        if tree.serves(host) and taken.keys().isdisjoint(host.classes.keys() | pools.keys()):
            resources |= taken
            pools |= dict.fromkeys(taken, tree.name)
        else:
            warn(f"also takes from {tree.name}, which is kept as usage")
    return Adoption(
        instance_id=uuid,
        host=host.name,
        project=consumer.project_id,
        resources=resources,
        pools=pools,
        groups=groups.get(uuid, []),
        devices=host.units.held.get(uuid, []),
        **(_rules(server, resources, saved, warn) if server else {}),
    )


def _rules(server: Server, resources: Mapping[str, int], saved: Saved, warn: Warn) -> Json:
    """What a later move must respect."""
    for hint, value in server.hints.items():
        named = value if isinstance(value, list) else [value]
        if hint != "group":
            warn(f"the scheduler hint {hint} is not honoured")
        elif unknown := [str(name) for name in named if str(name) not in saved.server_groups]:
            warn(f"is in the server group {unknown[0]}, which was not read: its rule is lost")
    rules = [where("zone", "=", server.zone)] if server.zone else []
    specs = server.extra_specs
    if specs is None and server.flavor in saved.flavors:
        specs = saved.flavors[server.flavor].extra_specs
    if specs is None:
        warn(f"the extra specs of the flavor {server.flavor} are in none of the files")
    try:
        return {
            "constraints": rules + flavors.constraints(specs or {}, warn),
            "hardware": _hardware(specs or {}, resources, saved, warn),
        }
    except ValueError as error:
        warn(f"is adopted without its extra specs: {error}")
        return {"constraints": rules}


def _hardware(
    specs: dict[str, str], resources: Mapping[str, int], saved: Saved, warn: Warn
) -> Json | None:
    numa = guests.of_allocation(guests.numa(specs), resources)
    by_alias, needs = devices.by_alias(specs, saved.pci_aliases)
    asked = [each for each in by_alias + flavors.in_groups(specs) if each.kind in resources]
    rules, unlike = devices.rules(asked, numa is not None, warn)
    if numa is None and guests.has_nodes(specs):
        needs.append(guests.UNEVEN)
    for need in needs + unlike:
        warn(f"{need} is not honoured")
    return {"numa": numa, "devices": rules} if numa or rules else None
