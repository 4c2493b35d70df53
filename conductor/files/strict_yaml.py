"""YAML that stops where the language would quietly change what someone typed."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from scheduler_worker.contract.limits import MAX_IMPORT_BYTES

# Below these keys a number can only be an amount, so 1.50 loses nothing by becoming 1.5.
_AMOUNTS = {"inventory", "resources", "limits", "weight", "heartbeat_s", "wait_s", "hold_s"}
_PLAIN_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]*)")
_BYTES_PER_NODE = 16
_TAG = "tag:yaml.org,2002:"


def documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each document with its first line. One that is a list is given item by item."""
    try:
        loader = yaml.SafeLoader(text)
        size = 0
        while loader.check_node():
            node: Any = loader.get_node()
            if (size := size + _check(node, {}, in_amounts=False)) > MAX_IMPORT_BYTES:
                raise ValueError(f"is over {MAX_IMPORT_BYTES >> 20} MiB with its aliases spelt out")
            for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
                if (document := loader.construct_document(item)) is not None:
                    yield item.start_mark.line + 1, document
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"is not YAML{where}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"is not YAML: {' '.join(str(error).split())}") from None


def _check(node: yaml.Node, sizes: dict[yaml.Node, int], *, in_amounts: bool) -> int:
    """Returns about how many bytes it stands for. Aliases let a few lines stand for billions."""
    if node in sizes:
        return sizes[node]
    size = sizes[node] = _BYTES_PER_NODE
    if isinstance(node, yaml.ScalarNode):
        _check_scalar(node, in_amounts=in_amounts)
        size += len(node.value)
    elif isinstance(node, yaml.SequenceNode):
        size += sum(_check(item, sizes, in_amounts=in_amounts) for item in node.value)
    else:
        keys = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"line {key.start_mark.line + 1}: a key must be plain text")
            name = str(key.value)
            if name in keys:
                raise ValueError(f"line {key.start_mark.line + 1}: the key {name!r} is given twice")
            keys.add(name)
            size += _check(key, sizes, in_amounts=False)
            size += _check(value, sizes, in_amounts=in_amounts or name.lower() in _AMOUNTS)
    sizes[node] = size
    return size


def _check_scalar(node: yaml.ScalarNode, *, in_amounts: bool) -> None:
    text = node.value
    match node.tag.removeprefix(_TAG):
        case "timestamp" | "value":
            # No record holds a date, and a bare = is our operator.
            node.tag = _TAG + "str"
            return
        case "bool" if text.lower() not in ("true", "false"):
            meaning = "true or false"
        case "int" if not _PLAIN_INTEGER.fullmatch(text):
            meaning = "a plain decimal number"
        case "float" if ":" in text or not (in_amounts or _keeps_its_spelling(text)):
            meaning = "a number in its shortest form"
        case _:
            return
    line = node.start_mark.line + 1
    raise ValueError(f'line {line}: {text} is ambiguous; write "{text}" for text, or {meaning}')


def _keeps_its_spelling(text: str) -> bool:
    try:
        return repr(float(text)) == text
    except ValueError:
        return False
