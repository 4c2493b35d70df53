"""The Lua scripts: each is the shared constants, the libraries that it names, and its own file."""

import json
import re
from collections.abc import Iterator
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from scheduler_worker.ledger.constants import SHARED

_LUA = files(__package__) / "lua"


class Script(NamedTuple):
    source: str
    sha: str


@cache
def script(name: str) -> Script:
    shebang, _, body = (_LUA / f"{name}.lua").read_text("utf-8").partition("\n")
    libraries = dict.fromkeys(["store", *_needs(body)])
    constants = [f"local {key} = {_literal(value)}" for key, value in SHARED.items()]
    source = "\n".join([shebang, *constants, *map(_library, libraries), body])
    return Script(source, sha1(source.encode(), usedforsecurity=False).hexdigest())


def _needs(text: str) -> Iterator[str]:
    """The libraries that a file's first line names, each after those that it needs itself."""
    if line := re.match(r"-- needs: (.*)", text):
        for name in line[1].split():
            yield from (*_needs(_library(name)), name)


def _library(name: str) -> str:
    """lib/NAME.lua, followed by every file in the folder lib/NAME if there is one."""
    folder = _LUA / "lib" / name
    parts = sorted(folder.iterdir(), key=lambda file: file.name) if folder.is_dir() else []
    return "\n".join(file.read_text("utf-8") for file in (_LUA / "lib" / f"{name}.lua", *parts))


def _literal(value: int | str | tuple[str, ...]) -> str:
    """A tuple becomes a set."""
    if isinstance(value, tuple):
        return "{" + ", ".join(f"[{json.dumps(item)}] = true" for item in value) + "}"
    return json.dumps(value)
