"""The one place that reads files: from a path to its entries."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from conductor.files import host_rows, strict_yaml
from conductor.files.report import Entry, Report
from scheduler_worker.contract.fields import Json

Progress = Callable[[int], None]

_LISTS = {
    "hosts", "pools", "quotas", "instances", "rules", "policy", "requests", "items",
    "aggregates", "flavors", "hypervisors", "resource_providers", "server_groups", "servers",
}  # fmt: skip
_WRAPPERS = {"aggregate", "flavor", "job", "server", "server_group"}
_NOT_SPACE = re.compile(r"\S")
_LINES_PER_PROGRESS = 1000


def entries(path: Path, report: Report, on_progress: Progress | None = None) -> Iterator[Entry]:
    """The records of a file. A fault in its syntax goes to the report."""
    with report.at(str(path)):
        text, size = _read(path)
        reported = 0

        def advance(share: float) -> None:
            nonlocal reported
            if on_progress:
                on_progress(int(size * share) - reported)
            reported = int(size * share)

        match path.suffix.lower(), text.lstrip()[:1]:
            case _, "":
                raise ValueError("is empty")
            case ".jsonl" | ".ndjson", first if first != "[":
                yield from _json_lines(path, text, report, advance)
            case ".csv" | ".tsv", _:
                yield from _table(path, text, report)
            case ".yaml" | ".yml", _:
                for line, document in strict_yaml.documents(text):
                    yield from _unwrap(_at_line(path, line), document, report)
            case (".json", _) | (_, "{" | "["):
                for line, document in _json_documents(text):
                    yield from _unwrap(_at_line(path, line), document, report)
            case (".xml", _) | (_, "<"):
                yield from _elements(path, text)
            case _:
                raise ValueError("has no known format: name it .jsonl, .json, .yaml, .csv or .xml")
        advance(1)


def _read(path: Path) -> tuple[str, int]:
    try:
        content = path.read_bytes()
        return content.decode("utf-8-sig"), len(content)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


def _at_line(path: Path, line: int) -> str:
    return f"{path}, line {line}" if line > 1 else str(path)


def _distinct_keys(pairs: list[tuple[str, Any]]) -> Json:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is given twice")
    return record


_JSON = json.JSONDecoder(object_pairs_hook=_distinct_keys)


def _json_lines(
    path: Path, text: str, report: Report, advance: Callable[[float], None]
) -> Iterator[Entry]:
    lines = io.StringIO(text, newline=None).readlines()
    for number, line in enumerate(lines, 1):
        if number % _LINES_PER_PROGRESS == 0:
            advance(number / len(lines))
        if line.isspace():
            continue
        place = f"{path}, line {number}"
        with report.at(place):
            try:
                yield Entry(place, _JSON.decode(line.rstrip()))
            except json.JSONDecodeError as error:
                raise ValueError(f"is not JSON: {error.msg} at column {error.colno}") from None


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Several documents in a row are what a shell loop over a client's command leaves."""
    line, start, end = 1, 0, 0
    while following := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            document, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise ValueError(f"is not JSON at {where}: {error.msg}") from None
        yield line, document


def _unwrap(place: str, document: Any, report: Report, section: str = "") -> Iterator[Entry]:
    """The records of a document: itself, its items, or those of the lists that it names."""
    if isinstance(document, list):
        for number, item in enumerate(document, 1):
            yield Entry(f"{place}, {section or 'record'} #{number}", item, section)
    elif section or not _is_envelope(document):
        yield Entry(place, document, section)
    else:
        for key, content in document.items():
            if content and _is_paging(key):
                report.warn(place, f"{key} points to a further page, which this file lacks")
            elif content:
                yield from _unwrap(place, content, report, key.lower())


def _is_paging(key: Any) -> bool:
    return key == "next" or str(key).endswith("_links")


def _is_envelope(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    keys = {str(key).lower() for key in document if not _is_paging(key)}
    return bool(keys) and keys <= _LISTS | _WRAPPERS


def parse_xml(text: str | bytes) -> Element:
    try:
        root: Element = ElementTree.fromstring(text)
    except ParseError as error:
        raise ValueError(f"is not XML: {error}") from None
    except DefusedXmlException:
        raise ValueError("declares XML entities, which no export has") from None
    return root


def _elements(path: Path, text: str) -> Iterator[Entry]:
    root = parse_xml(text)
    for number, element in enumerate(root if root.tag.endswith("_POOL") else [root], 1):
        label = (element.findtext("ID") or "").strip() or f"#{number}"
        yield Entry(f"{path}, {element.tag} {label}", element, element.tag)


def _rows(text: str, delimiter: str, header_line: int) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(text, newline=None), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    start = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith("#"):
                yield start, cells
            start = header_line + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {start} is not CSV; check its quotes ({error})") from None


def _header(text: str) -> tuple[int, str, list[str]]:
    """The first line that some delimiter splits into a header. Lines above it are a title."""
    lines = io.StringIO(text[:100_000], newline=None).readlines()
    for with_resource, (index, line), delimiter in product(
        (True, False), enumerate(lines), ",;\t|"
    ):
        row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if host_rows.is_header(row, with_resource=with_resource):
            return index + 1, delimiter, [cell.strip() for cell in row]
    raise ValueError("has no header row with `name` and a resource such as vcpu or memory_mb")


def _table(path: Path, text: str, report: Report) -> Iterator[Entry]:
    header_line, delimiter, header = _header(text)
    host_rows.check_header(header)
    for line, row in _rows(text, delimiter, header_line):
        if row == header:
            continue
        place = f"{path}, line {line}"
        cells = list(zip(header, row, strict=False))
        if len(row) < len(header) or any(row[len(header) :]):
            report.error(place, f"the header has {len(header)} cells, and this row {len(row)}")
        elif stray := [cell for title, cell in cells if cell and not title]:
            report.error(place, f"{stray[0]!r} is in a column that has no title")
        else:
            yield Entry(place, {title: cell for title, cell in cells if title}, "row")
