"""Separate boots at the same moment, through two adapters. Our commit decides their groups."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clouds.openstack.api import HOST
from tests.clouds.openstack.cloud import HOSTS


@pytest.fixture
def pair(live):
    live.start_adapter(name="second")
    live.wait_ready()
    return live


def boot_at_once(api, cloud, groups):
    """Each group's hosts. Every server must come up on the first host that it is sent to."""
    flavor = api.flavor()
    with ThreadPoolExecutor(len(groups)) as threads:
        uuids = list(threads.map(lambda group: api.start_boot(flavor, {"group": group}), groups))
    hosts = {group: Counter() for group in groups}
    for group, uuid in zip(groups, uuids, strict=True):
        hosts[group][api.wait(uuid)[HOST]] += 1
        actions = f"/servers/{uuid}/os-instance-actions"
        [create] = api.nova("GET", actions)["instanceActions"]
        events = api.nova("GET", f"{actions}/{create['request_id']}")["instanceAction"]["events"]
        assert [event["event"] for event in events] == ["compute__do_build_and_run_instance"]
    return hosts


def test_a_hundred_anti_affine_boots_have_no_reschedule_and_no_error(pair, api, cloud):
    groups = [api.group("anti-affinity") for _ in range(100 // len(HOSTS))]
    hosts = boot_at_once(api, cloud, [group for group in groups for _ in HOSTS])
    assert list(hosts.values()) == [Counter(HOSTS)] * len(groups)
    assert len(pair.settle()) == 100
    assert all(pair.metrics(name)["requests_total{result=selected}"] for name in pair.adapters)


def test_affine_boots_land_together(pair, api, cloud):
    groups = [api.group("affinity") for _ in range(2)]
    hosts = boot_at_once(api, cloud, groups * 4)
    assert [list(each.values()) for each in hosts.values()] == [[4], [4]]
