"""Saves a small ledger with every kind of state, for later releases to open.

Run it once for each new format, and never edit what it wrote:

    faketime 2025-01-01 python -m tests.integration.ledger.save

With the clock set back, every hold and wait has run out by the time that anyone opens the ledger,
so the tests go the same way on any day. Debian's Redis hangs under faketime; Valkey does not.
"""

import json
from tempfile import TemporaryDirectory

from conductor.service import hosts
from conductor.service.adopting import adopt, fill
from conductor.service.cell import Cell
from conductor.service.operations.control import Control
from scheduler_worker.bus import Delivery
from scheduler_worker.bus.connect import JSON
from scheduler_worker.contract import (
    Adoption,
    Heartbeat,
    Host,
    OperationSpec,
    Policy,
    Pool,
    Quota,
    Request,
    Rule,
)
from scheduler_worker.ledger import history, instances, owners, requests, site
from scheduler_worker.ledger.constants import FORMAT
from scheduler_worker.ledger.maintenance import backup
from scheduler_worker.runtime.metrics import WorkerMetrics
from scheduler_worker.runtime.settings import Settings
from scheduler_worker.worker.cycle import Cycle, Progress
from scheduler_worker.worker.decoding import decode
from tests.integration.ledger import forms
from tests.support.servers import RedisServer, wait_until

DB = {"name": "db", "policy": "anti-affinity", "scope": "rack"}
APP = [
    {"name": "app", "policy": "affinity", "scope": "rack"},
    {"name": "tier", "policy": "partition", "partition": "blue"},
    {"name": "wide", "policy": "soft-anti-affinity"},
]
NODE = {"id": 0, "inventory": {"memory_mb": 4096}, "cores": [[0, 4], [1, 5]], "pages": {2048: 512}}


def on(host):
    return {"constraints": [{"attribute": "host", "op": "=", "value": host}]}


def define_fleet(ledger):
    stock = {"vcpu": {"total": 8, "ratio": 2}, "memory_mb": {"total": 8192, "reserved": 512}}
    thin = {"total": 100, "enforced": False, "min_free": 5, "max_unit": 50}
    fleet = {
        "h1": {"attributes": {"rack": "r1", "flags": ["aes"], "ssd": True, "site": "Zürich"}},
        "h2": {"attributes": {"rack": "r2", "cores": 4.5}},
        "h3": {"attributes": {"rack": "r3"}},
        "gpu": {"inventory": stock | {"gpu": 1}, "projects": ["ml"]},
        "agent": {"inventory": stock | {"disk_gb": thin}, "heartbeat_s": 60},
        "numa": {
            "projects": ["nfv"],
            "inventory": stock | {"pcpu": 4},
            "numa": [NODE],
            "devices": [{"id": "0000:3b:00.0", "kind": "nic", "numa": 0, "shareable": True}],
        },
        "broken": {},
        "removed": {},
    }
    records = {
        f"host/{name}": Host(**{"name": name, "inventory": stock, "pools": ["nfs"]} | fields)
        for name, fields in fleet.items()
    }
    records["pool/nfs"] = Pool(name="nfs", inventory={"disk_gb": 100})
    records["project/web"] = Quota(limits={"vcpu": 8, "instances": 5})
    owners.define(ledger, records)
    owners.remove(ledger, "host/removed")


def publish_due(ledger):
    history.mark_published(ledger, history.lease_unpublished(ledger, forms.ALL)[0])


def govern(ledger):
    windows = {"attribute": "labels.os", "op": "=", "value": "windows"}
    rule = Rule(name="licensed", when=[windows], require=on("h2")["constraints"], keep=["rack"])
    site.store(ledger, rule, "operator")
    site.store(ledger, Policy(max_attempts=4), "operator")
    hosts.patch(ledger, "h3", {"attributes": {"tier": "fast"}}, "operator")
    control = Control(ledger)
    control.start(OperationSpec(operation_id="drain-1", kind="drain", hosts=["gpu"]), "operator")
    control.cancel("drain-1", "operator")
    owners.cordon(ledger, "gpu", None, "operator")


def build(cell):
    ledger = cell.ledger
    cycle = Cycle(ledger, WorkerMetrics())

    def ask(request_id, *ids, published=True, **fields):
        size = {} if "action" in fields else {"resources": {"vcpu": 1, "memory_mb": 512}}
        request = Request(request_id=request_id, instance_ids=list(ids), **size | fields)
        [body], sent = requests.accept(ledger, [request])[1]
        progress = Progress(list(decode(Delivery(body.encode(), JSON, sent))))
        cycle.run(progress)
        history.mark_published(ledger, progress.receipts if published else [])

    define_fleet(ledger)
    size = {"vcpu": 1.5, "memory_mb": 1024, "disk_gb": 20}
    wish = {"attribute": "rack", "op": "in", "value": ["r1", "r2"], "weight": 50}
    ask("active", "db-1", "db-2", project="web", resources=size, groups=[DB], preferences=[wish])
    ask("grouped", "app-1", groups=APP, strategy="pack", **on("h1"))
    ask("gpu", "ml-1", project="ml", resources={"gpu": 1}, labels={"os": "linux"})
    ask("held", "held-1", hold_s=3600, **on("h2"))
    ask("expired", "expired-1", hold_s=0.001)
    wait_until(lambda: instances.expire(ledger, 1))
    publish_due(ledger)

    ask("move", "db-1", action="move")
    ask("booting", "booting-1", hold_s=3600, **on("h3"))
    ask("resize", "booting-1", action="resize", resources={"vcpu": 2})
    ask("undone", "app-1", action="resize", resources={"vcpu": 3})
    instances.settle(ledger, "abort", "app-1", "undone")

    # Three projects' failed boots earn the host a penalty.
    for project in "abc":
        vm = Adoption(host="broken", project=project, resources={"vcpu": 1})
        adopt(cell, {f"retried-{project}": vm}, "merge")
        ask(f"retry-{project}", f"retried-{project}", action="retry", **on("h3"))
    owners.cordon(ledger, "broken", "fails boots")
    adopt(cell, {"old-1": Adoption(host="agent", resources={"disk_gb": 10})}, "merge")
    fill(cell, {"host/agent": {"vcpu": 2, "disk_gb": 10}}, {"host/agent": "unexplained:host:agent"})
    report = Heartbeat(free={"disk_gb": 3}, instances=["old-1"], healthy=False, reason="fan")
    owners.heartbeats(ledger, [("host/agent", report)])

    govern(ledger)

    ask("refused", "huge-1", resources={"vcpu": 99})
    ask("cancelled", "ml-2", project="ml", resources={"gpu": 1}, wait_s=3600)
    requests.cancel(ledger, "cancelled")
    publish_due(ledger)
    ask("waits-for-gpu", "ml-3", project="ml", resources={"gpu": 1}, wait_s=3600)
    ask("waits-in-vain", "web-9", project="web", resources={"vcpu": 8}, wait_s=3600, priority=5)
    pinned = {
        "project": "nfv",
        "resources": {"pcpu": 2, "memory_mb": 512, "nic": 0.5},
        "numa": {"page_kb": 2048, "emulator": "isolate"},
    }
    ask("pinned", "fw-1", preemptible=True, strategy="least-waste", **pinned)
    ask("preempts", "fw-2", priority=9, preempt=True, wait_s=3600, **pinned)
    ask("unpublished", "quiet-1", published=False, **on("h2"))
    queued = Request(request_id="queued", instance_ids=["late-1"], resources={"vcpu": 1})
    requests.accept(ledger, [queued])


def main():
    folder = forms.FOLDER / f"format-{FORMAT}"
    folder.mkdir()
    with TemporaryDirectory() as scratch, RedisServer(scratch) as server:
        lasting = {"retention_s": forms.FOR_DECADES, "penalty_s": forms.FOR_DECADES}
        cell = Cell(Settings(cell=forms.CELL, redis_url=server.url, **lasting))
        build(cell)
        forms.dump(server.client, folder / "redis.jsonl")
        lines = "".join(json.dumps(line) + "\n" for line in backup.export(cell.ledger))
        (folder / "export.jsonl").write_text(lines, "ascii")
        (folder / "contents.json").write_text(json.dumps(forms.contents(cell.ledger)), "ascii")


if __name__ == "__main__":
    main()
