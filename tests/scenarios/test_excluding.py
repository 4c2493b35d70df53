"""A caller can rule out hosts for one request, and its reasons appear in the explanation."""

from tests.support.shorthand import ask, host


def test_excluded_hosts_bind_one_request_and_explain_its_refusal(cell):
    cell.add_hosts(*(host(name, vcpu=8) for name in ("a", "b", "c")))
    vetoes = {"no NUMA node fits": ["a", "b", "gone"]}
    placed = ask(cell, "vm", resources={"vcpu": 1}, exclude=vetoes)
    assert placed["selections"][0]["host"] == "c"

    refused = ask(
        cell, "vm", action="resize", resources={"vcpu": 1}, exclude=vetoes | {"down": ["c"]}
    )
    assert refused["rejected"] == [
        {"rule": "no NUMA node fits", "hosts": 2},
        {"rule": "down", "hosts": 1},
    ]
    assert ask(cell, "vm", action="move")["selections"][0]["host"] == "a"
