"""A large cell with a history, in which to look things up.

At 10,000 hosts it has 100,000 VMs of 1,000 projects, each VM in a hard group of five, and as many
failures as are kept by default. A rack is being drained, and 1,000 requests are queued.
"""

import time
from contextlib import contextmanager

from structlog.testing import capture_logs

from conductor.files.import_data import ImportData
from conductor.service.importing import run_import
from scheduler_worker.engine.state.allocation import charges_for
from scheduler_worker.ledger import changes, failures, owners
from scheduler_worker.ledger.maintenance import backup
from tests.benchmarks import workload
from tests.benchmarks.workload import host_name
from tests.support.by_hand import ByHand
from tests.support.cells import ProcessCell
from tests.support.servers import RedisServer
from tests.support.shorthand import request

VMS_PER_HOST, FAILURES_PER_HOST, PROJECTS, GROUP_SIZE = 10, 7, 1000, 5


def vm_id(number):
    return f"vm-{number:033}"


@contextmanager
def loaded(folder, hosts):
    """A conductor on that cell, and its Redis."""
    with RedisServer(folder, "--appendonly", "no") as server:
        rig = ByHand(server.url)
        fill(rig, hosts)
        options = {"cell": rig.cell.settings.cell, "audit_every_s": 0}
        with ProcessCell(server.url, folder, **options).start(workers=0) as cell:
            queued = [request(f"queued-{number}") for number in range(1000)]
            cell.client.call("POST", "placement-batches", body={"requests": queued})
            rack = [host_name(number) for number in range(40)]
            cell.client.start_operation({"operation_id": "rack", "kind": "drain", "hosts": rack})
            yield cell, server.client


def fill(rig, hosts):
    pools = [{"name": f"pool-{number}", "inventory": {"disk_gb": 10**6}} for number in range(100)]
    fleet = {"hosts": workload.hosts_and_usage(hosts)[0], "pools": pools}
    run_import(rig.cell, ImportData.model_validate(fleet), dry_run=False)
    backup.restore(rig.ledger, [*allocations(hosts), *refusals(rig, FAILURES_PER_HOST * hosts)])
    while failures.trim(rig.ledger):
        pass
    entries = (changes.entry("ann", "edited", "host", [host_name(n)]) for n in range(hosts))
    now = rig.ledger.now() + 1
    lines = ({"saved": "change", "entry": f"{now}-{n}", **e} for n, e in enumerate(entries))
    rig.ledger.run_each("restore", list(lines))
    for number in range(0, hosts, 100):
        owners.cordon(rig.ledger, host_name(number), "fan")


def allocations(hosts):
    """One in 200 is moving, and one group in 200 is broken."""
    amounts = {r: 1000 * n for r, n in zip(workload.RESOURCES, workload.FLAVORS[1], strict=True)}

    def site(host, project, group):
        charges = charges_for(project, host_name(host % hosts), amounts, {})
        host = host_name(host % hosts)
        return {"host": host, "charges": charges, "domains": {group: host}, "claim": f"req-{0:032}"}

    for number in range(VMS_PER_HOST * hosts):
        group = number // GROUP_SIZE
        project, name = f"p{group % PROJECTS}", f"g{group}"
        rule = {"name": name, "policy": "anti-affinity", "scope": "host", "max_per_domain": 1}
        here = site(number - (number % 1000 == 1), project, name)
        vm = {"project": project, "site": here, "groups": [rule], "since": int(time.time() * 1000)}
        if number % 200 == 3:
            vm["target"] = site(number + 100, project, name)
        yield {"saved": "allocation", "instance_id": vm_id(number), "allocation": vm}


def refusals(rig, count):
    """Copies of a real one, over the last ten days."""
    with capture_logs():
        rig.ask(*workload.impossible(1))
    [(event, why)] = failures.page(rig.ledger, None, 1)[0].values()
    now, step = rig.ledger.now(), 10 * 86_400_000 // count
    for number in range(count):
        names = {
            "request_id": f"failed-{count - number}",
            "instance_ids": [f"refused-{number:028}"],
        }
        yield {
            "saved": "failure",
            "entry": f"{now - step * (count - number)}-1",
            "event": event | names | {"project": f"p{number % PROJECTS}"},
            "why": why,
        }
