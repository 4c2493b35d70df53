"""The Lua scripts, each put together from its file and the libraries that it names."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple


class Script(NamedTuple):
    source: str
    sha: str


@cache
def script(name: str) -> Script:
    folder = files(__package__) / "lua"
    shebang, _, body = (folder / f"{name}.lua").read_text("utf-8").partition("\n")
    needs = re.match(r"-- needs: (.*)", body)
    libraries = ["store", *(needs[1].split() if needs else ())]
    parts = [(folder / "lib" / f"{library}.lua").read_text("utf-8") for library in libraries]
    source = "\n".join([shebang, *parts, body])
    return Script(source, sha1(source.encode(), usedforsecurity=False).hexdigest())
