"""A job as requests: one for each task group, with an instance for each allocation."""

import glob
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from conductor.clouds.nomad import devices, implied, operands
from conductor.clouds.nomad.records import Job, Level, Lifecycle, Rule, Task, TaskGroup
from conductor.clouds.rules import any_of, flatten, where
from conductor.clouds.units import KIB, round_up
from conductor.files.report import Warn, field
from scheduler_worker.contract import Constraint, Group, Preference, Request
from scheduler_worker.contract.fields import Json

_DEFAULT_MHZ = 100
_DISTINCT = ("distinct_hosts", "distinct_property")
_FALSE = ("0", "f", "F", "false", "False", "FALSE")


def requests(job: Job, warn: Warn) -> list[Request]:
    if job.type not in ("service", "batch"):
        raise ValueError(f"Type: a {job.type} job runs on every node, which no request can ask")
    found = []
    for group in job.task_groups:
        if not group.count:
            warn(f"the group {group.name} has Count 0, so it is left out")
            continue
        with field(f"group {group.name}"):
            _warn_of_the_rest(group, warn)
            if not (tasks := implied.tasks(group)):
                raise ValueError("Tasks: is required, unless the group is a Connect gateway")
            resources = peak((task.lifecycle, _needs(task)) for task in tasks)
            request = Request(
                instance_ids=[f"{_name(job.id, group.name)}[{n}]" for n in range(group.count)],
                project=job.namespace or "default",
                priority=job.priority,
                resources=resources | {"disk_gb": round_up(group.ephemeral_disk.size_mb, KIB)},
                devices=device_rules(group, warn),
                **rules(job, group, warn),
            )
            found.append(request)
    return found


def peak(tasks: Iterable[tuple[Lifecycle, Counter[str]]]) -> Json:
    """The most that a group's tasks need at once: those of different phases take turns."""
    phases: defaultdict[str, Counter[str]] = defaultdict(Counter)
    throughout: Counter[str] = Counter()
    for lifecycle, needs in tasks:
        # Cores, with their MHz, and devices are a task's for as long as the allocation lives.
        shared = ("memory_mb",) if needs["vcpu"] else ("memory_mb", "cpu_mhz")
        in_turn = Counter({name: needs[name] for name in shared})
        throughout += needs - in_turn
        phases[lifecycle.hook if lifecycle.hook in ("prestart", "poststop") else ""] += in_turn
        if lifecycle.hook == "prestart" and lifecycle.sidecar:
            phases[""] += in_turn
    busiest: Counter[str] = Counter()
    for phase in phases.values():
        busiest |= phase
    return dict(busiest + throughout)


def rules(job: Job, group: TaskGroup, warn: Warn) -> Json:
    """The constraints, preferences and groups that bind each allocation of a task group."""
    levels: list[tuple[str, Level]] = [(_name(job.id), job)]
    levels += [(_name(job.id, group.name), level) for level in (group, *group.tasks)]
    constraints = list(_suitable(job, group))
    constraints += [operands.constraint(rule, warn) for rule in implied.constraints(group)]
    preferences = []
    groups: dict[str, Group] = {}
    for owner, level in levels:
        for rule in level.constraints:
            if rule.operand not in _DISTINCT:
                constraints.append(operands.constraint(rule, warn))
        for rule in level.affinities:
            test = operands.constraint(rule, warn).to_json()
            preferences.append(Preference.model_validate(test | {"weight": rule.weight}))
        groups |= {found.name: found for found in _groups(owner, level, warn)}
    return {
        "constraints": flatten(constraints),
        "preferences": preferences,
        "groups": list(groups.values()),
    }


def device_rules(group: TaskGroup, warn: Warn) -> Json:
    return devices.rules((each for task in group.tasks for each in task.resources.devices), warn)


def _name(*parts: str) -> str:
    return ".".join(parts).replace("/", ":")


def _needs(task: Task) -> Counter[str]:
    asked = task.resources
    needs = Counter(memory_mb=asked.memory_mb + asked.secrets_mb, vcpu=asked.cores)
    needs["cpu_mhz"] = asked.cpu or (0 if asked.cores else _DEFAULT_MHZ)
    for device in asked.devices:
        needs[devices.kind(device)] += device.count
    if min(needs.values()) < 0:
        raise ValueError("Resources: takes no negative amount")
    return needs


def _suitable(job: Job, group: TaskGroup) -> Iterator[Constraint]:
    if job.datacenters and "*" not in job.datacenters:
        yield any_of(*(where("node.datacenter", "glob", name) for name in job.datacenters))
    if job.node_pool != "all":
        yield where("node.pool", "=", job.node_pool or "default")
    for task in implied.tasks(group):
        if task.driver:
            yield where("drivers", "contains", task.driver)
        for device in task.resources.devices:
            if slashes := device.name.count("/"):
                yield where("devices", "glob", glob.escape(device.name) + "/*" * (slashes == 1))


def _groups(owner: str, level: Level, warn: Warn) -> Iterator[Group]:
    for rule in level.constraints:
        if rule.operand == "distinct_hosts" and rule.r_target not in _FALSE:
            yield Group(name=_name(owner, "distinct_hosts"), policy="anti-affinity")
        elif rule.operand == "distinct_property":
            yield _distinct_property(owner, rule)
    for spread in level.spreads:
        if spread.spread_target:
            warn(f"the spread over {spread.attribute} has a SpreadTarget, and is not honoured")
        else:
            scope = operands.attribute(spread.attribute)
            yield Group(
                name=_name(owner, "spread", scope), policy="soft-anti-affinity", scope=scope
            )


def _distinct_property(owner: str, rule: Rule) -> Group:
    scope, most = operands.attribute(rule.l_target), rule.r_target or "1"
    if not most.isdecimal():
        raise ValueError(f"distinct_property takes a count, not {most!r:.60}")
    name = _name(owner, "distinct", scope)
    return Group(name=name, policy="anti-affinity", scope=scope, max_per_domain=int(most))


def _warn_of_the_rest(group: TaskGroup, warn: Warn) -> None:
    asked = [task.resources for task in group.tasks]
    features = {
        "Networks (ports and bandwidth)": group.networks or any(each.networks for each in asked),
        "Volumes": group.volumes,
        "EphemeralDisk.Sticky": group.ephemeral_disk.sticky,
        "NUMA": any(each.numa.get("Affinity", "none") != "none" for each in asked),
        "pinning of Cores, which count as vcpu; their MHz depend on the node, and are not charged"
        " until the allocation is imported": any(each.cores for each in asked),
        "a device's Affinities": any(one.affinities for each in asked for one in each.devices),
    }
    for feature, is_used in features.items():
        if is_used:
            warn(f"not honoured in the group {group.name}: {feature}")
