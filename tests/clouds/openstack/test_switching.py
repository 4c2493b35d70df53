"""The manual's way in and out: Nova's scheduler, shadow mode, live, and Nova's scheduler again."""

from tests.clouds.openstack.cloud import VCPUS

STOCK = ["-c", "from nova.cmd.scheduler import main; main()", "--config-file"]


def test_from_nothing_to_shadow_to_live_and_back(site, api, cloud):
    for name in list(site.adapters):
        site.kill_adapter(name)
    cloud.run("stock", [*STOCK, cloud.config_file])
    first, _ = api.boot(host="host1")
    cloud.kill("stock")

    site.run_only("--shadow")
    assert site.settle().keys() == {first}
    api.boot(host="host2")
    api.refusal(api.flavor(VCPUS + 1))
    site.client.cordon("host3", "Nova does not know of this")
    disputed, host = api.boot(host="host3")
    api.act(first, "migrate", {"host": "host4"}, "VERIFY_RESIZE")
    site.settle()
    api.act(first, "confirmResize")
    assert site.settle()[disputed]["host"] == host == "host3"
    counted = {name: n for name, n in site.metrics().items() if n and "shadow_total" in name}
    assert counted == {
        "shadow_total{result=same}": 2,
        "shadow_total{result=both_refuse}": 1,
        "shadow_total{result=only_we_refuse}": 1,
    }
    said = f"for {disputed} Nova chose host3; we would have refused: Every host that would do is"
    assert said in (cloud.folder / "adapter.log").read_text()

    site.run_only()
    api.refusal(host="host3")
    ours, _ = api.boot()
    assert site.settle()[ours]["claim"]

    adapter = cloud.children.pop("adapter")
    adapter.process.terminate()
    assert adapter.process.wait() == 0
    site.adapters.clear()
    cloud.run("stock", [*STOCK, cloud.config_file])
    assert api.live_migrate(ours, "host3") == "host3"
    cloud.kill("stock")
    site.run_only()
    site.settle()
