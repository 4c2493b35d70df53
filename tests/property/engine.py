"""The real engine, shown the reference's state in the way that a worker's mirror shows it."""

import json
from collections import Counter, defaultdict

from conductor.service import planning
from scheduler_worker.contract import Request, Rule
from scheduler_worker.contract.instances import Adoption
from scheduler_worker.engine.placement.adoption import adopted
from scheduler_worker.engine.state.allocation import BUILDS
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import rule_of
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.rulebook import Rulebook
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.mirror import update_fleet

NOW = 1_000_000
HEAD = ("version", "type", "event_id", "time", "request_id", "instance_ids", "project")
HEAD += ("action", "cause")


def milli(amounts):
    return {name: round(amount * 1000) for name, amount in amounts.items()}


class Follower:
    """One long-lived Fleet, which is told only what has changed."""

    def __init__(self):
        self.fleet, self._definitions, self._accounts = Fleet(), {}, {}

    def world(self, state):
        records = {f"host/{name}": each for name, each in state.hosts.items()}
        records |= {f"pool/{name}": each for name, each in state.pools.items()}
        definitions = {owner: json.dumps(each) for owner, each in records.items()}
        accounts = _accounts(state, records)
        changed = {o: each for o, each in accounts.items() if each != self._accounts.get(o)}
        changed |= dict.fromkeys(self._accounts.keys() - accounts.keys(), False)
        redefined = sorted(definitions.items() - self._definitions.items())
        update_fleet(self.fleet, redefined, changed)
        self._definitions, self._accounts = definitions, _accounts(state, records)
        self.fleet.tick(NOW)

        rulebook = Rulebook(map(Rule.model_validate, state.rules))
        world = World(self.fleet, Policy(max_builds=state.max_builds, rulebook=rulebook))
        for vm in state.vms:
            _enter(vm, world)
        return world


def fresh(state):
    return Follower().world(state)


def plan(world, request):
    """The outcome, and the verdicts by host."""
    found = planning.plan(Request.model_validate(request), world)
    outcome = {key: value for key, value in found["outcome"].items() if key not in HEAD}
    return outcome, {h["host"]: h for h in found["hosts"]}


def _accounts(state, records):
    used = defaultdict(Counter)
    for vm in state.vms:
        used[f"project/{vm['project']}"].update(milli({**vm["resources"], "instances": 1}))
        used[f"host/{vm['host']}"].update(milli({"instances": 1, BUILDS: vm["held"]}))
        for resource, amount in milli(vm["resources"]).items():
            pool = vm["pools"].get(resource)
            used[f"pool/{pool}" if pool else f"host/{vm['host']}"][resource] += amount
    accounts = {f"project/{name}": {"limits": milli(each)} for name, each in state.quotas.items()}
    accounts |= {owner: _status(state, record) for owner, record in records.items()}
    return {o: each | {"revision": 1, "used": dict(+used[o])} for o, each in accounts.items()}


def _status(state, record):
    name, stocks = record["name"], record["inventory"].items()
    return {
        "min_free": milli({r: stock["min_free"] for r, stock in stocks if "min_free" in stock}),
        "free": milli(state.really_free.get(name, {})),
        "heartbeat_ms": 1000,
        "seen": NOW - 1000 - (name in state.stale),
        "penalised_until": NOW + (name in state.penalised),
    } | ({"cordon": ""} if name in state.cordoned else {})


def _enter(vm, world):
    """The accounts have the VM's charges already, so only its record and groups are added."""
    name = vm["instance_id"]
    fields = {key: vm[key] for key in ("host", "pools", "project", "resources", "groups", "labels")}
    allocation = world.instances[name] = adopted(name, Adoption(**fields), world)
    for member in allocation.get("groups", ()):
        group = world.group(vm["project"], member["name"])
        group.rule = rule_of(member)
        group.size += 1
        if domain := allocation["site"].get("domains", {}).get(member["name"]):
            group.put(name, member.get("partition", ""), [domain])
