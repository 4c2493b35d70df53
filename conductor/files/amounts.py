"""An amount as a spreadsheet's cell has it: `64`, `500,5`, `1 024` or `64 GB`."""

import re
from decimal import Decimal
from typing import Any

_MIB_IN = {"m": 1, "g": 1024, "t": 1024**2}
_STORED_IN = {"memory_mb": "m", "disk_gb": "g"}
_SIZE = re.compile(r"(.*[0-9])\s*([mgt])(?:i?b|i)?", re.IGNORECASE)
NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,12})?([eE][-+]?[0-9]{1,2})?")
_GROUPED_OR_DECIMAL = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([.,'\u2019\s])[0-9]{3}(\1[0-9]{3})*((?!\1)[.,][0-9]+)?")


def amount(cell: Any, resource: str = "", scale: int = 1) -> float:
    """A bare number is multiplied by `scale`. Memory and disk may state a unit of their own."""
    text, factor = str(cell), Decimal(scale)
    if resource in _STORED_IN and (size := _SIZE.fullmatch(text)):
        text, factor = size[1], Decimal(_MIB_IN[size[2].lower()]) / _MIB_IN[_STORED_IN[resource]]
    if isinstance(cell, str):
        text = _plain(text)
    if not NUMBER.fullmatch(text):
        sizes = ", or a size such as 64 GB" if resource in _STORED_IN else ""
        raise ValueError(f"takes a number such as 2048 or 1.5{sizes}, not {cell!r:.60}")
    return float(Decimal(text) * factor)


def lacks_digits(cell: Any) -> bool:
    """A spreadsheet may save 262144 as 2.62E+05."""
    text = str(cell).replace(",", ".")
    return bool(NUMBER.fullmatch(text)) and int(Decimal(text).as_tuple().exponent) > 0


def _plain(text: str) -> str:
    """With a decimal point and no grouping, where only one reading is possible."""
    if _GROUPED_OR_DECIMAL.fullmatch(text):
        whole = re.sub("[.,]", "", text)
        raise ValueError(f"{text} is ambiguous; write {whole}, or {text}0 for the fraction")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    return text.replace(",", ".")
