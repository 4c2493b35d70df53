"""Our verdicts on an oracle's cloud, which goes through the OpenStack importer and the engine."""

from conductor.clouds import openstack
from conductor.clouds.openstack import flavors
from conductor.clouds.openstack.placement import Consumer, Provider, Snapshot
from conductor.clouds.openstack.records import Flavor
from conductor.files.fleet import Fleet
from conductor.files.report import Entry, Report
from conductor.service.importing import world_of
from scheduler_worker.contract import Request
from scheduler_worker.engine.analysis.dry_run import dry_run
from scheduler_worker.engine.state.policy import Policy
from tests.oracle.clouds import GROUPS


def verdicts(cloud):
    """For each request, by host, the rule that stops it or None."""
    hosts, fleet, report = cloud["hosts"], Fleet(), Report()
    openstack.add(_placement(hosts), list(_nova_records(hosts)), fleet, report)
    report.check()
    world, _ = world_of(fleet.data, Policy(), 0)
    return [
        {each.host: each.stopped_by for each in dry_run(_request(request), world)[1]}
        for request in cloud["requests"]
    ]


def verdict_on_one_host(cloud):
    try:
        return "refuses" if verdicts(cloud)[0]["h"] else "fits"
    except ValueError as error:
        return f"error ({error})"


def _placement(hosts):
    """What reading Placement would give. Usage that no VM holds is a migration's."""
    providers, consumers = [], {}
    for host in hosts:
        held = {vm["id"]: {} for vm in host.get("instances", ())}
        consumers |= dict.fromkeys(held, Consumer(project_id="demo", consumer_type="INSTANCE"))
        if used := {name: amount for name, amount in host.get("used", {}).items() if amount}:
            holder = next(iter(held), f"migration-{host['name']}")
            held[holder] = used
            consumers.setdefault(holder, Consumer(consumer_type="MIGRATION"))
        disabled = [] if host.get("enabled", True) else ["COMPUTE_STATUS_DISABLED"]
        stocks = host["inventory"].items()
        provider = Provider(
            uuid=host["name"],
            name=host["name"],
            inventories={name: {"max_unit": stock["total"]} | stock for name, stock in stocks},
            traits=host.get("traits", []) + disabled,
            allocations={name: {"resources": amounts} for name, amounts in held.items()},
        )
        providers.append(provider)
    return Snapshot(providers, consumers)


def _nova_records(hosts):
    """What the compute API would list."""
    for host in hosts:
        name = host["name"]
        yield Entry(name, {"hypervisor_hostname": name, **host.get("attributes", {})}, "hypervisor")
        for aggregate in host.get("aggregates", ()):
            yield Entry(name, aggregate | {"hosts": [name]}, "aggregate")
        if zone := host.get("zone"):
            record = {"name": zone, "availability_zone": zone, "hosts": [name]}
            yield Entry(name, record, "aggregate")
    vms = [vm for host in hosts for vm in host.get("instances", ())]
    for name, rule in GROUPS.items():
        record = {"id": name, "name": name, "policy": rule["policy"]}
        record["rules"] = {key: value for key, value in rule.items() if key != "policy"}
        record["members"] = [vm["id"] for vm in vms if vm["group"] == name]
        yield Entry(name, record, "server_group")


def _request(request):
    amounts = request["resources"]
    flavor = Flavor(
        name="flavor",
        vcpus=amounts["VCPU"],
        ram=amounts.get("MEMORY_MB", 0),
        disk=amounts.get("DISK_GB", 0),
        extra_specs=request.get("extra_specs", {}),
    )
    fields = {"constraints": [], **flavors.spec(flavor, [], lambda warning: None).to_json()}
    if zone := request.get("zone"):
        fields["constraints"].append({"attribute": "zone", "op": "=", "value": zone})
    if group := request.get("group"):
        most = group.get("max_server_per_host", 1)
        fields["groups"] = [
            {"name": group["id"], "policy": group["policy"], "max_per_domain": most}
        ]
    return Request(instance_ids=["new"], project=request.get("project", "demo"), **fields)
