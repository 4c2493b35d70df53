"""Each limit, at it and just past it, on HTTP and on the queue."""

import json

import pytest
from pydantic_core import to_json

from scheduler_worker.contract import limits
from tests.support.access import detail, queued, vm

TEST = {"attribute": "zone", "op": "exists"}


def names(count, prefix="n"):
    return [f"{prefix}{i}" for i in range(count)]


def nested(depth):
    return TEST if depth == 1 else {"all": [nested(depth - 1)]}


def rule(op, value):
    return {"constraints": [{"attribute": "zone", "op": op, "value": value}]}


def groups(count):
    return [{"name": name, "policy": "soft-affinity"} for name in names(count)]


def paged(sizes):
    pages = {str(2048 << i): 1 for i in range(sizes)}
    return {"id": 0, "inventory": {"memory_mb": 10**6}, "pages": pages}


# The limit, the field that its refusal names, and a record's fields at any size.
def labels_of(size):
    """Five labels that come to this many bytes of JSON."""
    full = dict.fromkeys("abcd", "x" * 4000)
    return full | {"e": "x" * (size - len(to_json(full | {"e": ""})))}


OF_REQUESTS = [
    ("MAX_AMOUNT", "resources.gpu", lambda n: {"resources": {"gpu": n}}),
    ("MAX_SECONDS", "wait_s", lambda n: {"wait_s": n}),
    ("MAX_SECONDS", "hold_s", lambda n: {"hold_s": n}),
    ("MAX_PRIORITY", "priority", lambda n: {"priority": n}),
    ("MAX_PRIORITY", "priority", lambda n: {"priority": -n}),
    ("MAX_INSTANCES", "instance_ids", lambda n: {"instance_ids": names(n), **rule("=", "b")}),
    ("MAX_RESOURCES", "resources", lambda n: {"resources": dict.fromkeys(names(n), 1)}),
    ("MAX_GROUPS", "groups", lambda n: {"groups": groups(n)}),
    ("MAX_TESTS", "constraints", lambda n: {"constraints": [TEST] * n}),
    ("MAX_TESTS", "constraints", lambda n: {"constraints": [TEST, {"any": [TEST] * (n - 1)}]}),
    ("MAX_TESTS", "preferences", lambda n: {"preferences": [TEST | {"weight": 1}] * n}),
    ("MAX_NESTING", "constraints.0", lambda n: {"constraints": [nested(n)]}),
    ("MAX_LIST", "constraints.0.value", lambda n: rule("not_in", names(n))),
    ("MAX_TEXT", "constraints.0.value", lambda n: rule("!=", "x" * n)),
    ("MAX_WARNINGS", "warnings", lambda n: {"warnings": names(n)}),
    ("MAX_LABEL_BYTES", "labels", lambda n: {"labels": labels_of(n)}),
]
OF_HOSTS = [
    ("MAX_AMOUNT", "inventory.x", lambda n: {"inventory": {"x": n}}),
    ("MAX_RATIO", "ratio", lambda n: {"inventory": {"x": {"total": 10**9, "ratio": n}}}),
    ("MAX_RESOURCES", "inventory", lambda n: {"inventory": dict.fromkeys(names(n, "r"), 1)}),
    ("MAX_ATTRIBUTES", "attributes", lambda n: {"attributes": dict.fromkeys(names(n), 1)}),
    ("MAX_LIST", "attributes.x", lambda n: {"attributes": {"x": names(n)}}),
    ("MAX_TEXT", "attributes.x", lambda n: {"attributes": {"x": "x" * n}}),
    ("MAX_LIST", "projects", lambda n: {"projects": names(n)}),
    ("MAX_POOLS", "pools", lambda n: {"pools": names(n)}),
    ("MAX_SECONDS", "heartbeat_s", lambda n: {"heartbeat_s": n}),
    ("MAX_NODES", "numa", lambda n: {"numa": [{"id": i} for i in range(n)]}),
    ("MAX_THREADS", "numa", lambda n: {"numa": [{"id": 0, "cores": [[i] for i in range(n)]}]}),
    ("MAX_PAGE_SIZES", "numa", lambda n: {"numa": [paged(n)]}),
    ("MAX_DEVICES", "devices", lambda n: {"devices": [{"id": i, "kind": "vf"} for i in names(n)]}),
]
TESTED_BELOW = {
    "MAX_BODY_BYTES",
    "MAX_BYTES_TIMES_INSTANCES",
    "MAX_FOLLOWING_PLACES",
    "MAX_IMPORT_BYTES",
    "MAX_PATTERN_COST",
    "MAX_PATTERN_COST_PER_BODY",
    "MAX_PLUGINS",
    "MAX_REQUESTS_PER_BODY",
    "MAX_REPORTED_INSTANCES",
}
TESTED_WITH_SITE_RULES = {"MAX_RULES", "MAX_RULE_BYTES", "MAX_RULE_TESTS"}
TESTED_WITH_RESERVATIONS = {"MAX_RESERVED", "MAX_RESERVED_BY_PROJECT"}


def test_every_limit_is_tested():
    tested = (
        TESTED_BELOW
        | TESTED_WITH_SITE_RULES
        | TESTED_WITH_RESERVATIONS
        | {limit for limit, _, _ in OF_REQUESTS + OF_HOSTS}
    )
    assert tested == {name for name in vars(limits) if name.isupper()}


@pytest.mark.parametrize(("limit", "field", "fields"), OF_REQUESTS)
def test_a_request(roomy, limit, field, fields):
    most = getattr(limits, limit)
    by_http = roomy.client.place(vm(**fields(most))).model_dump()
    for event in (by_http, *queued(roomy, vm(**fields(most)))):
        assert event.get("reason") in (None, "never_fits")

    over = vm(**fields(most + 1))
    refusal = detail(roomy.http.post("/v1/placements", json=over), 422)
    [event] = queued(roomy, over)
    assert (event["reason"], event["request_id"]) == ("invalid_request", over["request_id"])
    for message in (refusal, event["message"]):
        assert field in message
        assert str(most) in message


@pytest.mark.parametrize(("limit", "field", "fields"), OF_HOSTS)
def test_a_host(roomy, limit, field, fields):
    most = getattr(limits, limit)
    pools = [{"name": name, "inventory": {}} for name in names(limits.MAX_POOLS)]
    roomy.client.call("POST", "imports", body={"pools": pools})

    def put(size):
        return roomy.http.put("/v1/hosts/h", json={"inventory": {}, **fields(size)})

    assert put(most).status_code == 200
    assert field in (refusal := detail(put(most + 1), 422))
    assert str(most) in refusal


def test_a_policys_plugins(roomy):
    over = {"filters": names(limits.MAX_PLUGINS + 1)}
    assert f"at most {limits.MAX_PLUGINS}" in detail(roomy.http.put("/v1/policy", json=over), 422)


def test_long_rules_for_many_instances(roomy):
    over = vm(instance_ids=names(200), constraints=rule("!=", "x" * 4000)["constraints"] * 10)
    refusal = detail(roomy.http.post("/v1/placements", json=over), 422)
    for message in (refusal, queued(roomy, over)[0]["message"]):
        assert "at most 103 instances" in message


def test_patterns_that_are_costly_to_compile(roomy):
    def letters(count):
        return [rule("regex", rf"\pL{{5}}{n}")["constraints"][0] for n in range(count)]

    assert roomy.client.place(vm(constraints=letters(8))).reason == "never_fits"
    over = vm(constraints=letters(9))
    refusal = detail(roomy.http.post("/v1/placements", json=over), 422)
    for message in (refusal, queued(roomy, over)[0]["message"]):
        assert (
            f"constraints: its patterns would cost more than {limits.MAX_PATTERN_COST}" in message
        )
        assert r"is the regex \pL{5}" in message


def test_patterns_in_one_batch(roomy):
    batch = {"requests": [vm(**rule("regex", rf"\pL{{30}}{n}")) for n in range(1000)]}
    refusal = detail(roomy.http.post("/v1/placement-batches", json=batch), 422)
    events = queued(roomy, batch["requests"][:5], count=5)
    for message in (refusal, *(event["message"] for event in events)):
        assert f"would cost more than {limits.MAX_PATTERN_COST_PER_BODY} to compile" in message


def test_reported_instances(roomy):
    most = limits.MAX_REPORTED_INSTANCES
    roomy.client.heartbeat("big", instances=names(most))
    response = roomy.http.post("/v1/hosts/big/heartbeat", json={"instances": names(most + 1)})
    assert detail(response, 422).startswith(f"instances: List should have at most {most}")


def test_places_that_follow_a_host(cell):
    def member(name, count):
        by_rack = [each | {"scope": "rack"} for each in groups(count)]
        return {"instance_id": name, "host": "h", "resources": {"vcpu": 1}, "groups": by_rack}

    def move_to(rack):
        return cell.http.patch("/v1/hosts/h", json={"attributes": {"rack": rack}})

    most = limits.MAX_FOLLOWING_PLACES
    host = {"name": "h", "inventory": {"vcpu": most}, "attributes": {"rack": "a"}}
    members = [member(name, 10) for name in names(most // 10)] + [member("one more", 1)]
    cell.client.call("POST", "imports", body={"hosts": [host], "instances": members})
    assert f"more than {most} places" in detail(move_to("b"), 409)
    assert cell.client.host("h").attributes == {"rack": "a"}
    cell.client.release("one more")
    assert move_to("b").status_code == 200


def test_requests_in_one_body(cell):
    most = limits.MAX_REQUESTS_PER_BODY
    over = [vm() for _ in range(most + 1)]
    response = cell.http.post("/v1/placement-batches", json={"requests": over})
    assert detail(response, 422).startswith(f"requests: List should have at most {most}")
    assert f"more than {most} requests" in queued(cell, over)[0]["message"]

    events = queued(cell, over[1:], count=most)
    assert {event["request_id"] for event in events} == {each["request_id"] for each in over[1:]}
    answer = cell.client.call("POST", "placement-batches", body={"requests": over[1:]})
    assert [item["state"] for item in answer["items"]] == ["finished"] * most


def padded(body, size):
    return json.dumps(body).encode().ljust(size)


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body[:9], body[9:]])])
def test_body_size_whole_or_in_chunks(roomy, send):
    most = limits.MAX_BODY_BYTES
    response = roomy.http.post("/v1/placements?timeout=50", content=send(padded(vm(), most)))
    assert response.json()["type"] == "placement.selected"
    response = roomy.http.post("/v1/placements", content=send(padded(vm(), most + 1)))
    assert str(most) in detail(response, 413)


def test_body_size_on_the_queue(start_cell, broker_url):
    cell, most = start_cell(broker_url=broker_url), limits.MAX_BODY_BYTES
    assert queued(cell, padded(vm(), most))[0]["reason"] == "hosts_unavailable"
    assert f"longer than {most} bytes" in queued(cell, padded(vm(), most + 1))[0]["message"]


def test_import_size(roomy, monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMPORT_BYTES", most := 2 * limits.MAX_BODY_BYTES)
    assert roomy.http.post("/v1/imports", content=padded({}, most)).status_code == 200
    assert str(most) in detail(roomy.http.post("/v1/imports", content=padded({}, most + 1)), 413)


def test_pending_requests(start_cell):
    cell = start_cell(max_pending=2)
    waiting = [vm(wait_s=600) for _ in range(3)]
    for request in waiting[:2]:
        cell.client.submit(request)
    response = cell.http.post("/v1/placements", json=waiting[2])
    assert "pending" in detail(response, 429)
    assert response.headers["Retry-After"] == "1"
    assert cell.http.post("/v1/placements", json=waiting[0]).status_code == 202

    request = vm(wait_s=600)
    cell.publish(request)
    outcome = cell.client.outcome(request["request_id"], timeout=60)
    assert "Too many requests are pending for this to wait" in outcome.warnings

    cell.client.cancel(waiting[0]["request_id"])
    assert cell.http.post("/v1/placements", json=waiting[2]).status_code == 202


@pytest.mark.parametrize(("instances", "rules"), [(limits.MAX_INSTANCES, 1), (4, limits.MAX_TESTS)])
def test_records_at_many_limits_work_end_to_end(start_cell, instances, rules):
    cell = start_cell(timeout_s=60)
    attributes = {name: name for name in names(limits.MAX_ATTRIBUTES)}
    resources = dict.fromkeys(names(min(rules, limits.MAX_RESOURCES)), 1)
    host = {"inventory": dict.fromkeys(resources, instances // 2), "attributes": attributes}
    cell.add_hosts(host | {"name": "h1"}, host | {"name": "h2"})
    tests = [{"attribute": n, "op": "=", "value": n} for n in names(rules)]
    ids = [name.ljust(255, "x") for name in names(instances)]
    request = vm(instance_ids=ids, resources=resources, constraints=tests)
    request["groups"] = groups(min(rules, limits.MAX_GROUPS))

    outcome = cell.client.place(request, timeout=200)

    assert [each.instance_id for each in outcome.selections] == ids
    assert cell.client.host("h2").used == host["inventory"]
    assert cell.client.host("h2").attributes.items() >= attributes.items()
    assert cell.client.instance(ids[-1]).constraints == tests
    assert cell.client.explain(ids[-1])[0]["outcome"]["event_id"] == outcome.event_id
    cell.client.release(ids[0])
    assert cell.client.place(vm(resources=resources)).selections
