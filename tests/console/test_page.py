"""The console in a real browser."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.servers import RedisServer, wait_until

MARKUP = "<img src=x onerror=alert(1)> & ?#%"
VIEWER, AGENT = "viewer-0123456789abcdef", "agent-0123456789abcdef"


def host(name, vcpu=8, **attributes):
    return {"name": name, "inventory": {"vcpu": vcpu}, "attributes": attributes}


def place(cell, *instance_ids, vcpu=1, **request):
    body = {"instance_ids": instance_ids, "resources": {"vcpu": vcpu}, **request}
    return cell.http.post("/v1/placements?timeout=50", json=body).raise_for_status().json()


def search(page, subject):
    page.get_by_role("searchbox").fill(subject)
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#explanation h2")).to_have_text(subject)


def funnel(page):
    rules, left = (page.locator(f".funnel .{part}").all_inner_texts() for part in ("rule", "left"))
    return list(zip(rules, left, strict=True))


@pytest.fixture
def cell(cell):
    cell.add_hosts(
        host("h1", rack="r10", zone="a"),
        host("h2", rack="r2", zone="a"),
        host("h3", rack="r2", zone="a"),
        host("h4", zone="b"),
    )
    cell.http.post("/v1/hosts/h3/cordon").raise_for_status()
    return cell


IN_ZONE_A = [{"attribute": "zone", "op": "=", "value": "a"}]


def test_the_heat_map_shows_every_host_by_any_attribute(cell, page):
    place(cell, "vm-1", vcpu=6)
    page.goto(cell.url)

    expect(page.locator(".domain h3 span")).to_have_text(["r2", "r10", "no rack"])
    expect(page.get_by_title("h1: ready, 75% allocated")).to_have_class("use-75")
    expect(page.get_by_title("h3: cordoned")).to_have_class("cordoned")
    expect(page.locator("#totals strong")).to_have_text(["3 of 4", "19%"])

    page.locator("#by").select_option("zone")
    expect(page.locator(".domain h3 span")).to_have_text(["a", "b"])
    page.reload()
    expect(page.locator(".domain h3 span")).to_have_text(["a", "b"])


def test_totals_are_in_readable_units_and_fit_a_narrow_window(cell, page):
    inventory = {"vcpu": 1968, "memory_mb": 3 * 2**20, "disk_gb": 500}
    cell.add_hosts({"name": "big", "inventory": inventory})
    place(cell, "vm-1", resources={"vcpu": 1, "memory_mb": 2**19, "disk_gb": 20})
    place(cell, "x" * 255, resources={"memory_mb": 3 * 2**20})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{cell.url}/#id={'x' * 255}")

    expect(page.locator("#totals small")).to_have_text(
        [
            "1 cordoned, 0 stale",
            "1 of 2K allocated",
            "0.5 of 3 TiB allocated",
            "20 of 500 GiB allocated",
        ]
    )
    expect(page.locator(".funnel")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_recent_failure_opens_as_a_funnel(cell, page):
    place(cell, "a", "b", vcpu=6, constraints=IN_ZONE_A)
    place(cell, "late", vcpu=4, constraints=IN_ZONE_A)
    page.goto(cell.url)
    page.locator(".failure", has_text="late").click()

    expect(page.locator(".verdict")).to_contain_text("no_capacityNot enough vcpu: needs 4")
    assert funnel(page) == [
        ("the fleet", "4 hosts"),
        ("zone = a", "3 hosts"),
        ("cordoned", "2 hosts"),
        ("vcpu", "0 hosts"),
    ]
    expect(page.locator("#explanation tr").nth(1).locator("td")).to_have_text(
        ["h1", "vcpu", "4", "2"]
    )
    page.get_by_role("link", name="Close", exact=True).click()
    expect(page.locator("#explanation")).to_be_hidden()


def test_a_success_is_a_funnel_too(cell, page):
    place(cell, "vm-1", "vm-2", constraints=IN_ZONE_A)
    page.goto(cell.url)
    search(page, "vm-2")

    expect(page.locator(".verdict")).to_have_text("placedvm-2 on h2")
    assert funnel(page) == [
        ("the fleet", "4 hosts"),
        ("rules and room", "2 hosts"),
        ("ranking", "1 host"),
    ]


def test_it_explains_what_has_no_funnel(cell, page):
    cell.http.put("/v1/quotas/small", json={"limits": {"vcpu": 1}}).raise_for_status()
    place(cell, "greedy", vcpu=2, project="small")
    place(cell, "forgotten", hold_s=0.01)
    cell.publish({"request_id": "garbled", "instance_ids": [7]}, b"\xc1")
    wait_until(lambda: sum(not e["type"].startswith("host.") for e in cell.events()) == 5)
    page.goto(cell.url)

    for subject, words in [
        ("greedy", "Project small is at its quota"),
        ("nobody", "There is no decision about nobody"),
        ("garbled", "invalid_request"),
        ("forgotten", "Not confirmed in time"),
    ]:
        search(page, subject)
        expect(page.locator("#explanation")).to_contain_text(words)
    expect(page.locator("#failures")).to_contain_text("An unreadable request")


def test_what_users_wrote_is_only_text(cell, page):
    cell.add_hosts(host(MARKUP, rack=MARKUP))
    in_rack = [{"attribute": "rack", "op": "=", "value": MARKUP}]
    place(cell, MARKUP, vcpu=99, project=MARKUP, constraints=in_rack)
    page.goto(f"{cell.url}/#{urlencode({'id': MARKUP})}")

    for part in ("#heatmap", "#failures", ".funnel", "#explanation table", "#explanation h2"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_it_asks_for_a_token_until_one_may_read(start_cell, page):
    tokens = [{"token": VIEWER, "role": "viewer"}, {"token": AGENT, "role": "agent", "host": "h1"}]
    page.goto(start_cell(workers=0, tokens=tokens).url)

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()

    for token, complaint in (("wrong", "token"), (AGENT, "agent")):
        sign_in(token)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        expect(page.locator("main")).to_be_hidden()
    sign_in(VIEWER)
    expect(page.get_by_text("There are no hosts yet")).to_be_visible()
    page.reload()
    expect(page.get_by_text("There are no hosts yet")).to_be_visible()
    assert VIEWER not in page.url


def test_it_says_when_it_is_out_of_date_and_recovers(start_cell, page, tmp_path):
    with RedisServer(tmp_path) as server:
        cell = start_cell(workers=0, redis_url=server.url)
        page.goto(cell.url)
        expect(page.get_by_text("There are no hosts yet")).to_be_visible()

        server.stop()
        page.clock.fast_forward(10_000)
        expect(page.get_by_role("alert")).to_contain_text("Trying again")

        server.start()
        cell.wait_ready()
        cell.add_hosts(host("h1"))
        page.clock.fast_forward(10_000)
        expect(page.locator(".hosts i")).to_have_count(1)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_ten_thousand_hosts_are_all_drawn_from_a_small_answer(start_cell, page):
    cell = start_cell(workers=0)
    cell.add_hosts(*(host(f"h{n:05}", rack=f"r{n // 40}", zone=f"z{n % 3}") for n in range(10_000)))
    assert len(cell.http.get("/v1/heatmap").content) < 200_000
    page.goto(cell.url)

    expect(page.locator(".domain")).to_have_count(250)
    page.locator("#by").select_option("zone")
    expect(page.locator(".domain")).to_have_count(3)
    expect(page.locator(".hosts i")).to_have_count(10_000)
