"""A drain is carried out by Nova, with `--migrate-as`."""

import pytest

from tests.clouds.openstack.api import HOST
from tests.clouds.openstack.deployment import SIGN_IN


@pytest.fixture
def migrating(site):
    site.run_only("--migrate-as", SIGN_IN)
    return site


def test_a_drain_moves_running_and_stopped_servers(migrating, api, cloud):
    (running, _), (stopped, _) = (api.boot(host="host1") for _ in range(2))
    api.act(stopped, "os-stop", until="SHUTOFF")
    migrating.settle()
    done = migrating.cell.run("drain", "host1", "--apply")
    assert done.returncode == 0, done.stdout + done.stderr
    cloud.until("host1 to empty", lambda: not api.allocations()["host1"])
    assert "host1" not in (api.wait(running)[HOST], api.wait(stopped, "SHUTOFF")[HOST])
    assert not any(record["claim"].startswith("nova-") for record in migrating.settle().values())


def test_a_move_that_nova_turns_down_is_aborted(migrating, api, cloud):
    vetoed, _ = api.boot(host="host1", hints={"not_on": ["host2"]})
    failing, _ = api.boot(host="host1")
    cloud.tell("host3", "refuse-migrations")
    migrating.settle()
    for uuid, host in ((vetoed, "host2"), (failing, "host3")):
        there = [{"attribute": "host", "op": "=", "value": host}]
        move = {"instance_ids": [uuid], "action": "move", "constraints": there}
        assert migrating.client.place(move).type == "placement.selected"
    assert {record["host"] for record in migrating.settle().values()} == {"host1"}
    assert len(api.nova("GET", f"/os-migrations?instance_uuid={failing}")["migrations"]) == 1
