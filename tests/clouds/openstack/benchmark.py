"""`select_destinations` a second, over RabbitMQ: nova-scheduler, and then scheduler-nova.

Each is one process with Nova's default filters, asked to boot one server at a time, with
alternates. The hosts are records in Placement and in Nova's database, on SQLite.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "true"
import nova.cmd.scheduler  # noqa: F401  (it chooses the concurrency backend)

# isort: split
import sqlalchemy
from nova import config, context, objects
from nova.db.main import models
from nova.scheduler.rpcapi import SchedulerAPI
from placement.db.sqlalchemy import models as placement

from tests.clouds.openstack.cloud import Cloud
from tests.clouds.openstack.deployment import Deployment
from tests.support.cells import ProcessCell
from tests.support.servers import RabbitServer, RedisServer

HOST_SIZES = [(32, 131072, 2000), (64, 262144, 4000), (128, 524288, 8000)]
FLAVORS = [(1, 2048, 20), (2, 4096, 40), (4, 8192, 80), (8, 16384, 160)]


def add_hosts(folder, count):
    """Straight into the tables, since the APIs would take minutes."""
    rng, rows = random.Random(1), {}

    def add(model, **row):
        rows.setdefault(model, []).append(row)

    engines = {
        n: sqlalchemy.create_engine(f"sqlite:///{folder}/{n}.sqlite")
        for n in ("cell1", "placement")
    }
    with engines["placement"].connect() as database:
        owner = database.scalar(sqlalchemy.text("SELECT id FROM traits WHERE name = 'OWNER_NOVA'"))
    for n in range(1, count + 1):
        name, uuid, (cpus, ram, disk) = f"node{n:05}", str(uuid4()), rng.choice(HOST_SIZES)
        add(
            placement.ResourceProvider, id=n, uuid=uuid, name=name, root_provider_id=n, generation=1
        )
        add(placement.ResourceProviderTrait, resource_provider_id=n, trait_id=owner)
        for kind, (total, ratio) in enumerate([(cpus, 4), (ram, 1), (disk, 1)]):
            stock = {"total": total, "max_unit": total, "allocation_ratio": ratio}
            stock |= {"reserved": 0, "min_unit": 1, "step_size": 1}
            add(placement.Inventory, resource_provider_id=n, resource_class_id=kind, **stock)
        service = {"binary": "nova-compute", "topic": "compute", "uuid": str(uuid4())}
        add(models.Service, id=n, host=name, version=objects.service.SERVICE_VERSION, **service)
        node = {"vcpus": cpus, "memory_mb": ram, "local_gb": disk, "cpu_info": "{}"}
        node |= {"vcpus_used": 0, "memory_mb_used": 0, "local_gb_used": 0, "metrics": "[]"}
        node |= {"free_ram_mb": ram, "free_disk_gb": disk, "host_ip": "127.0.0.1"}
        node |= {"supported_instances": '[["x86_64", "kvm", "hvm"]]', "stats": "{}"}
        node |= {"hypervisor_type": "QEMU", "hypervisor_version": 1, "hypervisor_hostname": name}
        node |= {"cpu_allocation_ratio": 4, "ram_allocation_ratio": 1, "disk_allocation_ratio": 1}
        add(models.ComputeNode, uuid=uuid, host=name, service_id=n, **node)
    for model, values in rows.items():
        with engines["cell1" if model.__module__.startswith("nova") else "placement"].begin() as db:
            db.execute(sqlalchemy.insert(model), values)


def new_server(admin, rng):
    """What nova-api records of a boot before the scheduler is asked."""
    (cpus, ram, disk), uuid = rng.choice(FLAVORS), str(uuid4())
    size = {"vcpus": cpus, "memory_mb": ram, "root_gb": disk, "ephemeral_gb": 0, "swap": 0}
    flavor = objects.Flavor(id=1, flavorid="f", name="f", extra_specs={}, **size)
    flavor.update({"rxtx_factor": 1.0, "vcpu_weight": 0, "disabled": False, "is_public": True})
    image = objects.ImageMeta.from_dict({"id": str(uuid4()), "properties": {}})
    spec = objects.RequestSpec.from_components(
        admin, uuid, image, flavor, None, None, {}, None, None
    )
    spec.requested_resources = []
    instance = objects.Instance(uuid=uuid, project_id="p", flavor=flavor, metadata={})
    objects.BuildRequest(admin, instance=instance, instance_uuid=uuid, project_id="p").create()
    objects.InstanceMapping(admin, instance_uuid=uuid, project_id="p", user_id="u").create()
    return spec


def measure(name, count):
    admin, rng = context.RequestContext("u", "p", is_admin=True), random.Random(2)
    scheduler, seconds = SchedulerAPI(), []
    for spec in [new_server(admin, rng) for _ in range(count + 1)]:
        began = time.perf_counter()
        [hosts] = scheduler.select_destinations(admin, spec, [spec.instance_uuid], True, True)
        seconds.append(time.perf_counter() - began)
        assert len(hosts) == 3
    del seconds[0]  # a warm-up
    rate = count / sum(seconds)
    print(f"{name:15} {rate:6.2f} a second, median {1000 * statistics.median(seconds):5.0f} ms")
    return rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--requests", type=int, default=100, help="Nova's gets a tenth of them")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rabbit = stack.enter_context(RabbitServer(folder / "rabbit"))
        redis = stack.enter_context(RedisServer(folder / "redis"))
        cell = stack.enter_context(ProcessCell(redis.url, folder)).start()
        cloud = stack.enter_context(Cloud(folder, rabbit.url))
        cloud.start_databases()
        config.parse_args(["benchmark"], default_config_files=[str(cloud.config_file)])
        objects.register_all()
        add_hosts(folder, options.hosts)

        cloud.start_role("warm_scheduler")
        cloud.until("nova-scheduler", lambda: cloud.count("services", "topic = 'scheduler'"))
        novas = measure("nova-scheduler", max(options.requests // 10, 1))
        cloud.kill("warm_scheduler")

        site, began = Deployment(cloud, None, cell), time.perf_counter()
        site.run_only(interval=10)
        start_s = time.perf_counter() - began
        ours = measure("scheduler-nova", options.requests)
        assert site.metrics()["requests_total{result=selected}"] == options.requests + 1
        print(f"{ours / novas:.1f} times at {options.hosts} hosts; ours started in {start_s:.0f} s")


if __name__ == "__main__":
    main()
