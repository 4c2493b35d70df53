"""Nova's fake hypervisor, which a test steers through files in the host's folder."""

import time
from pathlib import Path

from nova import conf, exception, objects
from nova.virt import fake

from tests.clouds.openstack.cloud import NUMA_HOST, VCPUS


def told(what):
    return Path(conf.CONF.state_path, what).exists()


class Driver(fake.FakeDriverWithoutFakeNodes):  # keeps its node's UUID over a restart
    vcpus, memory_mb, local_gb = VCPUS, 32768, 500

    def get_host_ip_addr(self):
        return "127.0.0.1"

    def get_available_resource(self, nodename):
        resources = super().get_available_resource(nodename)
        if nodename == NUMA_HOST:
            resources["numa_topology"] = objects.NUMATopology(cells=[self._node()])._to_json()
        return resources

    def spawn(self, *args, **kwargs):
        while told("stall-builds"):
            time.sleep(0.1)
        if told("fail-builds"):
            raise RuntimeError("told to fail")
        super().spawn(*args, **kwargs)

    def check_can_live_migrate_destination(self, *args, **kwargs):
        if told("refuse-migrations"):
            raise exception.MigrationPreCheckError(reason="told to refuse")
        return super().check_can_live_migrate_destination(*args, **kwargs)

    # The stock fake leaves a live-migrated guest on its source, and none on its destination.
    def post_live_migration(self, context, instance, *_, **__):
        self.destroy(context, instance, None)

    def post_live_migration_at_destination(self, context, instance, *_, **__):
        super().spawn(context, instance, None, None, None, None)

    def _node(self):
        cpus = set(range(self.vcpus))
        return objects.NUMACell(
            id=0,
            cpuset=cpus,
            pcpuset=set(),
            memory=self.memory_mb,
            cpu_usage=0,
            memory_usage=0,
            pinned_cpus=set(),
            siblings=[{cpu} for cpu in cpus],
            mempages=[objects.NUMAPagesTopology(size_kb=4, total=self.memory_mb * 256, used=0)],
            socket=0,
        )
