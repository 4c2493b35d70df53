"""Values of an XML element, with errors that name the field."""

import re
from decimal import Decimal
from xml.etree.ElementTree import Element

_NUMBER = re.compile(r"-?([0-9]{1,18}(\.[0-9]{0,18})?|\.[0-9]{1,18})")


def text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def required(element: Element, path: str) -> str:
    if found := text(element, path):
        return found
    raise ValueError(f"{path}: is required")


def ids(element: Element, path: str) -> list[str]:
    return [(each.text or "").strip() for each in element.iterfind(path)]


def number(element: Element, path: str, default: int | None = None) -> Decimal:
    if default is not None and not text(element, path):
        return Decimal(default)
    found = required(element, path)
    if not _NUMBER.fullmatch(found):
        raise ValueError(f"{path}: takes a number, not {found!r:.60}")
    return Decimal(found)


def leaves(*sections: Element | None) -> dict[str, list[str]]:
    """The values under each name, from the first section that has the name."""
    found: dict[str, list[str]] = {}
    for section in sections:
        if section is None:
            continue
        own: dict[str, list[str]] = {}
        for child in section:
            value = (child.text or "").strip()
            # Outside a template, an empty element is a list with nothing in it.
            if len(child) == 0 and (value or section.tag == "TEMPLATE"):
                own.setdefault(child.tag, []).append(value)
        found = own | found
    return found
