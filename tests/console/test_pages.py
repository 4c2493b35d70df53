"""What each page says."""

import re
from datetime import date, timedelta

import pytest

from conductor import console
from tests.console.reading import html, links, plain, text, texts
from tests.console.scene import LONG, PAGES, scene
from tests.support.access import bearer, detail


@pytest.fixture(scope="module")
def cell(redis_server):
    with scene(redis_server.url) as cell:
        yield cell


def test_every_page_is_visited_and_is_for_readers_alone(cell):
    assert {each.partition("?")[0] for each in PAGES} == {
        "plan",
        *(page.__name__ for page in console.PAGES),
    }
    for page in PAGES:
        path = f"/v1/console/{page}"
        assert detail(cell.http.get(path, headers={"Authorization": ""}), 401)
        assert detail(cell.http.get(path, headers=bearer("agent")), 403)
        assert cell.http.get(path, headers=bearer("viewer")).headers["cache-control"] == "no-store"


def test_every_link_leads_to_a_page(cell):
    found = {link for page in PAGES for link in links(html(cell, page))}
    assert len(found) > 50
    assert [link for link in found if not cell.http.get(f"/v1/console/{link}").is_success] == []


def test_the_overview_names_all_that_stands_broken(cell):
    assert texts(html(cell, "overview"), "li", within="attention") == [
        "broken Group etcd of infra: etcd-1, etcd-2 share the rack r1",
        "overfull Host r3-h2 is overfull: 78 of 64 vcpu",
        "full Pool ceph-ssd: disk 100%, 4 of 4 TiB",
        "blocked The drain firmware finds no host for 1 VM",
        "preempted Request boot-cache awaits the release of spot-1",
        "stale Host r3-h4: reports that it is unhealthy, a fan has failed",
        "cordoned Host r2-h2: Firmware update",
        "cordoned Host r3-h3: Replacing a DIMM",
        "at quota Project ci: vcpu",
        "last audit VMs that are against a site rule: 1. See conductor audit",
    ]


def test_the_totals_have_the_pools_and_every_resource(cell):
    said = text(cell, "overview")
    assert said.startswith("Overview hosts ready 11 of 14 vcpu")
    assert "disk in pools 75% 8.61 of 11.38 TiB disk on hosts 0% 0 of 1.95 TiB" in said
    assert "gpu 25% 0.5 of 2 pcpu 15% 5 of 32 sriov_vf 100% 16 of 16" in said
    assert "ceph-ssd disk 100% 4 of 4 TiB ceph disk" in text(cell, "pools")


def test_a_vm_has_its_present_state_and_then_what_became_of_each_move(cell):
    page, vm = html(cell, "vm", name="web-1"), cell.client.instance("web-1")
    assert plain(page).startswith(
        f"VM web-1 moving Now Host {vm.host} Moving to {vm.moving_to.host}"
    )
    assert [each.split()[0] for each in texts(page, 'p class="verdict"')] == [
        *("moving", "aborted", "placed")
    ]
    assert "is against rule windows" in text(cell, "vm", name="exchange")
    assert "It was adopted, not placed" in text(cell, "vm", name="pinned")
    assert "holds nothing Now It is on no host" in text(cell, "vm", name="db-7")


def test_a_refusal_has_its_ids_whether_to_retry_and_a_funnel(cell):
    said = text(cell, "request", name="boot-train")
    assert said.startswith("Request boot-train Decision never_fits not retryable Not enough vcpu")
    assert said.endswith("2 VMs train-1 train-2")
    page = html(cell, "vm", name="db-7")
    assert re.search(r"no_capacity retryable .* \d\d:\d\d:\d\d UTC request boot-db-7", plain(page))
    assert texts(page, "li", within="funnel") == [
        "the fleet 14 hosts",
        "zone = a −9 5 hosts",  # noqa: RUF001
        "vcpu (host too small) −1 4 hosts",  # noqa: RUF001
        "vcpu −4 0 hosts",  # noqa: RUF001
    ]


def test_a_remedy_names_its_moves(cell):
    [moves] = (r["change"]["moves"] for r in cell.client.explain("db-7")[0]["outcome"]["remedies"])
    said = " ".join(f"{m['instance_id']} from {m['from']} to {m['to']}" for m in moves)
    assert f"moves {said}" in text(cell, "vm", name="db-7")


def test_failures_are_narrowed_by_project_reason_and_day(cell):
    def listed(**query):
        return texts(html(cell, "failures", **query), "a href")

    day = date.fromisoformat(cell.client.explain("db-7")[0]["outcome"]["time"][:10])
    assert listed() == ["db-7", "train-1 and 1 more", "runner-2"]
    assert listed(project="ci") == listed(reason="quota_exceeded") == ["runner-2"]
    assert listed(project="shop", day=day) == ["db-7"]
    for other in (day - timedelta(1), day + timedelta(1), date.min, date.max):
        assert listed(project="shop", day=other) == []


def test_a_waiting_request_is_in_view_with_its_reason(cell):
    for page in ("overview", "waiting", "request?name=boot-infer-2", "vm?name=infer-2"):
        assert "infer-2 waiting no_capacity Not enough gpu" in text(cell, page)


def test_kept_room_is_shown_where_it_is_missed(cell):
    kept = f"Room is kept on {LONG}: 4 vcpu, 300 GiB memory"
    for page in ("overview", "waiting", "vm?name=cache", "project?name=search"):
        assert kept in text(cell, page), page
    said = text(cell, "host", name=LONG)
    assert "Kept for waiting requests: 4 vcpu, 300 GiB memory cache waiting" in said
    assert f"{LONG} ready keeps room for a waiting request" in text(cell, "hosts")
    for page in ("host?name=r1-h1", "pool?name=ceph", "project?name=shop"):
        assert "is kept on" not in text(cell, page), page


def test_a_preempted_vm_and_the_request_that_named_it_lead_to_each_other(cell):
    said = text(cell, "vm", name="spot-1")
    assert "Now preempted Request boot-cache awaits its release" in said
    assert "Priority 0, preemptible" in said
    assert f"spot-1 on {LONG}, with 30 s to stop, for request boot-cache of priority 5" in said
    assert "300 GiB" not in said
    assert "spot-1 active preempted batch" in text(cell, "host", name=LONG)
    assert "It has preempted spot-1, not yet released" in text(cell, "request", name="boot-cache")


def test_an_operation_has_its_progress_and_why_a_vm_is_blocked(cell):
    assert "1 moved, 5 under way, 1 blocked waits for confirmations" in text(cell, "operations")
    assert texts(html(cell, "operations"), "tr")[1].startswith("web-1 ")
    assert "Blocked pinned" in text(cell, "operation", name="firmware")
    page = html(cell, "plan", name="firmware")
    assert "fits without <code>host = r2-h2</code>" in page
    assert "`" not in page


def test_a_host_a_project_a_group_and_the_rules_say_what_they_hold(cell):
    assert "infer-1 active ml 8 vcpu, 64 GiB memory, 0.5 gpu" in text(cell, "host", name=LONG)
    assert "vcpu quota 100% 4 of 4" in text(cell, "project", name="ci")
    assert "runner-2 quota_exceeded" in text(cell, "project", name="ci")
    assert "r1 etcd-1 etcd-2 r2 etcd-3" in text(cell, "group", project="infra", name="etcd")
    assert "When labels.os = windows Require licence = windows" in text(cell, "rules")


def test_a_host_and_a_vm_show_nodes_threads_and_devices(cell):
    page = html(cell, "host", name=LONG)
    assert re.findall(r'class="pinned">(\d+)', page) == ["0", "50", "1", "51", "2"]
    assert "16 of 64 pages of 1 GiB are in use" in plain(page)
    assert "firewall on 0, 1, 2, 50, 51" in plain(page)
    assert "0000:0b:00.0 gpu model = L4 0 50% infer-1 0.5" in plain(page)
    assert "pinned to 0, 50, 1, 51; emulator on 2; pages of 1 GiB" in text(
        cell, "vm", name="firewall"
    )
    assert "gpu 0.5 of 0000:0b:00.0" in text(cell, "vm", name="infer-1")


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        (" r1-h1 ", "host?name=r1-h1"),
        ("web-2", "vm?name=web-2"),
        ("db-7", "vm?name=db-7"),
        ("boot-infer-2", "request?name=boot-infer-2"),
        ("etcd", "group?project=infra&name=etcd"),
        ("infra/etcd", "group?project=infra&name=etcd"),
        ("shop", "project?name=shop"),
        ("ceph", "pool?name=ceph"),
        ("firmware", "operation?name=firmware"),
        ("r2", "hosts?by=rack&domain=r2"),
    ],
)
def test_a_whole_name_leads_to_its_page(cell, typed, found):
    assert cell.http.get("/v1/console/search", params={"q": typed}).headers["location"] == found


def test_part_of_a_name_lists_all_that_have_it(cell):
    assert texts(html(cell, "search", q="DB"), "tr")[1:] == ["r2-db host", "db-1 VM"]
    for nothing in ("a/b", "*", "[a-z]", "\\", "?", "..", "\x00", "x" * 4096):
        assert "Nothing has that name" in text(cell, "search", q=nothing)


@pytest.mark.parametrize(
    "page", ["host", "pool", "vm", "request", "operation", "plan", "group?project=infra"]
)
def test_a_page_about_nothing_says_so(cell, page):
    path = f"/v1/console/{page}{'&' if '?' in page else '?'}name=nobody"
    assert "nobody" in detail(cell.http.get(path), 404)


def test_an_unknown_page_is_named(cell):
    assert detail(cell.http.get("/v1/console/racks"), 404) == "The console has no page racks"
