"""Boots: what is honoured, and what a tenant and an operator are told of a refusal."""

from collections import Counter

from tests.clouds.openstack.api import HOST
from tests.clouds.openstack.cloud import HOSTS, NUMA_HOST, VCPUS


def test_a_server_is_placed_by_us_and_freed_when_deleted(live, api):
    uuid, host = api.boot(api.flavor(2), metadata={"tier": "gold"})
    record = live.settle()[uuid]
    assert (record["host"], record["project"]) == (host, "demo")
    assert record["resources"] == {"vcpu": 2, "memory_mb": 512, "disk_gb": 1}
    assert record["labels"]["metadata.tier"] == "gold"
    assert record["labels"]["image.os_distro"] == "debian"
    assert f"Placed {uuid} on {host}" in live.explain(uuid)
    api.delete(uuid)
    assert live.settle() == {}


def test_several_servers_in_one_request_are_placed_all_or_none(live, api):
    large = api.flavor(VCPUS - 1)
    api.boot_many(len(HOSTS) + 1, large, status="ERROR")
    assert live.settle() == {}
    servers = api.boot_many(len(HOSTS), large)
    assert {server[HOST] for server in servers} == set(HOSTS)


def test_a_refusal_tells_the_tenant_why_and_the_operator_where(live, api):
    uuid, message = api.refusal(api.flavor(VCPUS + 1))
    assert message == "No valid host was found. No suitable host could ever give this much vcpu."
    assert f"host1 (at most {VCPUS} for one VM)" in live.explain(uuid)


def test_zones_aggregates_and_traits_are_honoured_without_a_veto(live, api):
    api.aggregate(["host2"], zone="east")
    api.aggregate(["host3"], disk="ssd")
    api.aggregate(["host4"], filter_tenant_id="special")
    api.set_traits("host3", add=["CUSTOM_FAST"])
    live.wait_for_pass()
    vetoes = live.metrics()["vetoes_total"]
    assert api.boot(availability_zone="east")[1] == "host2"
    assert api.boot(api.flavor(1, {"aggregate_instance_extra_specs:disk": "ssd"}))[1] == "host3"
    fast = api.flavor(1, {"trait:CUSTOM_FAST": "required"})
    assert api.boot(fast)[1] == "host3"
    assert api.boot(user="admin:special")[1] == "host4"
    _, message = api.refusal(fast, availability_zone="east")
    assert "No host meets the request's rules: traits contains CUSTOM_FAST" in message
    assert live.metrics()["vetoes_total"] == vetoes
    api.set_traits("host3", remove=["CUSTOM_FAST"])


def test_a_sites_own_filter_vetoes_and_the_explanation_says_so(live, api):
    uuid, host = api.boot(hints={"not_on": ["host1"]})
    assert host == "host2"
    assert "vetoed by Nova's SiteFilter: host1" in live.explain(uuid)

    uuid, message = api.refusal(hints={"not_on": HOSTS})
    assert message.endswith("No host meets the request's rules: vetoed by Nova's SiteFilter.")
    assert live.client.explain(uuid)[-1]["outcome"]["rejected"] == [
        {"rule": "vetoed by Nova's SiteFilter", "hosts": len(HOSTS)}
    ]


def test_after_a_few_vetoes_we_choose_among_the_hosts_that_nova_passes(live, api):
    # Guest nodes of unlike sizes are left to Nova's filter.
    sizes = {"hw:numa_cpus.0": "0", "hw:numa_cpus.1": "1-2"}
    sizes |= {"hw:numa_mem.0": "128", "hw:numa_mem.1": "384"}
    numa = api.flavor(3, {"hw:numa_nodes": "2"} | sizes)
    uuid, host = api.boot(numa)
    assert host == NUMA_HOST
    assert "vetoed by Nova's NUMATopologyFilter: host1, host2, host3" in live.explain(uuid)
    assert [server[HOST] for server in api.boot_many(3, numa)] == [NUMA_HOST] * 3


def test_site_rules_see_the_flavor_the_image_and_the_metadata(live, api):
    labels = {"metadata.tier": "gold", "image.os_distro": "debian", "flavor.site:class": "db"}
    when = [{"attribute": f"labels.{k}", "op": "=", "value": v} for k, v in labels.items()]
    rule = {"when": when, "require": [{"attribute": "host", "op": "=", "value": "host3"}]}
    live.client.call("PUT", "rules", "gold", body=rule)
    flavor = api.flavor(1, {"site:class": "db"})
    assert api.boot(flavor)[1] == "host1"
    uuid, host = api.boot(flavor, metadata={"tier": "gold"})
    assert host == "host3"
    assert api.live_migrate(uuid) == "host3"
    assert "rule gold" in live.explain(uuid)


def test_a_named_host_is_vetted_and_a_forced_one_is_followed(live, api):
    assert api.boot(host="host3")[1] == "host3"
    _, message = api.refusal(host="host3", hints={"not_on": ["host3"]})
    assert "No valid host" in message
    uuid, host = api.boot(availability_zone="nova:host3", hints={"not_on": ["host3"]})
    assert host == live.settle()[uuid]["host"] == "host3"


def test_a_failed_build_goes_to_an_alternate_that_keeps_the_rules(live, api, cloud):
    rule = {"require": [{"attribute": "host", "op": "!=", "value": "host2"}]}
    live.client.call("PUT", "rules", "not-2", body=rule)
    cloud.tell("host1", "fail-builds")
    uuid, host = api.boot(hints={"not_on": ["host3"]})
    assert host == live.settle()[uuid]["host"] == "host4"
    assert "on host1" in live.explain(uuid)

    cloud.tell("host1", "fail-builds", False)
    api.boot(host="host1")  # Nova forgets a host's failures when a build works there


def test_a_member_of_a_hard_group_gets_no_alternate(live, api, cloud):
    cloud.tell("host1", "fail-builds")
    api.refusal(hints={"group": api.group("anti-affinity")})
    assert live.settle() == {}

    cloud.tell("host1", "fail-builds", False)
    api.boot(host="host1")


def test_groups_are_kept_and_a_soft_one_gives_way(live, api):
    apart = {"group": api.group("anti-affinity")}
    assert {server[HOST] for server in api.boot_many(len(HOSTS), hints=apart)} == set(HOSTS)
    _, message = api.refusal(hints=apart)
    assert f"The group rule `anti-affinity {apart['group']}` forbids every host" in message
    soft = api.boot_many(len(HOSTS) + 1, hints={"group": api.group("soft-anti-affinity")})
    assert sorted(Counter(server[HOST] for server in soft).values()) == [1, 1, 1, 2]
