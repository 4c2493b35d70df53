"""Takes a picture of each page, wide and narrow: `python -m tests.console.pictures FOLDER`.

`overview-wide.png` is `docs/console.png`.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.console.browsing import NARROW, WIDE, browser, sign_in, visit
from tests.console.scene import PAGES, scene
from tests.support.access import SECRETS
from tests.support.servers import RedisServer

KINDS = {
    "wide": {"viewport": WIDE},
    "narrow": {"viewport": NARROW, "has_touch": True, "is_mobile": True, "color_scheme": "dark"},
}


def main(folder):
    with (
        TemporaryDirectory() as data,
        RedisServer(Path(data)) as redis,
        scene(redis.url, racks=15, per_rack=20, cell="frankfurt") as cell,
        browser() as chromium,
    ):
        for kind, options in KINDS.items():
            tab = chromium.new_page(**options)
            tab.goto(cell.url)
            sign_in(tab, SECRETS["viewer"])
            for address in PAGES:
                visit(tab, address)
                name = address.partition("?")[0]
                tab.screenshot(path=folder / f"{name}-{kind}.png", full_page=True)


main(Path(sys.argv[1]))
