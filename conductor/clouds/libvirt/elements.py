"""Values in libvirt's XML, with errors that name the element."""

from xml.etree.ElementTree import Element

from conductor.clouds.hardware import number_set
from conductor.files.report import field


def whole(element: Element | None, attribute: str = "") -> int:
    """An element's text or one of its attributes, in decimal or after `0x`."""
    if element is None:
        raise ValueError("an element is missing")
    text = (element.get(attribute) if attribute else element.text) or ""
    try:
        return int(text, 16 if "x" in text else 10)
    except ValueError:
        name = f"{element.tag} {attribute}".strip()
        raise ValueError(f"{name}: takes a whole number, not {text!r:.60}") from None


def kib(element: Element | None, attribute: str = "") -> int:
    """libvirt takes any unit, and always prints this one."""
    if element is not None and element.get("unit", "KiB") != "KiB":
        raise ValueError(f"{element.tag}: takes KiB, not {element.get('unit')!r:.60}")
    return whole(element, attribute)


def numbers(element: Element | None, attribute: str) -> set[int]:
    if element is None:
        return set()
    with field(f"{element.tag} {attribute}"):
        return number_set(element.get(attribute, ""))


def pci_address(domain: int, bus: int, slot: int, function: int) -> str:
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"
