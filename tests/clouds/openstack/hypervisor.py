"""Nova's fake hypervisor, which a test steers through files in the host's folder."""

import time
from pathlib import Path

from nova import conf, exception, objects
from nova.virt import fake

from tests.clouds.openstack.cloud import NUMA_HOST, PINNABLE, VCPUS


def told(what):
    return Path(conf.CONF.state_path, what).exists()


class Driver(fake.FakeDriverWithoutFakeNodes):  # keeps its node's UUID over a restart
    vcpus, memory_mb, local_gb = VCPUS, 32768, 500

    def get_host_ip_addr(self):
        return "127.0.0.1"

    def get_available_resource(self, nodename):
        resources = super().get_available_resource(nodename)
        if nodename == NUMA_HOST:
            cells = [self._node(number) for number in PINNABLE]
            resources["numa_topology"] = objects.NUMATopology(cells=cells)._to_json()
        return resources

    def update_provider_tree(self, provider_tree, nodename, allocations=None):
        super().update_provider_tree(provider_tree, nodename, allocations)
        if nodename == NUMA_HOST:
            inventory = provider_tree.data(nodename).inventory
            total = sum(map(len, PINNABLE.values()))
            inventory["PCPU"] = inventory["VCPU"] | {"total": total, "max_unit": total}
            provider_tree.update_inventory(nodename, inventory)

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

    def _node(self, number):
        each, memory_mb = self.vcpus // 2, self.memory_mb // 2
        cpus = set(range(number * each, (number + 1) * each))
        pages = {4: (memory_mb - 1024) * 256, 2048: 512}
        return objects.NUMACell(
            id=number,
            cpuset=cpus,
            pcpuset=PINNABLE[number],
            memory=memory_mb,
            cpu_usage=0,
            memory_usage=0,
            pinned_cpus=set(),
            siblings=[{cpu} for cpu in cpus | PINNABLE[number]],
            mempages=[
                objects.NUMAPagesTopology(size_kb=size, total=total, used=0, reserved=0)
                for size, total in pages.items()
            ],
            socket=number,
        )
