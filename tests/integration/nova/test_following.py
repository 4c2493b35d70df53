from conductor.clouds.openstack.live.cloud import Server


def hosts_of(cell):
    return {each["instance_id"]: each["host"] for each in cell.client.items("instances")}


def claim(cell, request_id, **fields):
    return cell.client.place({"request_id": request_id, "instance_ids": ["vm"], **fields})


def test_a_claim_that_placement_has_not_seen_yet_is_left_alone(cell, nova, adapter):
    nova.servers["vm"] = Server(None, "building", busy=True)
    claim(cell, "nova-1", resources={"vcpu": 1}, hold_s=600)
    adapter.follower.follow()
    assert cell.client.instance("vm").state == "held"

    nova.servers["vm"] = Server(None, "error", busy=False)
    adapter.follower.follow()
    assert hosts_of(cell) == {}


def test_a_move_that_begins_during_a_pass_is_not_undone(cell, nova, adapter):
    nova.run("vm", "h1")
    adapter.follower.follow()

    def begin_move():
        nova.servers["vm"] = Server("h1", "active", busy=True, migration="m")
        nova.hold("m", nova.held.pop("vm"))
        claim(cell, "nova-1", action="move")

    nova.run("vm", "h1", migration="old")
    nova.while_reading["/allocations/old"] = begin_move
    for _ in range(2):
        adapter.follower.follow()
        assert cell.client.instance("vm").state == "moving"
        assert hosts_of(cell) == {"vm": "h1"}


def test_a_move_that_nova_made_alone_is_charged_at_both_ends(cell, nova, adapter):
    nova.run("vm", "h1")
    adapter.follower.follow()
    cell.client.edit_instance("vm", {"labels": {"owner": "ops"}})
    nova.hold("m", nova.held["vm"])
    nova.run("vm", "h2", state="resized", migration="m")
    adapter.follower.follow()
    assert hosts_of(cell) == {"vm": "h2", "m@h1": "h1"}
    assert cell.client.instance("vm").labels == {"flavor": "small", "owner": "ops"}

    del nova.held["m"]  # which changes no provider's generation
    nova.servers["vm"] = Server("h2", "active", busy=False, migration="m")
    adapter.follower.follow()
    assert hosts_of(cell) == {"vm": "h2"}


def test_an_operators_move_stands_until_nova_has_made_it(cell, nova, adapter):
    nova.run("vm", "h1")
    adapter.follower.follow()
    [target] = claim(cell, "drain-1", action="move").selections
    adapter.follower.follow()
    assert cell.client.instance("vm").state == "moving"
    nova.run("vm", target.host)
    adapter.follower.follow()
    record = cell.client.instance("vm")
    assert (record.state, record.host, record.claim) == ("active", target.host, "drain-1")


def test_a_sharing_provider_is_a_pool(cell, nova, adapter):
    nova.shared["nfs"] = "DISK_GB"
    nova.run("vm", "h2")
    nova.hold("vm", {"h2": {"VCPU": 1}, "nfs": {"DISK_GB": 5}})
    adapter.follower.follow()
    assert cell.client.instance("vm").pools == {"disk_gb": "nfs"}
    assert cell.client.call("GET", "pools", "nfs")["used"] == {"disk_gb": 5}


def test_only_novas_own_hosts_are_removed(cell, nova, adapter):
    cell.client.put_host({"name": "other", "inventory": {"vcpu": 1}})
    nova.hosts = ["h1"]
    adapter.follower.follow()
    assert [host.name for host in cell.client.hosts()] == ["h1", "other"]
