"""A large request is not stored or logged many times over."""

import json

from structlog.testing import capture_logs

from scheduler_worker.contract import parse_event
from scheduler_worker.ledger import history, requests
from tests.support.shorthand import hosts, request, rule

WIDE = [f"{number:01000}" for number in range(200)]


def stored_bytes(rig):
    entries = rig.ledger.client.xrange(rig.ledger.key("events"))
    return [sum(map(len, fields.values())) for _, fields in entries]


def test_its_refusal_selection_and_cancellation_are_abridged(rig):
    rig.define(*hosts(5, attributes={"rack": "r1"}))
    with capture_logs() as logs:
        [refused] = rig.ask(request("a", constraints=[rule("rack", WIDE, "in")]))
    rig.ask(request("b", constraints=[rule("rack", WIDE, "not_in")]))
    [queued] = rig.accept(request("c", constraints=[rule("rack", WIDE, "in")]))
    requests.cancel(rig.ledger, queued.request_id)

    assert [size < 50_000 for size in stored_bytes(rig)] == [True] * 3
    assert 0 < len(json.dumps(logs)) < 50_000
    event = parse_event(refused)
    assert (event.abridged, event.reason, event.rejected[0].hosts) == (True, "never_fits", 5)
    assert event.rejected[0].rule.startswith("rack in [")
    asked = json.loads(history.about(rig.ledger, "b")[0].why["request"])
    assert (asked["abridged"], asked["resources"]) == (True, {"vcpu": 1})
    assert asked["constraints"][0]["value"][-1] == "… and 190 more"


def test_an_ordinary_request_is_repeated_whole(rig):
    rig.define(*hosts(1, attributes={"rack": "r1"}))
    racks = rule("rack", [f"rack-{number}" for number in range(100)], "in")
    names = " ".join(f"{number:036}" for number in range(1000))
    [refused] = rig.ask(request(names, constraints=[racks]))

    assert "abridged" not in refused
    assert refused["rejected"][0]["rule"].endswith("rack-99]")
    asked = json.loads(history.about(rig.ledger, refused["request_id"])[0].why["request"])
    assert (asked["constraints"], asked["instance_ids"]) == ([racks], names.split())
    assert "abridged" not in asked
