"""Every route in the OpenAPI document, against every role."""

import re

import pytest

from tests.support.access import SECRETS, TOKENS, bearer, detail, operations, vm
from tests.support.cells import ThreadCell

OPEN = {"GET /healthz", "GET /readyz"}
VIEWER = OPEN | {
    "GET /metrics",
    "GET /v1/audit",
    "GET /v1/changes",
    "GET /v1/events",
    "GET /v1/explanations/{id}",
    "GET /v1/failures",
    "GET /v1/groups",
    "GET /v1/heatmap",
    "GET /v1/hosts",
    "GET /v1/hosts/{name}",
    "GET /v1/instances",
    "GET /v1/instances/{instance_id}",
    "GET /v1/operations",
    "GET /v1/operations/{operation_id}",
    "GET /v1/operations/{operation_id}/plan",
    "GET /v1/pending",
    "GET /v1/placements/{request_id}",
    "GET /v1/policy",
    "GET /v1/pools",
    "GET /v1/pools/{name}",
    "GET /v1/quotas",
    "GET /v1/quotas/{project}",
    "GET /v1/resilience",
    "GET /v1/rules",
    "GET /v1/rules/{name}",
    "GET /v1/usage",
    "POST /v1/capacity",
    "POST /v1/plans",
}
SERVICE = VIEWER | {
    "POST /v1/placements",
    "POST /v1/placement-batches",
    "DELETE /v1/placements/{request_id}",
    "PUT /v1/instances/{instance_id}",
    "PATCH /v1/instances/{instance_id}",
    "DELETE /v1/instances/{instance_id}",
    "POST /v1/instances/{instance_id}/confirm",
    "POST /v1/instances/{instance_id}/abort",
    "POST /v1/pools/{name}/heartbeat",
}
AGENT = OPEN | {"GET /v1/hosts/{name}", "PUT /v1/hosts/{name}", "POST /v1/hosts/{name}/heartbeat"}


@pytest.fixture(scope="module")
def guarded(redis_server):
    with ThreadCell(redis_server.url, tokens=TOKENS).start() as cell:
        yield cell


def admitted(cell, headers, refusal, name="own"):
    """The routes that do not answer with the refusal."""
    found = set()
    for method, path, _ in operations(cell):
        response = cell.http.request(method, re.sub(r"{\w+}", name, path), headers=headers)
        if response.status_code in (401, 403):
            assert detail(response, refusal)
        else:
            assert response.status_code < 500
            found.add(f"{method} {path}")
    return found


@pytest.mark.parametrize(
    ("role", "routes"), [("viewer", VIEWER), ("service", SERVICE), ("agent", AGENT)]
)
def test_a_role_has_exactly_its_routes(guarded, role, routes):
    assert admitted(guarded, bearer(role), 403) == routes


def test_an_operator_has_every_route(guarded):
    every = {f"{method} {path}" for method, path, _ in operations(guarded)}
    assert admitted(guarded, bearer("operator"), 403) == every


@pytest.mark.parametrize("name", ["other", "Own", "own%20", "ow", "own2"])
def test_an_agent_has_nothing_of_another_host(guarded, name):
    assert admitted(guarded, bearer("agent"), 403, name) == OPEN


@pytest.mark.parametrize("names", [{"name": "other"}, {"attributes": {"host": "other"}}])
def test_an_agent_cannot_name_another_host_in_the_body(guarded, names):
    body = {"inventory": {"vcpu": 1}, **names}
    response = guarded.http.put("/v1/hosts/own", json=body, headers=bearer("agent"))
    assert "the path says own" in detail(response, 422)
    assert detail(guarded.http.get("/v1/hosts/other", headers=bearer("viewer")), 404)


def test_an_agent_cannot_lift_its_cordon(guarded):
    http, path = guarded.http, "/v1/hosts/own"
    host = http.put(path, json={"inventory": {"vcpu": 1}}, headers=bearer("agent")).json()
    http.post(f"{path}/cordon", headers=bearer("operator"))
    assert host["state"] == "ready"
    assert http.put(path, json=host, headers=bearer("agent")).json()["state"] == "cordoned"


@pytest.mark.parametrize(
    "header",
    [None, "Bearer", "Bearer wrong", SECRETS["operator"], f"Basic {SECRETS['operator']}",
     f"Bearer {SECRETS['operator'][:-1]}", f"Bearer {SECRETS['operator'].upper()}", b"Bearer \xff"],
)  # fmt: skip
def test_without_a_valid_token_only_the_probes_answer(guarded, header):
    headers = {"Authorization": header} if header else {}
    assert admitted(guarded, headers, 401) == OPEN
    assert guarded.http.get("/v1/hosts", headers=headers).headers["WWW-Authenticate"] == "Bearer"


def test_the_document_says_which_routes_need_a_token(guarded):
    free = {f"{m} {path}" for m, path, each in operations(guarded) if not each["security"]}
    assert free == OPEN


def test_without_tokens_a_page_from_elsewhere_is_refused(roomy):
    def from_page(origin):
        return roomy.http.post("/v1/plans", json=vm(), headers={"Origin": origin})

    for origin in ("https://example.com", "http://localhost.example.com", "null"):
        assert "only pages on this machine" in detail(from_page(origin), 403)
    assert from_page(roomy.url).status_code == 200
