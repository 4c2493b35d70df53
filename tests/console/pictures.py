"""Takes pictures of the console: `python -m tests.console.pictures [FOLDER]`.

It renews `docs/console.png`. Given a folder, it puts each page there, wide and narrow.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.console.browsing import NARROW, WIDE, browser, sign_in, visit
from tests.console.scene import PAGES, scene
from tests.support.access import SECRETS
from tests.support.servers import RedisServer

MANUAL = Path(__file__).parents[2] / "docs" / "console.png"
KINDS = {
    "wide": {"viewport": WIDE},
    "narrow": {"viewport": NARROW, "has_touch": True, "is_mobile": True, "color_scheme": "dark"},
}


def main(folder=None):
    def opened(kind):
        tab = chromium.new_page(**KINDS[kind])
        tab.goto(cell.url)
        sign_in(tab, SECRETS["viewer"])
        tab.locator("#page h1").wait_for()
        return tab

    with (
        TemporaryDirectory() as data,
        RedisServer(Path(data)) as redis,
        scene(redis.url, racks=15, per_rack=20, cell="frankfurt") as cell,
        browser() as chromium,
    ):
        opened("wide").screenshot(path=MANUAL, full_page=True)
        for kind in KINDS if folder else ():
            tab = opened(kind)
            for number, address in enumerate(PAGES):
                visit(tab, address)
                name = f"{number:02}-{address.partition('?')[0]}-{kind}.png"
                tab.screenshot(path=Path(folder, name), full_page=True)


main(*sys.argv[1:])
