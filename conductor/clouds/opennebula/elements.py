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


def number(element: Element, path: str, default: int | None = None) -> Decimal:
    if default is not None and not text(element, path):
        return Decimal(default)
    found = required(element, path)
    if not _NUMBER.fullmatch(found):
        raise ValueError(f"{path}: takes a number, not {found!r:.60}")
    return Decimal(found)
