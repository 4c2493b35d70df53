"""A cell with one of everything that the console shows, and the address of each kind of page."""

from contextlib import contextmanager
from random import Random

from conductor import Client
from conductor.console.rendering import address
from conductor.service import auditing
from tests.support.access import SECRETS, TOKENS, bearer
from tests.support.cells import ThreadCell
from tests.support.hardware import gpu, node
from tests.support.servers import wait_until
from tests.support.shorthand import GIB, adopt, ask, group, host, park, rule

LONG = "compute-0042.row-b.dc-frankfurt.example.net"
MARKUP = "<img src=x onerror=alert(1)> \"' & ?#%"

PAGES = [
    *("overview", "map", "hosts", "pools", "projects", "groups"),
    *("waiting", "failures", "operations", "rules"),
    address("search", q="db-"),
    address("host", name=LONG),
    address("pool", name="ceph-ssd"),
    address("vm", name="web-1"),
    address("vm", name="spot-1"),
    address("request", name="boot-db-7"),
    address("project", name="shop"),
    address("vms", project="infra"),
    address("group", project="infra", name="etcd"),
    address("operation", name="firmware"),
    address("plan", name="firmware"),
]


@contextmanager
def scene(redis_url, racks=3, per_rack=4, **settings):
    with ThreadCell(redis_url, tokens=TOKENS, audit_every_s=0, **settings).start() as cell:
        cell.client.close()
        cell.client = Client(cell.url, SECRETS["operator"], retry_s=0)
        cell.http.headers.update(bearer("operator"))
        _stock(cell, racks, per_rack)
        _live(cell)
        _break(cell)
        yield cell


def size(vcpu, gib=None, **more):
    return {"vcpu": vcpu, "memory_mb": (gib or 4 * vcpu) * GIB, **more}


def _stock(cell, racks, per_rack):
    chance, hosts, vms = Random(1), [], []
    for rack in range(1, racks + 1):
        level = chance.uniform(0.25, 0.9)
        for slot in range(1, per_rack + 1):
            name, where = f"r{rack}-h{slot}", {"rack": f"r{rack}", "zone": "ab"[rack % 2]}
            hosts.append(host(name, where, ["ceph"], **size(64, 256)))
            free = min(int(64 * chance.gauss(level, 0.18)), 56 if rack <= 3 else 64)
            while free >= 2:
                vcpu = chance.choice([each for each in (2, 4, 8, 16) if each <= free])
                project, free = chance.choice(["shop", "shop", "search", "mail"]), free - vcpu
                resources = size(vcpu, 3 * vcpu, disk_gb=80)
                vm = {"instance_id": f"{project}-{len(vms)}", "project": project, "host": name}
                vms.append(vm | {"resources": resources})
    special = size(48, 512, disk_gb=2000, sriov_vf=16)
    nodes = [node(n, 8, pages={2**20: 64}, **size(24, 256)) for n in (0, 1)]
    parts = {"numa": nodes, "devices": [gpu(f"0000:{n}b:00.0", n, model="L4") for n in (0, 1)]}
    hosts.append(host(LONG, {"rack": "r1", "zone": "b", "licence": "windows"}, **special) | parts)
    hosts.append(host("r2-db", {"rack": "r2", "zone": "a"}, ["ceph-ssd"], **size(16)))
    pools = [
        {"name": "ceph", "inventory": {"disk_gb": 128 * len(vms)}},
        {"name": "ceph-ssd", "inventory": {"disk_gb": 4096}},
    ]
    cell.client.call("POST", "imports", body={"hosts": hosts, "pools": pools, "instances": vms})
    cell.client.put_quota("ci", {"vcpu": 4})
    cell.client.put_quota("shop", {"vcpu": 40 * len(hosts), "instances": len(vms)})
    windows = {"when": [rule("labels.os", "windows")], "require": [rule("licence", "windows")]}
    cell.client.put_rule({"name": "windows", "description": "Licensed by host", **windows})


def _live(cell):
    ask(cell, "web-1 web-2", request_id="boot-web", project="shop", resources=size(2))
    ask(cell, "web-1", action="move", request_id="move-1")
    cell.client.abort("web-1", "move-1")
    ask(cell, "web-1", action="move", request_id="move-2")
    ask(cell, "infer-1", project="ml", resources=size(8, 64, gpu=0.5))
    pinned = {"resources": {"pcpu": 4, "memory_mb": 16 * GIB, "sriov_vf": 16}, "project": "infra"}
    ask(cell, "firewall", numa={"page_kb": "large", "emulator": "isolate"}, **pinned)
    ask(cell, "db-1", on="r2-db", project="shop", resources=size(8, disk_gb=4096))
    ask(cell, "runner-1", project="ci", resources=size(4))

    ask(cell, "runner-2", project="ci", resources=size(4))
    ask(cell, "train-1 train-2", request_id="boot-train", project="ml", resources=size(96))
    in_a = {"project": "shop", "constraints": [rule("zone", "a")]}
    ask(cell, "db-7", request_id="boot-db-7", resources=size(64, 256), **in_a)
    park(cell, "infer-2", request_id="boot-infer-2", project="ml", resources=size(4, gpu=2))

    ask(cell, "spot-1", on=LONG, project="batch", resources=size(2, 256), preemptible=True)
    urgent = {"request_id": "boot-cache", "project": "search", "priority": 5, "preempt": True}
    park(cell, "cache", resources=size(4, 300), **urgent)


def _break(cell):
    apart = {"project": "infra", "groups": [group("anti-affinity", "etcd", scope="rack")]}
    for number, on in enumerate(("r1-h1", "r1-h2", "r2-h1"), 1):
        adopt(cell, f"etcd-{number}", on, size(1), **apart)
    adopt(cell, "exchange", "r3-h2", size(64, 16), project="mail", labels={"os": "windows"})
    cell.client.cordon("r3-h3", "Replacing a DIMM")
    cell.client.heartbeat("r3-h4", healthy=False, reason="a fan has failed")
    adopt(cell, "pinned", "r2-h2", size(1), project="infra", constraints=[rule("host", "r2-h2")])
    drain = {"kind": "drain", "hosts": ["r2-h2"], "at_once": 100, "reason": "Firmware update"}
    cell.client.start_operation({"operation_id": "firmware", **drain})

    def operation():
        return cell.client.operation("firmware")

    wait_until(lambda: {move.state for move in operation().moves} == {"claimed"})
    first = operation().moves[0]
    cell.client.confirm(first.instance_id, first.claim)
    wait_until(lambda: operation().moved and operation().blocked)
    auditing.record(cell.conductor.cell, auditing.run_audit(cell.conductor.cell))
