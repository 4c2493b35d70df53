"""The console in a real browser: over TLS, under a path prefix, and with a viewer's token."""

import re
from urllib.parse import urlencode

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.console.browsing import NARROW, PROGRAM, WIDE, Proxy, browser, sign_in, visit
from tests.console.scene import LONG, MARKUP, PAGES, scene
from tests.support.access import SECRETS
from tests.support.servers import RedisServer
from tests.support.shorthand import ask, group, host, rule

pytestmark = pytest.mark.skipif(not PROGRAM, reason="needs Chromium or Chrome on PATH")

REFRESH_MS = 10_000
FINDINGS = """async () => {
    const options = {rules: {"target-size": {enabled: true}}, resultTypes: ["violations"]};
    const {violations} = await axe.run({...options, preload: false});
    return violations.flatMap(each => each.nodes.map(node => `${each.id}: ${node.html}`));
}"""
SPLIT_FIGURES = """() => [...document.querySelectorAll("#page td, #page b, #page strong")]
    .filter(each => /^[\\d,.%]+( .iB)?$/.test(each.textContent.trim()))
    .filter(each => {
        const range = new Range();
        range.selectNodeContents(each);
        return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
    })
    .map(each => each.textContent)"""


@pytest.fixture(scope="module")
def cell(redis_server):
    with scene(redis_server.url) as cell:
        yield cell


@pytest.fixture(scope="module")
def proxy(cell, tmp_path_factory):
    with Proxy(cell.url, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy


# One tab for all, as each new one costs seconds.
# Not for the whole session: Playwright holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def tab():
    with browser() as chromium:
        tab = chromium.new_page(ignore_https_errors=True, has_touch=True)
        tab.set_default_timeout(60_000)
        tab.clock.install()
        yield tab


@pytest.fixture
def page(tab, proxy):
    """The test fails if a script throws or the page breaks its own security policy."""
    faults = []

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    listeners = {"pageerror": lambda error: faults.append(error), "console": note}
    for event, listener in listeners.items():
        tab.on(event, listener)
    proxy.down = False
    proxy.open.set()
    tab.set_viewport_size(WIDE)
    if not tab.url.startswith(proxy.url):
        tab.goto(proxy.url)
    visit(tab, "overview")
    if tab.locator("#sign-in").is_visible():
        sign_in(tab, SECRETS["viewer"])
    expect(heading(tab)).to_have_text("Overview")
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def heading(page):
    return page.locator("#page h1")


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def findings(page):
    if page.evaluate("typeof axe") == "undefined":
        page.evaluate(AXE_SCRIPT)
    return page.evaluate(FINDINGS)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "colours"), [(WIDE, "light"), (NARROW, "dark")])
def test_every_page_fits_its_window_and_passes_the_accessibility_checker(page, size, colours):
    page.set_viewport_size(size)
    page.emulate_media(color_scheme=colours)
    for address in PAGES:
        visit(page, address)
        assert page.locator("#trouble").is_hidden(), address
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"], address
        assert page.evaluate(SPLIT_FIGURES) == [], address
        assert findings(page) == [], address


def test_the_checker_finds_a_planted_fault(page):
    visit(page, "rules")
    heading(page).evaluate("""heading => {
        heading.style.opacity = 0.2;
        heading.after(document.createElement("button"));
    }""")
    assert {each.partition(":")[0] for each in findings(page)} >= {"button-name", "color-contrast"}


def test_a_host_on_the_map_is_named_and_opened_by_keyboard_and_by_touch(page):
    visit(page, "map?order=name")
    page.get_by_role("link", name="r2", exact=True).focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    caption = page.evaluate("getComputedStyle(document.activeElement, '::after').content")
    assert caption.startswith('"r2-db: ready')
    page.keyboard.press("Enter")
    expect(heading(page)).to_have_text("Host r2-db")
    expect(heading(page)).to_be_focused()

    page.go_back()
    square = page.get_by_role("link", name="r3-h3: cordoned")
    assert square.bounding_box()["width"] >= 24
    square.tap()
    expect(heading(page)).to_have_text("Host r3-h3")


def test_a_search_ends_at_an_address_to_share_and_back_empties_the_box(page, proxy):
    search(page, "web-")
    expect(page.locator("#page td a")).to_have_text(["web-1", "web-2"])
    search(page, LONG)
    expect(heading(page)).to_have_text(f"Host {LONG}")
    assert page.url == f"{proxy.url}#host?name={LONG}"

    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("web-")
    page.go_back()
    expect(heading(page)).to_have_text("Overview")
    expect(page.get_by_role("searchbox")).to_have_value("")


@pytest.mark.parametrize(
    ("old", "title"), [("id=db-7", "VM db-7"), ("by=zone", "Map"), ("../export", "Overview")]
)
def test_an_address_that_names_no_page_still_opens(page, old, title):
    visit(page, old)
    expect(heading(page)).to_have_text(title)


def test_a_refresh_keeps_the_focus_and_a_choice_keeps_the_place(page, cell):
    visit(page, "failures")
    link = page.get_by_role("link", name="runner-2")
    link.focus()
    ask(cell, "latecomer", resources={"vcpu": 999})
    page.clock.fast_forward(REFRESH_MS)
    expect(page.locator(".failures a").first).to_have_text("latecomer")
    expect(link).to_be_focused()

    page.set_viewport_size(NARROW | {"height": 300})
    visit(page, "map")
    choice = page.locator("select[name=by]")
    choice.focus()
    page.evaluate("scrollTo(0, 150)")
    choice.select_option("zone")
    expect(page.locator(".domain .heading a")).to_have_count(2)
    expect(choice).to_be_focused()
    assert page.evaluate("scrollY") == 150

    page.reload()
    expect(choice).to_have_value("zone")


def test_in_an_outage_it_gives_the_age_of_what_it_shows_and_shows_nothing_else(page, proxy):
    visit(page, "vm?name=web-1")
    proxy.down = True
    page.clock.fast_forward(30 * REFRESH_MS)
    age = r"does not answer\. Trying again\. This is from \d\d:\d\d:\d\d UTC, [56] min ago"
    expect(page.get_by_role("alert")).to_have_text(re.compile(age))
    expect(heading(page)).to_have_text("VM web-1")
    assert findings(page) == []

    proxy.open.clear()
    search(page, "db-7")
    expect(page.get_by_role("status")).to_have_text("Loading…")
    expect(heading(page)).to_be_hidden()
    proxy.open.set()
    expect(page.get_by_role("alert")).to_have_text("The conductor does not answer. Trying again.")
    expect(page.locator("#page")).to_be_empty()

    proxy.down = False
    page.clock.fast_forward(REFRESH_MS)
    expect(heading(page)).to_have_text("VM db-7")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_what_users_wrote_is_only_text(page, cell):
    cell.client.put_host(host(MARKUP, {"rack": MARKUP}))
    in_rack = {"constraints": [rule("rack", MARKUP)], "groups": [group("affinity", MARKUP)]}
    cell.client.place({"instance_ids": [MARKUP], "resources": {"vcpu": 8}, **in_rack})
    cell.client.cordon(MARKUP, MARKUP)

    visit(page, "map")
    page.get_by_title(f"{MARKUP}: cordoned").click()
    expect(heading(page)).to_have_text(f"Host {MARKUP}")
    page.locator("td a", has_text=MARKUP).click()
    expect(heading(page)).to_have_text(f"VM {MARKUP}")
    expect(page.locator("#page img")).to_have_count(0)
    visit(page, f"request?{urlencode({'name': MARKUP + '!'})}")
    expect(page.get_by_role("alert")).to_contain_text(MARKUP)
    assert findings(page) == []


def test_the_longest_names_fit_a_phone(page, cell):
    name = "x" * 255
    cell.client.put_host(host(name, {"rack": name}, **{name: 1}))
    ask(cell, name, project=name, resources={name: 2}, constraints=[rule("rack", name)])
    page.set_viewport_size({"width": 320, "height": 700})
    for address in ("overview", "map", "hosts", f"host?name={name}", f"vm?name={name}"):
        visit(page, address)
        expect(page.locator("#page")).to_contain_text(name)
        assert page.evaluate("document.documentElement.scrollWidth") == 320, address


def test_after_signing_out_it_asks_for_a_token_until_one_may_read(page):
    visit(page, "pool?name=ceph")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    assert page.evaluate("sessionStorage.length") == 0

    for token, complaint in (("wrong", "token"), (SECRETS["agent"], "agent")):
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_contain_text(complaint)
        expect(page.locator("#page")).to_be_empty()
    assert findings(page) == []
    sign_in(page, SECRETS["viewer"])
    expect(heading(page)).to_have_text("Pool ceph")
    assert SECRETS["viewer"] not in page.url


def test_without_tokens_it_opens_at_once_and_outlasts_the_ledger(start_cell, page, tmp_path):
    with RedisServer(tmp_path) as server:
        cell = start_cell(workers=0, redis_url=server.url)
        page.goto(cell.url)
        expect(page.get_by_text("There are no hosts yet")).to_be_visible()
        expect(page.get_by_role("button", name="Sign out")).to_be_hidden()

        server.stop()
        page.clock.fast_forward(REFRESH_MS)
        expect(page.get_by_role("alert")).to_contain_text("Trying again")

        server.start()
        cell.wait_ready()
        cell.add_hosts(host("h1"))
        page.clock.fast_forward(REFRESH_MS)
        expect(page.locator(".squares a")).to_have_count(1)
        expect(page.get_by_role("alert")).to_be_hidden()
        page.goto("about:blank")
