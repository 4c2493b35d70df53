"""Guests with NUMA nodes: we claim room on a node, and nova-compute picks the threads."""

from tests.clouds.openstack.api import HOST
from tests.clouds.openstack.cloud import NUMA_HOST

PINNED = {"hw:cpu_policy": "dedicated"}


def settle_nodes(live, api):
    """Wait until each server is on the nodes that Nova says, and give their pinned CPUs' count."""

    def in_nova(uuid):
        nodes = api.nova("GET", f"/servers/{uuid}/topology")["nodes"]
        return {node["host_node"]: node["memory_mb"] for node in nodes}

    def agree():
        return all(
            {each["node"]: each["resources"]["memory_mb"] for each in record.get("numa", ())}
            == in_nova(uuid)
            for uuid, record in live.settle().items()
        )

    live.cloud.until("the ledger's nodes to be Nova's", agree)
    return [node.used["pcpu"] for node in live.client.host(NUMA_HOST).numa]


def test_of_two_boots_at_once_that_fit_only_in_total_one_is_refused_before_it_builds(
    live, api, cloud
):
    """The nodes have 6 and 3 dedicated CPUs. Nova alone accepts both, and fails one on the host."""
    vetoes, four = live.metrics()["vetoes_total"], api.flavor(4, PINNED)
    cloud.tell(NUMA_HOST, "stall-builds")
    uuids = [api.start_boot(four) for _ in range(2)]
    [refused] = cloud.until("a refusal", lambda: [s for s in api.servers() if "fault" in s])
    cloud.tell(NUMA_HOST, "stall-builds", False)
    assert refused["fault"]["message"].startswith("No valid host was found")
    assert "node" in live.explain(refused["id"])
    uuids.remove(refused["id"])
    assert api.wait(uuids[0])[HOST] == NUMA_HOST
    assert settle_nodes(live, api) == [4, 0]
    assert live.metrics()["vetoes_total"] == vetoes


def test_the_ledger_follows_novas_nodes_through_boots_and_a_resize(live, api):
    live.client.put_policy({"strategy": "pack"})  # Nova takes the emptiest node
    try:
        small, _ = api.boot(api.flavor(2, PINNED))
        assert live.client.explain(small)[-1]["outcome"]["selections"][0]["numa"][0]["node"] == 1
        assert settle_nodes(live, api) == [2, 0]
    finally:
        live.client.put_policy({})

    api.boot(api.flavor(2, {"hw:numa_nodes": "2", "hw:mem_page_size": "large"}))
    settle_nodes(live, api)
    assert [node.used_pages for node in live.client.host(NUMA_HOST).numa] == [{2048: 128}] * 2

    larger = api.flavor(3, PINNED | {"hw:emulator_threads_policy": "isolate"})
    api.act(small, "resize", {"flavorRef": larger}, until="VERIFY_RESIZE")
    api.act(small, "confirmResize")
    assert settle_nodes(live, api) == [4, 0]
    api.delete(small)
    assert settle_nodes(live, api) == [0, 0]
