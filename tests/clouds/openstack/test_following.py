"""The ledger follows Nova, whatever happens to either side or to the adapter."""

from uuid import uuid4

from tests.clouds.openstack.api import HOST, TOKEN_SECRET
from tests.clouds.openstack.cloud import HOSTS, VCPUS


def test_a_disabled_service_is_cordoned_and_an_operators_cordon_stays(live, api):
    def reasons():
        live.wait_for_pass()
        return [host.cordon_reason for host in live.client.hosts()]

    live.client.cordon("host2", "new disks")
    for host in ("host1", "host2"):
        api.set_service(host, status="disabled")
    assert reasons() == ["disabled in Nova", "new disks", None, None]
    assert api.boot()[1] == "host3"
    for host in ("host1", "host2"):
        api.set_service(host, status="enabled")
    live.cloud.until("the cordon to end", lambda: reasons() == [None, "new disks", None, None])


def test_providers_and_leaked_allocations_come_and_go(live, api):
    provider = api.placement("POST", "/resource_providers", {"name": "host9"})["uuid"]
    path, consumer = f"/resource_providers/{provider}", str(uuid4())
    stock = {"resource_provider_generation": 0, "inventories": {"VCPU": {"total": 8}}}
    api.placement("PUT", f"{path}/inventories", stock)
    owner = {"project_id": "p", "user_id": "u", "consumer_type": "X", "consumer_generation": None}
    held = {"allocations": {provider: {"resources": {"VCPU": 3}}}}
    api.placement("PUT", f"/allocations/{consumer}", held | owner)
    assert live.settle().keys() == {f"{consumer}@host9"}
    assert live.client.host("host9").cordon_reason == "no compute service in Nova"

    api.placement("DELETE", f"/allocations/{consumer}")
    api.placement("DELETE", path)
    assert live.settle() == {}


def test_a_record_that_is_lost_or_made_up_is_put_right(live, api):
    uuid, host = api.boot()
    live.settle()
    live.client.release(uuid)
    live.client.adopt("stranger", {"host": "host2", "resources": {"vcpu": 1}})
    assert {name: record["host"] for name, record in live.settle().items()} == {uuid: host}


def test_secrets_reach_neither_the_log_nor_the_ledger(live, api, cloud, redis_server):
    secret = {"adminPass": "hush-admin", "metadata": {"db_password": "hush-db", "tier": "gold"}}
    uuid, _ = api.boot(**secret)
    api.live_migrate(uuid)  # its request has the URLs of the cell's database and broker
    api.refusal(api.flavor(VCPUS + 1), **secret)
    live.settle()
    written = [path for path in redis_server.folder.rglob("*.aof") if path.is_file()]
    written += [*cloud.folder.glob("adapter.log"), *cloud.folder.glob("t*-*.log")]
    text = "".join(path.read_text(errors="replace") for path in written)
    assert uuid in text
    assert "metadata.tier" in text
    for word in (TOKEN_SECRET, "hush-admin", "hush-db", "guest:guest", "cell1.sqlite"):
        assert word not in text


def test_room_freed_a_moment_ago_is_not_refused(site, api):
    site.run_only(interval=3600)
    apart = {"group": api.group("anti-affinity")}
    servers = api.boot_many(len(HOSTS), hints=apart)
    api.delete(servers[0]["id"])
    assert servers[0]["id"] in site.instances()
    assert api.boot(hints=apart)[1] == servers[0][HOST]
    assert site.fallbacks() == 0


def test_the_adapter_is_killed_in_the_middle_of_boots(site, api, cloud):
    site.run_only()
    doomed, _ = api.boot(host="host2")
    resized, _ = api.boot(host="host3")
    api.act(resized, "migrate", {"host": "host4"}, "VERIFY_RESIZE")
    cloud.tell("host1", "stall-builds")
    answered = api.start_boot(host="host1")
    cloud.until("a build", lambda: api.nova("GET", f"/servers/{answered}")["server"][HOST])
    gate = cloud.folder / "gate"
    unanswered = api.start_boot(hints={"stall": str(gate)})
    cloud.until("a claim that Placement has not seen", gate.exists)
    site.wait_for_pass()
    assert [site.instances()[uuid]["state"] for uuid in (answered, unanswered)] == ["held", "held"]

    site.kill_adapter()
    cloud.tell("host1", "stall-builds", False)
    api.wait(answered)
    api.delete(doomed, unanswered)
    api.act(resized, "revertResize")
    assert list(site.differences())

    site.run_only()
    hosts = {uuid: record["host"] for uuid, record in site.settle().items()}
    assert hosts == {answered: "host1", resized: "host3"}


def test_nova_chooses_while_the_conductor_is_away(site, api):
    site.run_only()
    [conductor], before = site.cell.conductors, site.fallbacks()
    conductor.stop()
    try:
        uuid, host = api.boot(hints={"group": api.group("anti-affinity")})
        assert site.fallbacks() == before + 1
    finally:
        conductor.start()
        site.cell.wait_ready()
    record = site.settle()[uuid]
    assert (record["host"], record["groups"][0]["policy"]) == (host, "anti-affinity")
    site.wait_ready()
    assert site.client.explain(api.boot()[0])
