"""The patterns of `regex`, `glob` and `version` tests, and what they cost.

A cost is an estimate from above, in about microseconds, that follows from the text alone. So it is
known before any work is done, and is the same in every process.
"""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

import re2
from packaging.specifiers import InvalidSpecifier, SpecifierSet

PATTERN_OPS = ("regex", "glob", "version")

_REGEX_OPTIONS = re2.Options()
_REGEX_OPTIONS.log_errors = False
_REGEX_OPTIONS.never_capture = True
_REGEX_OPTIONS.max_mem = 1 << 20
_REGEX_TOKEN = re.compile(
    r"""
      \{ (?P<least>\d{1,4}) (?:,(?P<most>\d{0,4}))? \}
    | (?P<flags> \(\?[imsU-]*\) | \\Q\\E )
    | \\Q .*? (?:\\E|\Z)
    | \\[pPx] \{ [^}]* \} | \\[pP]. | \\.
    | \[ \^? \]? (?: \[:\^?[a-z]+:\] | \\. | [^\]] )* \]?
    | .
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_UNICODE_CLASS, _UNICODE_CLASS_AT_ONCE = 1200, 30
"""The instructions that RE2 makes of a class such as \\pL, and those that one character meets."""
_OPTIONAL_COPIES = re.compile(r",(\d{1,4})\}", re.ASCII)
_GLOB_RANGE = re.compile(r"(?=(.)-(.))", re.DOTALL)


class Pattern(NamedTuple):
    matches: Callable[[Any], object]
    """Takes text or, for `version`, a Version. The result is true if it matches."""
    per_value: float
    per_character: float

    def cost(self, values: int, characters: int) -> int:
        """Of matching this many values, which have this many characters in all."""
        return round(values * self.per_value + characters * self.per_character)


@lru_cache(maxsize=128)
def compiled(op: str, text: str) -> Pattern:
    """Raises ValueError. A pattern takes at most 1 MiB, so the cache is bounded too."""
    if op == "glob":
        glob = re.compile(fnmatch.translate(normalize("NFC", text)))
        return Pattern(glob.match, 0.5, len(text) / 300)
    if op == "regex":
        try:
            regex = re2.compile(text.encode(), _REGEX_OPTIONS)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise ValueError(f"value is not an RE2 regular expression: {cause}") from None
        # At worst, RE2 runs each of its instructions on each character.
        size = min(regex.programsize, _program_size(text, _UNICODE_CLASS_AT_ONCE))
        return Pattern(lambda value: regex.search(value.encode()), 4, size / 100)
    try:
        if not (allowed := SpecifierSet(text, prereleases=True)):
            raise InvalidSpecifier
    except InvalidSpecifier:
        raise ValueError(f'version takes a range such as ">=8.9,<9", not {text!r:.60}') from None
    return Pattern(allowed.contains, 5 + 3 * len(allowed) + len(text) / 50, 0)


@lru_cache(maxsize=1024)
def compile_cost(op: str, text: str) -> int:
    if op == "regex":
        # RE2 joins a run of optional parts, such as a{0,99}a?, in quadratic time.
        optional = text.count("?") + sum(map(int, _OPTIONAL_COPIES.findall(text)))
        return 50 + 5 * len(text) + 2 * _program_size(text, _UNICODE_CLASS) + optional**2 // 100
    if op == "version":
        return 50 + 2 * len(text)
    text = normalize("NFC", text)
    cost = 50 + 20 * len(text)
    if brackets := text.count("["):
        # Python scans ahead from every bracket, and spells out a range's characters one by one.
        spans = (min(ord(last), 0xFFFF) - ord(first) for first, last in _GLOB_RANGE.findall(text))
        cost += brackets * (len(text) // 10 + (30 if text.isascii() else 1000))
        cost += sum(span // 6 for span in spans if span > 0)
    return cost


def _program_size(regex: str, unicode_class: int) -> int:
    """About how many instructions RE2 makes of it: a counted repetition copies what it repeats."""
    size = last = 0
    group_starts: list[int] = []
    for token in _REGEX_TOKEN.finditer(regex):
        text = token[0]
        if token["least"]:
            least, most = int(token["least"]), int(token["most"] or 0)
            grown = last * max(least, most, 1) + 4 * max(most - least, 0)
            size, last = size + grown - last, grown
        elif token["flags"] or text in "*+?":
            size, last = size + 4, last + 4
        elif text == "(":
            group_starts.append(size)
        elif text == ")" and group_starts:
            last = size - group_starts.pop()
        else:
            classes = text.count("\\p") + text.count("\\P")
            last = 9 if text == "." else len(text.encode()) + unicode_class * classes
            last += 12 * (len(text) > 1)
            size += last
        size, last = min(size, 10**9), min(last, 10**9)
    return size
