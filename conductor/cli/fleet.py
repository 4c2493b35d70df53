"""Commands for hosts, pools and quotas."""

from fnmatch import fnmatchcase
from operator import itemgetter
from typing import Annotated

import typer

from conductor.cli import hardware, selecting, syntax
from conductor.cli import options as o
from conductor.cli.columns import resource_columns, usage_cells
from conductor.cli.lifecycle import show_instances
from conductor.cli.output import UsageError, amounts, records, say, table, warn
from conductor.cli.priority import show_keeping_hosts
from conductor.cli.selecting import Hosts, Where
from conductor.client import ApiError, Client
from conductor.files import host_rows
from scheduler_worker.contract.constraints import spell
from scheduler_worker.contract.fields import INSTANCES, Json
from scheduler_worker.contract.hosts import HostState
from scheduler_worker.contract.patches import leaves
from scheduler_worker.contract.sizes import spell_amount, title


def hosts(
    names: Hosts = None,
    where: Where = None,
    state: Annotated[HostState | None, typer.Option(help="Only those in this.")] = None,
    sort: o.Sort = None,
    limit: o.Most = None,
    show: Annotated[
        list[str] | None,
        typer.Option(metavar="ATTRIBUTE", help="Columns to add: zone,rack or 'cpu.*'."),
    ] = None,
    vms: Annotated[bool, typer.Option("--vms", help="List each one's VMs too.")] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """List hosts, with their states and how much of each resource is used."""
    if names and (state or sort or limit):
        raise UsageError("--state, --sort and --limit do not go with the hosts' names")
    client = o.connect(url)
    if names or where:
        found = selecting.hosts(client, names, where, limit, state=state, sort=sort)
    else:
        found = list(client.first(limit, "hosts", state=state, sort=sort))
    for host in found if vms else ():
        host["vms"] = sorted(
            client.items("instances", host=host["name"]), key=itemgetter("instance_id")
        )
    if as_json:
        return records(found)
    if not found:
        return say(
            f"No host is {state}"
            if state
            else "There are no hosts yet: add some with `conductor import`"
        )
    shown = resource_columns([host["capacity"] for host in found], first=sort)
    attributes = _attribute_columns(found, show or [])
    rows = [
        (
            h["name"],
            _state(h),
            h["instances"],
            *usage_cells(h, shown),
            *(_attribute(h, a) for a in attributes),
        )
        for h in found
    ]
    table(["Host", "State", "VMs", *map(title, shown), *attributes], rows)
    if not names:
        show_keeping_hosts(found)
    for host in found:
        if names:
            _show_details(host, shown)
            hardware.show_host(host)
        if host.get("vms"):
            say()
            show_instances(host["vms"], as_json=False)
    return None


def pools(url: o.Url = None, as_json: o.AsJson = False) -> None:
    """List shared pools, and how much of each is used."""
    found = list(o.connect(url).items("pools"))
    if as_json:
        records(found)
    else:
        shown = resource_columns([pool["capacity"] for pool in found])
        rows = [(pool["name"], *usage_cells(pool, shown)) for pool in found]
        table(["Pool", *map(title, shown)], rows, empty="There are no pools")


def quota(
    project: Annotated[str | None, o.named("PROJECT", help="All, unless given.")] = None,
    limits: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=N", help="Limits to set: vcpu=100 instances=20; vcpu=none."),
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Lift all its limits.")] = False,
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Show projects' quotas, or change some of one project's limits."""
    client = o.connect(url)
    if delete and (project is None or limits):
        raise UsageError("--delete takes a project and no limits")
    if project is None:
        found = list(client.items("quotas"))
    elif limits:
        found = [_set_limits(client, project, limits)]
    elif delete:
        client.call("DELETE", "quotas", project)
        if not as_json:
            say(f"Project {project} has no quota any more")
        return
    else:
        found = [client.call("GET", "quotas", project)]
    if as_json:
        records(found)
    else:
        rows = [
            (q["project"], r, spell_amount(r, q["used"][r]), spell_amount(r, n))
            for q in found
            for r, n in q["limits"].items()
        ]
        table(["Project", "Resource", "Used", "Limit"], rows, empty="There are no quotas")
        for each in (q for q in found if q.get("kept")):
            say(f"{each['project']} also has {amounts(each['kept'])} kept for waiting requests")


def cordon(
    names: Hosts = None,
    where: Where = None,
    reason: Annotated[str, typer.Option(help="Shown beside the host.")] = "",
    url: o.Url = None,
    as_json: o.AsJson = False,
) -> None:
    """Keep new VMs off hosts. Those already there stay."""
    client = o.connect(url)
    names = selecting.names(client, names, where)
    _show_states([client.cordon(name, reason).model_dump(mode="json") for name in names], as_json)


def uncordon(
    names: Hosts = None, where: Where = None, url: o.Url = None, as_json: o.AsJson = False
) -> None:
    """Let hosts take VMs again."""
    client = o.connect(url)
    names = selecting.names(client, names, where)
    _show_states([client.uncordon(name).model_dump(mode="json") for name in names], as_json)


def _set_limits(client: Client, project: str, pairs: list[str]) -> Json:
    old: Json = next((q["limits"] for q in client.items("quotas") if q["project"] == project), {})
    pairs = [_in_our_unit(client, pair, old) for pair in pairs]
    lifted = {pair.removesuffix("=none") for pair in pairs if pair.endswith("=none")}
    given = syntax.amounts([pair for pair in pairs if not pair.endswith("=none")])
    if unknown := sorted(lifted - old.keys()):
        raise ApiError(404, f"Project {project} has no limit on {unknown[0]}")
    kept = {resource: most for resource, most in old.items() if resource not in lifted}
    # A limit on a misspelt resource limits nothing, and a count says which names are unknown.
    if resources := dict.fromkeys(given.keys() - {INSTANCES}, 1):
        warn(client.capacity({"resources": resources})["warnings"])
    return client.put_quota(project, kept | given).model_dump()


def _in_our_unit(client: Client, pair: str, limits: Json) -> str:
    """`memory_gb=10` is `memory_mb=10GB`, as in a CSV, unless some resource is really so named."""
    name, _, amount = pair.rpartition("=")
    resource, _ = host_rows.RESOURCES.get(name, (name, 1))
    if resource == name or (amount == "none" and name in limits):
        return pair
    has_hosts = client.call("GET", "hosts", limit=1)["items"]
    if has_hosts and not client.capacity({"resources": {name: 1}})["warnings"]:
        return pair
    unit = name.partition("_")[2] if amount[-1:].isdigit() else ""
    return f"{resource}={amount}{unit}"


def _show_details(host: Json, shown: list[str]) -> None:
    others = [resource for resource in host["capacity"] if resource not in shown]
    rows = [
        *zip(map(title, others), usage_cells(host, others), strict=True),
        *((name, spell(value)) for name, value in host["attributes"].items()),
        ("pools", ", ".join(host["pools"])),
        ("reserved for", ", ".join(host["projects"])),
        ("kept for waiting requests", amounts(host.get("kept", {}))),
        ("last heartbeat", host["last_heartbeat"]),
        ("source", " ".join(filter(None, (host["source"], host["source_id"])))),
        ("set by an operator", ", ".join(field for field, _ in leaves(host["overrides"]))),
    ]
    if rows := [row for row in rows if row[1]]:
        say()
        table([host["name"], ""], rows)


def _show_states(found: list[Json], as_json: bool) -> None:
    if as_json:
        records(found)
    else:
        for host in found:
            say(f"{host['name']} is {_state(host)}")


def _state(host: Json) -> str:
    reason = f" ({host['cordon_reason']})" if host["cordon_reason"] else ""
    if not host.get("healthy", True):
        reason += f", unhealthy: {host['health_reason'] or 'no reason given'}"
    penalty = f", ranks last until {host['penalised_until']}" if host["penalised_until"] else ""
    return f"{host['state']}{reason}{penalty}"


def _attribute_columns(found: list[Json], patterns: list[str]) -> list[str]:
    had = sorted({name for host in found for name in host["attributes"]})
    names = []
    for pattern in (name.strip() for each in patterns for name in each.split(",")):
        matching = [name for name in had if name == pattern or fnmatchcase(name, pattern)]
        if not matching:
            warn([f"None of these hosts has {pattern}"])
        names += matching
    return names


def _attribute(host: Json, name: str) -> str:
    return spell(host["attributes"][name]) if name in host["attributes"] else ""
