"""Nova's own operations on a server, with the ledger equal to Placement after each step."""

from tests.clouds.openstack.api import IMAGE
from tests.clouds.openstack.cloud import VCPUS


def test_a_resize_holds_both_hosts_until_it_is_reverted_or_confirmed(live, api):
    uuid, _ = api.boot(host="host1")
    api.boot(api.flavor(VCPUS - 1), host="host1")
    larger = {"flavorRef": api.flavor(2, {"site:class": "large"})}

    assert api.act(uuid, "resize", larger, "VERIFY_RESIZE") == "host2"
    record = live.settle()[uuid]
    assert (record["host"], record["moving_to"]["host"]) == ("host1", "host2")
    assert api.act(uuid, "revertResize") == "host1"
    assert live.settle()[uuid]["resources"]["vcpu"] == 1

    api.act(uuid, "resize", larger, "VERIFY_RESIZE")
    assert api.act(uuid, "confirmResize") == "host2"
    record = live.settle()[uuid]
    assert (record["resources"]["vcpu"], record["labels"]["flavor.site:class"]) == (2, "large")


def test_a_resize_stays_on_its_host_if_placement_has_room_for_both_sizes(live, api):
    uuid, host = api.boot()
    assert api.act(uuid, "resize", {"flavorRef": api.flavor(2)}, "VERIFY_RESIZE") == host
    assert live.client.instance(uuid).moving_to.resources["vcpu"] == 2
    api.act(uuid, "confirmResize")
    live.settle()

    assert api.act(uuid, "resize", {"flavorRef": api.flavor(VCPUS - 1)}, "VERIFY_RESIZE") != host
    assert f"vetoed by Placement: {host}" in live.explain(uuid)


def test_cold_and_live_migration_to_any_host_or_a_named_one(live, api):
    uuid, _ = api.boot(host="host1")
    for named, host in ((None, "host2"), ({"host": "host4"}, "host4")):
        assert api.act(uuid, "migrate", named, "VERIFY_RESIZE") == host
        assert live.settle()[uuid]["state"] == "moving"
        api.act(uuid, "confirmResize")
        live.settle()
    for named, host in ((None, "host1"), ("host3", "host3")):
        assert api.live_migrate(uuid, named) == host
        assert live.settle()[uuid]["claim"].startswith("nova-")


def test_a_live_migration_asks_again_when_a_host_fails_its_checks(live, api, cloud):
    uuid, _ = api.boot(host="host1")
    cloud.tell("host2", "refuse-migrations")
    assert api.live_migrate(uuid) == "host3"
    live.settle()
    assert api.live_migrate(uuid, "host2") == "host3"


def test_a_member_may_move_freely_once_its_group_is_deleted(live, api):
    group = api.group("anti-affinity")
    (uuid, host), (_, other) = (api.boot(hints={"group": group}) for _ in range(2))
    assert api.live_migrate(uuid, other) == host
    api.nova("DELETE", f"/os-server-groups/{group}")
    assert api.live_migrate(uuid, other) == other


def test_a_rebuild_claims_nothing_and_changes_the_labels(live, api, cloud):
    uuid, host = api.boot(api.flavor(VCPUS))
    image = IMAGE.replace("1", "2")
    assert api.act(uuid, "rebuild", {"imageRef": image}) == host
    cloud.until("the new label", lambda: live.client.instance(uuid).labels["image_id"] == image)
    assert len(live.client.explain(uuid)) == 1


def test_shelving_frees_the_room_and_unshelving_claims_it_again(live, api):
    uuid, _ = api.boot()
    api.act(uuid, "shelve", until="SHELVED_OFFLOADED")
    assert live.settle() == {}
    assert api.act(uuid, "unshelve", {"host": "host3"}) == "host3"
    assert live.settle()[uuid]["claim"].startswith("nova-")


def test_an_evacuated_host_stays_charged_until_it_returns(live, api, cloud):
    uuid, _ = api.boot(host="host3")
    cloud.kill("host3")
    api.set_service("host3", forced_down=True)
    assert api.act(uuid, "evacuate", {}) == "host1"
    assert live.settle().keys() == {uuid, f"{uuid}@host3"}
    cloud.until("a cordon", lambda: live.client.host("host3").cordon_reason == "down in Nova")

    cloud.start_host("host3")
    cloud.until("host3 to clean up", lambda: not api.allocations()["host3"])
    moves = f"/os-migrations?instance_uuid={uuid}"
    cloud.until("its record", lambda: api.nova("GET", moves)["migrations"][0]["status"] != "done")
    api.set_service("host3", forced_down=False)
    assert live.settle().keys() == {uuid}
    cloud.until("the cordon to end", lambda: live.client.host("host3").state == "ready")
