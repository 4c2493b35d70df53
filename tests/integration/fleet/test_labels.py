"""A VM's labels."""

from tests.support.shorthand import adopt, ask, conductor, hosts, request, result, rule, status

LABELS = {"os": "windows", "tier": 2, "roles": ["db", "web"], "licensed": True}


def test_labels_stay_with_a_vm_through_a_retry_and_a_move(cell):
    cell.add_hosts(*hosts(3))
    ask(cell, "a", labels=LABELS)
    ask(cell, "a", action="retry")
    cell.client.confirm("a", ask(cell, "a", action="move", labels={"tier": 2})["request_id"])
    assert cell.client.instance("a").labels == LABELS


def test_a_move_cannot_change_labels(cell):
    cell.add_hosts(*hosts(2))
    ask(cell, "a", labels=LABELS)
    assert result(ask(cell, "a", action="move", labels={"os": "linux"})) == "invalid_request"


def test_an_adoption_that_gives_no_labels_keeps_them(cell):
    cell.add_hosts(*hosts(1))
    adopt(cell, "a", "h1", labels=LABELS, constraints=[rule("zone", "a")])
    assert adopt(cell, "a", "h1").labels == adopt(cell, "a", "h1", labels=LABELS).labels == LABELS
    grown = {"instance_id": "a", "host": "h1", "resources": {"vcpu": 2}}
    cell.client.call("POST", "imports", body={"instances": [grown]})
    found = cell.client.instance("a")
    assert (found.resources, found.labels) == ({"vcpu": 2}, LABELS)


def test_the_command_takes_labels(cell):
    cell.add_hosts(*hosts(1))
    conductor(cell, "place a --vcpu 1 --label os=windows --label 'roles[]=db,web'")
    assert cell.client.instance("a").labels == {"os": "windows", "roles": ["db", "web"]}


def test_labels_are_bounded(cell):
    long = {str(number): "x" * 4000 for number in range(5)}
    assert status(cell, "POST", "placements", request("a", labels=long)) == 422
