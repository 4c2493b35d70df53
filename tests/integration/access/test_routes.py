"""Each route of the HTTP contract, as a program in another language would see it."""

import re

import pytest

from tests.support.access import detail, operations, vm
from tests.support.servers import wait_until

ROUTES = {
    "/v1/placements": "POST",
    "/v1/placements/{}": "GET DELETE",
    "/v1/explanations/{}": "GET",
    "/v1/plans": "POST",
    "/v1/hosts": "GET",
    "/v1/hosts/{}": "GET PUT DELETE",
    "/v1/hosts/{}/cordon": "POST",
    "/v1/hosts/{}/uncordon": "POST",
    "/v1/hosts/{}/heartbeat": "POST",
    "/v1/pools/{}": "GET PUT DELETE",
    "/v1/quotas/{}": "GET PUT DELETE",
    "/v1/instances/{}": "GET PUT DELETE",
    "/v1/instances/{}/confirm": "POST",
    "/v1/instances/{}/abort": "POST",
    "/v1/capacity": "POST",
    "/v1/events": "GET",
    "/metrics": "GET",
    "/healthz": "GET",
    "/readyz": "GET",
}
HOST = {
    "inventory": {"vcpu": {"total": 4, "reserved": 1, "ratio": 1.5, "max_unit": 4}},
    "attributes": {"rack": "r1", "cores": 4, "flags": ["aes"]},
    "pools": ["nfs"],
    "heartbeat_s": 3600,
}


def ok(response, status=200):
    assert response.status_code == status, response.text
    if status == 204:
        return response.content == b""
    assert response.headers["content-type"] == "application/json"
    return response.json()


def place(http, **fields):
    return ok(http.post("/v1/placements?timeout=50", json=vm(**fields)))


@pytest.fixture
def http(cell):
    """A cell with two hosts on one pool, and a quota."""
    ok(cell.http.put("/v1/pools/nfs", json={"inventory": {"disk_gb": 100}}))
    ok(cell.http.put("/v1/quotas/ci", json={"limits": {"vcpu": 100, "instances": 20}}))
    for name in ("h1", "h2"):
        ok(cell.http.put(f"/v1/hosts/{name}", json=HOST))
    return cell.http


def test_every_route_is_in_the_document(roomy):
    found = {(method, re.sub(r"{\w+}", "{}", path)) for method, path, _ in operations(roomy)}
    assert found >= {(method, path) for path, each in ROUTES.items() for method in each.split()}


def test_probes_and_metrics(roomy):
    assert ok(roomy.http.get("/healthz")) and ok(roomy.http.get("/readyz"))
    assert roomy.metrics()["scheduler_pending_requests"] == 0


def test_a_request_is_202_until_it_has_an_outcome(start_cell):
    cell = start_cell(workers=0)
    http, body = cell.http, {"instance_ids": ["v"], "resources": {"vcpu": 1}}
    accepted = ok(http.post("/v1/placements", json=body), 202)
    path, body = f"/v1/placements/{accepted['request_id']}", body | accepted
    assert ok(http.get(path), 202) == ok(http.post("/v1/placements", json=body), 202) == accepted
    assert detail(http.post("/v1/placements", json=body | {"priority": 1}), 409)

    cell.add_worker()
    event = ok(http.get(path, params={"timeout": 50}))
    assert (event["type"], event["reason"]) == ("placement.failed", "hosts_unavailable")
    assert ok(http.post("/v1/placements", json=body)) == ok(http.delete(path)) == event
    assert detail(http.post("/v1/placements", json=body | {"priority": 1}), 409)
    for name in (accepted["request_id"], "v"):
        [decision] = ok(http.get(f"/v1/explanations/{name}"))["items"]
        assert decision["outcome"] == event


def test_delete_cancels_and_so_does_a_release(cell):
    http, requests = cell.http, [vm(wait_s=600), vm(wait_s=600)]
    for request in requests:
        ok(http.post("/v1/placements", json=request), 202)
    first, second = (request["request_id"] for request in requests)
    assert ok(http.delete(f"/v1/placements/{first}"))["reason"] == "cancelled"
    assert ok(http.delete(f"/v1/instances/{second}"), 204)
    assert ok(http.get(f"/v1/placements/{second}"))["reason"] == "cancelled"


@pytest.mark.parametrize(
    "kind", ["placements", "explanations", "hosts", "pools", "quotas", "instances"]
)
def test_what_is_not_there_is_404(roomy, kind):
    assert "absent" in detail(roomy.http.get(f"/v1/{kind}/absent"), 404)


def test_plans_and_capacity_claim_nothing(http):
    ok(http.post("/v1/hosts/h1/cordon"))
    plan = ok(http.post("/v1/plans", json=vm()))
    assert plan["outcome"]["selections"][0]["host"] == "h2"
    assert all(each.keys() >= {"host", "fits", "rule", "scores"} for each in plan["hosts"])
    assert {each["host"]: each["fits"] for each in plan["hosts"]} == {"h1": False, "h2": True}
    room = ok(http.post("/v1/capacity", json={"resources": {"vcpu": 1, "disk_gb": 1}}))
    assert (room["fits"], room["limited_by"]) == (4, "vcpu")
    assert [each["type"] for each in ok(http.get("/v1/events"))["items"]] == ["host.cordoned"]


@pytest.mark.parametrize("limit", [1, 2, 4, 5])
def test_a_list_is_paged_to_its_end(cell, limit):
    names = ["a", "b", "c", "d"]
    cell.add_hosts(*({"name": name, "inventory": {"vcpu": 1}} for name in names))
    pages = [ok(cell.http.get("/v1/hosts", params={"limit": limit}))]
    while (after := pages[-1]["next"]) is not None:
        pages.append(ok(cell.http.get("/v1/hosts", params={"limit": limit, "after": after})))
    expected = [names[start : start + limit] for start in range(0, 4, limit)]
    assert [[host["name"] for host in page["items"]] for page in pages] == expected


def test_cordon_and_heartbeat_take_a_body_or_none(http):
    assert ok(http.post("/v1/hosts/h1/cordon"))["state"] == "cordoned"
    assert ok(http.post("/v1/hosts/h1/cordon", json={"reason": "fan"}))["cordon_reason"] == "fan"
    assert ok(http.put("/v1/hosts/h1", json=HOST))["state"] == "cordoned"
    assert ok(http.post("/v1/hosts/h1/uncordon"))["state"] == "ready"
    assert ok(http.post("/v1/hosts/h1/heartbeat"), 204)
    assert ok(http.post("/v1/hosts/h1/heartbeat", json={"free": {"vcpu": 2}, "instances": []}), 204)
    assert ok(http.get("/v1/hosts/h1"))["free"] == {"vcpu": 2}
    for verb in ("cordon", "uncordon", "heartbeat"):
        assert detail(http.post(f"/v1/hosts/absent/{verb}"), 404)


def test_a_record_read_back_can_be_put_again(http):
    rules = {
        "constraints": [{"not": {"attribute": "rack", "op": "=", "value": "r9"}}],
        "preferences": [{"attribute": "cores", "op": ">", "value": 2, "weight": 5}],
        "groups": [{"name": "db", "policy": "affinity", "scope": "rack"}],
    }
    resources = {"vcpu": 1.5, "disk_gb": 10}
    place(http, instance_ids=["v"], project="ci", resources=resources, **rules)
    paths = ("hosts/h1", "pools/nfs", "quotas/ci", "instances/v")
    host, pool, quota, instance = records = [ok(http.get(f"/v1/{path}")) for path in paths]

    assert (host["capacity"], host["used"]) == ({"vcpu": 4.5}, {"vcpu": 1.5})
    assert (pool["capacity"], pool["used"]) == ({"disk_gb": 100}, {"disk_gb": 10})
    assert quota["limits"] == {"vcpu": 100, "instances": 20}
    assert [instance[field] for field in ("instance_id", "host", "state")] == ["v", "h1", "active"]
    for path, record in zip(paths, records, strict=True):
        assert ok(http.put(f"/v1/{path}", json=record)) == record


def test_a_host_may_state_its_own_name_as_an_attribute(http):
    assert ok(http.put("/v1/hosts/h1", json=HOST | {"attributes": {"host": "h1"}}))["name"] == "h1"


def test_what_is_in_use_is_409_to_take_away(http):
    groups = [{"name": "db", "policy": "anti-affinity", "scope": "rack"}]
    place(http, instance_ids=["v"], resources={"vcpu": 1, "disk_gb": 1}, groups=groups)
    assert "h1" in detail(http.delete("/v1/hosts/h1"), 409)
    assert "nfs" in detail(http.delete("/v1/pools/nfs"), 409)
    assert "vcpu" in detail(http.put("/v1/hosts/h1", json=HOST | {"inventory": {}}), 409)
    assert "disk_gb" in detail(http.put("/v1/pools/nfs", json={"inventory": {}}), 409)
    assert "rack" in detail(http.put("/v1/hosts/h1", json=HOST | {"attributes": {}}), 409)

    for path in ("instances/v", "hosts/h1", "hosts/h2", "pools/nfs", "quotas/ci"):
        assert ok(http.delete(f"/v1/{path}"), 204) and ok(http.delete(f"/v1/{path}"), 204)
        assert detail(http.get(f"/v1/{path}"), 404)


def test_adoption_may_overfill(http):
    body = {"host": "h1", "resources": {"vcpu": 9}, "project": "ci", "groups": []}
    assert ok(http.put("/v1/instances/v", json=body))["state"] == "active"
    assert ok(http.get("/v1/hosts/h1"))["used"] == {"vcpu": 9}
    assert detail(http.put("/v1/instances/v", json=body | {"host": "h2"}), 409)


def test_confirm_abort_and_release_go_by_the_claim(http):
    def settle(verb, claim):
        return http.post(f"/v1/instances/v/{verb}", json={"claim": claim})

    place(http, request_id="held", instance_ids=["v"], hold_s=600)
    assert ok(http.get("/v1/instances/v"))["state"] == "held"
    assert "claim: is required" in detail(http.post("/v1/instances/v/confirm", json={}), 422)
    assert detail(settle("confirm", "other"), 409)
    assert ok(settle("confirm", "held"))["state"] == "active"

    place(http, request_id="move", instance_ids=["v"], action="move", resources={})
    assert ok(http.get("/v1/instances/v"))["state"] == "moving"
    assert detail(settle("abort", "held"), 409)
    assert ok(settle("abort", "move"))["host"] == "h1"
    assert detail(settle("confirm", "move"), 409)
    assert detail(http.delete("/v1/instances/v?claim=other"), 409)


def test_events_come_in_order_until_they_are_trimmed(start_cell):
    http = start_cell(max_events=3).http

    def after(cursor, **query):
        return http.get("/v1/events", params={"after": cursor, **query})

    start = ok(http.get("/v1/events"))["next"]
    outcomes = [place(http) for _ in range(3)]
    first = ok(after(start, limit=2))
    second = ok(after(first["next"]))
    assert (first["items"], second["items"]) == (outcomes[:2], outcomes[2:])
    assert ok(after(second["next"])) == {"items": [], "next": second["next"]}

    later = [place(http) for _ in range(3)]
    wait_until(lambda: after(first["next"]).status_code != 200)
    assert "trimmed" in detail(after(first["next"]), 410)
    assert ok(after(second["next"]))["items"] == later
    assert "after" in detail(after("yesterday"), 422)
