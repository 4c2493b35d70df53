"""Bodies and queries as people send them."""

import json
import re

import msgpack
import pytest

from scheduler_worker.bus.connect import MSGPACK
from tests.support.access import detail, operations, queued, vm

AMOUNT = "resources.memory_mb: takes a number from 0 to 1000000000 with up to three decimals"


def with_raw(fields):
    """A request, with these fields' JSON spliced in as it is."""
    request = vm()
    del request["resources"]
    return f"{json.dumps(request)[:-1]}, {fields}}}".encode(errors="surrogatepass")


def refusals(cell, body):
    [event] = queued(cell, body)
    assert event["reason"] == "invalid_request"
    return detail(cell.http.post("/v1/placements", content=body), 422), event["message"]


@pytest.mark.parametrize(
    "value", ['"512m"', '"512"', "-1", "NaN", "Infinity", "1e999", "true", "null", "0.0001", "[1]"]
)
def test_a_bad_amount_is_named_with_what_it_takes(roomy, value):
    for message in refusals(roomy, with_raw(f'"resources": {{"memory_mb": {value}}}')):
        assert message.startswith(AMOUNT)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ('"resources": {"vcpu": 1, "vcpu": 2}', "vcpu: is given twice"),
        ('"resources": {"vcpu": 1}, "resources": {"vcpu": 1}', "resources: is given twice"),
        ('"resource": {"vcpu": 1}', "resource: unknown field"),
        ('"wait_s": NaN', "wait_s: "),
        ('"priority": true', "priority: "),
        ('"constraints": "zone = a"', "constraints: Input should be a valid list"),
        ('"project": "a/b"', "project: must have no control character or slash"),
        (f'"project": "{"x" * 256}"', "project: String should have at most 255"),
        ('"project": "\\ud800"', "not JSON"),
        ('"project": "\ud800"', "not JSON"),
        ('"project": "a",', "not JSON: trailing comma at line 1"),
        (f'"priority": {"9" * 5000}', "not JSON: number out of range"),
        (f'"constraints": [{"""{"not": """ * 150}{{}}{"}" * 150}]', "constraints.0.not"),
        (f'"constraints": {"[" * 100_000}', "nested too deeply"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_bad_body_is_refused_in_words(roomy, fields, complaint):
    for message in refusals(roomy, with_raw(fields)):
        assert complaint in message


@pytest.mark.parametrize("kind", [None, "application/x-www-form-urlencoded", "text/plain"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_is_read_however_it_is_labelled(roomy, kind, encoding):
    def body():
        return json.dumps(vm(project="café"), ensure_ascii=False).encode(encoding)

    headers = {"Content-Type": kind} if kind else {}
    response = roomy.http.post("/v1/placements?timeout=50", content=body(), headers=headers)
    for event in (response.json(), *queued(roomy, body())):
        assert (event["type"], event["project"]) == ("placement.selected", "café")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "cp1252"])
def test_another_encoding_is_refused_in_words(roomy, encoding):
    body = json.dumps(vm(project="café"), ensure_ascii=False).encode(encoding)
    for message in refusals(roomy, body):
        assert "UTF-8" in message.upper()


def test_a_repeated_key_spoils_only_its_own_request(roomy):
    good, bad = vm(), vm(resources={"vcpu": 1, "vcpx": 2})
    body = msgpack.packb([bad, good]).replace(b"vcpx", b"vcpu")
    events = {event["request_id"]: event for event in queued(roomy, body, MSGPACK, count=2)}
    assert events[bad["request_id"]]["message"] == "vcpu: is given twice"
    assert events[good["request_id"]]["selections"]


@pytest.mark.parametrize(
    "body", [b"[1]", b'"text"', b"7", b"{", b"\xff", b'{"\\udc00": 1}', b'{"a": 1, "a": 1}']
)
def test_every_route_refuses_a_body_that_is_no_record(roomy, body):
    for method, path, operation in operations(roomy):
        if "requestBody" in operation:
            response = roomy.http.request(method, re.sub(r"{\w+}", "big", path), content=body)
            assert detail(response, 422)


def test_every_route_refuses_an_unknown_parameter(roomy):
    for method, path, _ in operations(roomy):
        if path.startswith("/v1/"):
            response = roomy.http.request(method, re.sub(r"{\w+}", "x", path) + "?dryrun=1")
            assert detail(response, 422).startswith("dryrun: unknown parameter"), path


def test_two_claims_in_one_release_are_refused(roomy):
    twice = roomy.http.delete("/v1/instances/a?claim=x&claim=y")
    assert detail(twice, 422) == "claim: is given twice"
    both = roomy.http.request("DELETE", "/v1/instances/a?claim=x", json={"claim": "y"})
    assert "differ" in detail(both, 422)


def test_a_wrong_path_or_method_is_a_problem_document(roomy):
    assert detail(roomy.http.get("/v1/hosts/"), 404)
    assert detail(roomy.http.post("/v1/hosts/big"), 405)
