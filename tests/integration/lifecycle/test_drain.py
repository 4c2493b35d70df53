"""`conductor drain` claims the new hosts. The test plays the upstream service, which confirms."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.shorthand import (
    adopt,
    ask,
    conductor,
    findings,
    group,
    host,
    hosts,
    lines,
    printed,
    used,
)


def moving(cell):
    return [vm for vm in cell.client.items("instances") if vm["state"] == "moving"]


def test_the_previews_moves_count_each_other_and_claim_nothing(cell):
    cell.add_hosts(host("h1"), host("h2", vcpu=3), host("h3", vcpu=2))
    for name, vcpu in {"a": 3, "b": 2, "c": 1}.items():
        adopt(cell, name, "h1", {"vcpu": vcpu})

    done = conductor(cell, "drain h1 --reason 'new fan'")
    assert done.exit_code == 1
    assert lines(done)[:4] == ["Cordoned h1", "Instance From Would go to", "a h1 h2", "b h1 h3"]
    assert lines(done)[4].startswith("Blocked: c: Not enough vcpu")
    assert (cell.client.host("h1").cordon_reason, moving(cell)) == ("new fan", [])


def test_a_dry_run_does_not_even_cordon_and_no_vm_goes_to_another_drained_host(cell):
    cell.add_hosts(*hosts(2), host("h3", vcpu=1))
    for name in "ab":
        adopt(cell, name, "h1")

    [preview] = printed(conductor(cell, "drain h1 h2 --dry-run --json"))
    assert preview["steps"] == [[{"instance_id": "a", "from": "h1", "to": "h3", "copies": {}}]]
    [blocked] = preview["blocked"]
    assert (blocked["instance_ids"], blocked["remedies"]) == (["b"], [])
    assert {each.state for each in cell.client.hosts()} == {"ready"}


def test_apply_moves_a_few_at_a_time_until_the_host_is_empty(cell):
    cell.add_hosts(*hosts(2))
    for name in "abcde":
        adopt(cell, name, "h1")

    stalled = conductor(cell, "drain h1 --apply --at-once 2 --timeout 0")
    assert (stalled.exit_code, len(moving(cell))) == (1, 2)
    assert "No move was confirmed in 0 s" in stalled.stderr

    with ThreadPoolExecutor() as pool:
        drain = pool.submit(conductor, cell, "drain h1 --apply --at-once 2 --wait --timeout 60")
        while not drain.done():
            under_way = moving(cell)
            assert len(under_way) <= 2
            for vm in under_way:
                cell.client.confirm(vm["instance_id"], vm["claim"])
    assert (drain.result().exit_code, lines(drain.result())[-1]) == (0, "h1 is empty")
    assert (used(cell), findings(cell)) == ({"h1": 0, "h2": 5}, [])


def test_a_host_with_an_inbound_claim_is_not_empty(cell):
    cell.add_hosts(*hosts(2))
    ask(cell, "vm")
    claim = ask(cell, "vm", action="move")["request_id"]
    assert lines(conductor(cell, "drain h2"))[-1] == "h2 is not empty: 1 VM moving in or resizing"
    cell.client.abort("vm", claim)
    assert lines(conductor(cell, "drain h2"))[-1] == "h2 is empty"


def test_an_affinity_groups_members_elsewhere_move_only_when_allowed(cell):
    cell.add_hosts(*hosts(2, attributes={"rack": "r1"}, vcpu=1), host("h3", {"rack": "r2"}))
    for name, on in {"a": "h1", "b": "h2"}.items():
        adopt(cell, name, on, groups=[group("affinity", scope="rack")])

    [preview] = printed(conductor(cell, "drain h1 --json"))
    assert [each["reason"] for each in preview["blocked"]] == ["group_rule"]
    assert conductor(cell, "drain h1 --whole-groups --apply").exit_code == 0
    assert [vm["moving_to"]["host"] for vm in moving(cell)] == ["h3", "h3"]
