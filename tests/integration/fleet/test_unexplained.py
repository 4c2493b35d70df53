"""Usage that no VM explains is known by what it is, and never by its name."""

from tests.support.shorthand import adopt, ask, findings, host, hosts, result, used


def drain(cell, name):
    preview = cell.client.call("POST", "drains", body={"hosts": [name], "cordon": False})
    moved = [move["instance_id"] for step in preview["steps"] for move in step]
    return moved, [name for each in preview["blocked"] for name in each["instance_ids"]]


def test_a_vm_that_is_named_like_usage_is_a_vm(cell):
    cell.add_hosts(*hosts(2))
    assert not adopt(cell, "unexplained:x", "h1").unexplained
    assert drain(cell, "h1") == (["unexplained:x"], [])
    assert cell.client.call("GET", "resilience")["warnings"] == []
    cell.client.heartbeat("h1", instances=[])
    assert findings(cell, grace_s=0) == [("missing_vm", "unexplained:x")]


def test_usage_under_any_name_is_not_moved_or_missed(cell):
    cell.add_hosts(*hosts(2))
    assert adopt(cell, "leak", "h1", unexplained=True).unexplained
    assert drain(cell, "h1") == ([], ["leak"])
    assert result(ask(cell, "leak", action="move")) == "invalid_request"
    cell.client.heartbeat("h1", instances=[])
    assert findings(cell, grace_s=0) == []
    assert (used(cell)["h1"], cell.client.host("h1").instances) == (1, 0)


def test_an_import_leaves_a_vm_that_has_the_name_which_it_would_give_to_usage(cell):
    cell.add_hosts(host("h1"))
    vm = adopt(cell, "unexplained:host:h1", "h1")
    for _ in range(2):
        cell.client.call("POST", "imports", body={"host_usage": {"h1": {"vcpu": 5}}})
        assert (used(cell), cell.client.instance(vm.instance_id)) == ({"h1": 5}, vm)

    cell.client.release(vm.instance_id)
    cell.client.call("POST", "imports", body={"host_usage": {"h1": {"vcpu": 2}}})
    [usage] = cell.client.items("instances")
    assert (usage["unexplained"], usage["resources"]) == (True, {"vcpu": 2})
