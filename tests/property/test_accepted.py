"""Whatever a conductor accepts, a worker decodes and finishes."""

import json
from uuid import uuid4

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from scheduler_worker.contract import Constraint, Request, limits
from scheduler_worker.ledger import requests
from tests.support.cells import ThreadCell
from tests.support.examples import examples
from tests.support.shorthand import host, outcome, rule


def near(limit):
    return st.sampled_from([1, 2, limit - 1, limit])


texts = st.builds(
    lambda character, size: character * (size // len(character.encode())),
    st.sampled_from('x"\x01é\u2028\U0001f600'),
    near(limits.MAX_TEXT),
)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(1 - 2**63, 2**63 - 1)
tests = st.one_of(
    st.builds(rule, st.just("zone"), texts | numbers | st.booleans()),
    st.builds(lambda n, size: rule("zone", [n] * size, "in"), numbers, near(limits.MAX_LIST)),
    st.builds(lambda n: rule("host", rf"\pL{{{n}}}", "regex"), st.integers(30, 36)),
    st.builds(lambda n: rule("host", "?" * n, "glob"), near(limits.MAX_TEXT)),
)


def nested(test, depth):
    return test if depth == 1 else {"not": nested(test, depth - 1)}


@st.composite
def bodies(draw):
    constraints = [nested(draw(tests), draw(near(limits.MAX_NESTING)))]
    body = {
        "resources": {"vcpu": draw(st.sampled_from([0, 0.001, 1.0, limits.MAX_AMOUNT]))},
        "constraints": constraints * draw(st.sampled_from([1, 1, 9, limits.MAX_TESTS])),
        "preferences": [draw(tests) | {"weight": draw(st.floats(-100, 100))}],
        "hold_s": draw(st.none() | st.floats(100, limits.MAX_SECONDS)),
        "wait_s": draw(st.sampled_from([0, -0.0, 1e-9])),
    }
    # As many instances as this size allows, give or take one.
    size = len(json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode())
    most = min(limits.MAX_BYTES_TIMES_INSTANCES // size, limits.MAX_INSTANCES)
    return body, draw(st.sampled_from([1, most - 1, most, most + 1]))


@pytest.fixture(scope="module")
def shared_cell(redis_server):
    with ThreadCell(redis_server.url, timeout_s=60).start() as cell:
        cell.add_hosts(host("h1", {"zone": "a"}))
        yield cell


@settings(max_examples=examples(25))
@given(bodies())
@example(({"resources": {"vcpu": 1}, "constraints": [rule("zone", "x" * 4090)]}, 1000))
def test_an_accepted_request_gets_an_outcome(shared_cell, drawn):
    body, count = drawn
    prefix = uuid4().hex[:6]
    sent = body | {"instance_ids": [f"{prefix}{n}" for n in range(count)]}
    response = shared_cell.http.post("/v1/placements?timeout=50", json=sent)
    assert response.status_code in (200, 413, 422)
    assert response.json().get("reason") != "internal_error"
    if response.status_code == 200:
        # Only the engine may have found fault with it: a malformed request is not stored.
        [explanation] = shared_cell.client.explain(response.json()["request_id"])
        assert explanation["request"]


def test_a_request_that_an_earlier_release_accepted_past_our_limits_ends(start_cell):
    cell = start_cell(resend_after_s=0.2)
    costly = Request.model_validate({"instance_ids": ["vm"], "resources": {"vcpu": 1}})
    test = Constraint.model_construct
    update = {"request_id": "old", "constraints": [test(**rule("host", r"\pL{45}", "regex"))]}
    requests.accept(cell.ledger, [costly.model_copy(update=update)])

    event = outcome(cell, "old")
    assert (event["reason"], event["instance_ids"]) == ("invalid_request", ["vm"])
    assert "to compile" in event["message"]
