"""Pages about cells that are large, odd or out of order."""

import re

from conductor.console.rendering import address
from scheduler_worker.ledger import presence
from tests.console.reading import html, links, plain, text, texts
from tests.console.scene import MARKUP
from tests.support.hardware import node
from tests.support.servers import wait_until
from tests.support.shorthand import adopt, ask, ask_at_once, group, host, hosts, park, request, rule


def named(markup):
    return [row.split()[0] for row in texts(markup, "tr")[1:]]


def test_racks_and_hosts_are_ranked_with_their_figures(start_cell):
    cell = start_cell(workers=0)
    used = {"a": (91, "r10"), "b": (96, "r10"), "c": (100, "r2"), "d": (99.5, "r2"), "e": (5, "r1")}
    cell.add_hosts(*(host(name, {"rack": rack}, vcpu=100) for name, (_, rack) in used.items()))
    cell.add_hosts(host("f", gpu=1))
    for name, (vcpu, _) in used.items():
        adopt(cell, f"on-{name}", name, {"vcpu": vcpu})
    cell.client.cordon("e", "a bad disk")

    page = html(cell, "map")
    assert "r2 vcpu 99% r10 vcpu 93% r1 vcpu 5% no rack gpu 0%" in plain(page)
    assert re.findall(r'class="([\w-]+)" title="(\w)', page) == [
        *(("use-100", "c"), ("use-95", "d"), ("use-95", "b"), ("use-90", "a")),
        *(("cordoned", "e"), ("use-0", "f")),
    ]
    assert "r1 vcpu 5% r2 vcpu 99% r10" in text(cell, "map", order="name")
    assert named(html(cell, "hosts")) == list("cdbaef")
    assert named(html(cell, "hosts", resource="vcpu", order="emptiest")) == list("eabdcf")
    assert named(html(cell, "hosts", by="rack", domain="r10")) == ["b", "a"]
    assert named(html(cell, "hosts", by="rack")) == ["f"]
    assert texts(html(cell, "hosts", state="cordoned"), "tr")[1:] == [
        "e cordoned a bad disk r1 1 vcpu 5% 5 of 100"
    ]


def test_a_long_list_comes_in_parts(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*hosts(60))
    first = html(cell, "hosts", order="name", state="ready")
    assert links(first)[-1] == "hosts?state=ready&order=name&start=50"
    both = named(first) + named(html(cell, links(first)[-1]))
    assert both == sorted(each["name"] for each in hosts(60))
    assert "51 to 60 of 60" in text(cell, "hosts", start=500)


def test_a_queued_request_is_found_and_says_that_it_has_no_worker(start_cell):
    cell = start_cell(workers=0)
    presence.forget_workers(cell.ledger)
    cell.client.submit(request("vm-1", request_id="boot-1"))

    for typed in ("boot-1", "vm-1"):
        found = cell.http.get("/v1/console/search", params={"q": typed}, follow_redirects=True)
        assert "vm-1 queued No worker has decided it yet" in plain(found.text)
    assert "no workers" in text(cell, "overview")
    assert "0 waiting, 1 queued" in text(cell, "overview")


def test_a_refusal_stays_listed_after_many_selections(cell):
    cell.add_hosts(host("h1", vcpu=3000))
    ask(cell, "refused", resources={"vcpu": 9000})
    for batch in range(3):
        ask_at_once(cell, [request(f"vm-{batch}-{number}") for number in range(700)])
    for page in ("overview", "failures", "project?name=default"):
        assert "refused never_fits" in text(cell, page)


def test_each_end_of_a_claim_has_its_own_word(cell):
    cell.add_hosts(*hosts(2))
    ask(cell, "vm")
    for action, fields in (("move", {}), ("resize", {"resources": {"vcpu": 2}})):
        cell.client.confirm("vm", ask(cell, "vm", action=action, **fields)["request_id"])
    ask(cell, "vm", action="resize", resources={"vcpu": 3})

    def verdicts():
        return [each.split()[0] for each in texts(html(cell, "vm", name="vm"), 'p class="verdict"')]

    assert verdicts() == ["resizing", "resized", "moved", "placed"]
    cell.client.release("vm")
    assert verdicts() == ["claimed", "claimed", "claimed", "placed"]


def test_a_rebalance_has_its_progress_and_the_reason_for_each_move(cell):
    cell.add_hosts(*hosts(2))
    for number in range(6):
        adopt(cell, f"vm-{number}", "h1")
    cell.client.start_operation({"operation_id": "even", "kind": "rebalance", "at_once": 1})
    [move] = wait_until(
        lambda: [m for m in cell.client.operation("even").moves if m.state == "claimed"]
    )

    progress = "even running rebalance of 2 hosts 0 moved, 1 under way, and more to be planned"
    assert progress in text(cell, "overview")
    assert "Goal balance" in text(cell, "operation", name="even")
    assert cell.client.operation_plan("even")["why"][0] in text(cell, "plan", name="even")
    note = cell.client.explain(move.claim)[0]["request"]["note"]
    assert note in text(cell, "vm", name=move.instance_id)


def test_a_choice_of_least_waste_says_what_it_spared(cell):
    cell.add_hosts(host("full", vcpu=4), host("exact", vcpu=4), host("spare", vcpu=5))
    adopt(cell, "old", "full", {"vcpu": 4})
    ask(cell, "vm", strategy="least-waste")
    assert text(cell, "vm", name="vm").count("It spares room for VMs of vcpu 4") == 1


def test_a_lack_on_a_node_is_spelt_in_gib(cell):
    cell.add_hosts(host("h1", memory_mb=8192) | {"numa": [node(n, memory_mb=4096) for n in (0, 1)]})
    ask(cell, "vm", resources={"memory_mb": 6144}, numa={})
    said = text(cell, "vm", name="vm")
    assert "h1 (needs 6 GiB, has at most 4 GiB on a node)" in said
    assert "h1 memory_mb on one NUMA node 6 GiB at most 4 GiB on a node" in said


def test_it_explains_what_has_no_funnel(cell):
    cell.add_hosts(host("h1"))
    ask(cell, "forgotten", hold_s=0.01)
    cell.publish({"request_id": "garbled", "instance_ids": [7]}, b"\xc1")
    wait_until(lambda: sum(not e["type"].startswith("host.") for e in cell.events()) == 4)

    assert "expired Not confirmed in time, and lost h1" in text(cell, "vm", name="forgotten")
    assert "invalid_request not retryable" in text(cell, "request", name="garbled")
    assert "An unreadable request" in text(cell, "failures")


def test_what_users_wrote_is_text_on_every_page_that_links_lead_to(cell):
    odd, mine = f"`{MARKUP}`", {"project": MARKUP, "labels": {MARKUP: MARKUP}}
    cell.client.put_pool({"name": MARKUP, "inventory": {"disk_gb": 1}})
    stock = {"vcpu": 2, MARKUP: 1}
    cell.add_hosts(host(MARKUP, {"rack": MARKUP, MARKUP: [odd]}, [MARKUP], **stock))
    cell.client.put_rule({"name": MARKUP, "description": MARKUP, "keep": [MARKUP]})
    mine |= {"groups": [group("affinity", MARKUP)], "constraints": [rule("rack", MARKUP)]}
    size = {"resources": {MARKUP: 1, "disk_gb": 1}}
    cell.client.place(request("", instance_ids=[MARKUP], warnings=[odd], **mine | size))
    cell.client.place(request("", instance_ids=[".."], request_id=MARKUP, **mine | size))
    park(cell, "later", **mine | size)
    drain = {"operation_id": MARKUP, "kind": "drain", "hosts": [MARKUP], "reason": MARKUP}
    cell.client.start_operation(drain)

    seen, to_see = set(), {"overview", "rules", "projects", address("search", q=MARKUP)}
    while to_see:
        seen.add(page := to_see.pop())
        markup = html(cell, page)
        assert "<img" not in markup, page
        assert "&amp;lt;" not in markup, page
        to_see |= set(links(markup)) - seen
    kinds = {page.partition("?")[0] for page in seen}
    assert kinds >= {"host", "pool", "vm", "request", "group", "project", "operation", "plan"}


def test_ten_thousand_hosts_are_all_on_the_map(start_cell):
    cell = start_cell(workers=0)
    cell.add_hosts(*(host(f"h{n:05}", {"rack": f"r{n // 40}"}) for n in range(10_000)))
    assert len(cell.http.get("/v1/heatmap").content) < 200_000
    for by in ("rack", "host"):
        assert html(cell, "map", by=by).count('href="#host?') == 10_000
    assert len(html(cell, "overview")) < 200_000
