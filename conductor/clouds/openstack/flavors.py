"""A flavor as resources and constraints, with the meaning that Nova gives its extra specs."""

import math
import re
from collections import Counter

from conductor.clouds.openstack.records import Flavor
from conductor.clouds.rules import (
    all_of,
    any_of,
    flatten,
    has_text,
    negate,
    text_order,
    unsupported,
    where,
)
from conductor.clouds.units import KIB
from conductor.files.report import Warn, field
from scheduler_worker.contract import Constraint, Spec

# A suffix numbers a group of requests that one provider must meet: resources1:VGPU.
_PLACEMENT_KEY = re.compile(r"(resources|trait)([\w-]*):(.+)")
_NUMERIC = {"=": ">=", "==": "=", "!=": "!=", ">=": ">=", "<=": "<="}
_TEXTUAL = ("s==", "s!=", "s<", "s<=", "s>", "s>=", "<in>", "<all-in>", "<or>")
# Extra specs that rule hosts out in Nova. Any other, such as a watchdog, only shapes the guest.
_NEEDS = {
    "CPU pinning": r"hw:(cpu_policy|cpu_thread_policy|emulator_threads_policy|cpu_realtime)",
    "NUMA placement": r"hw:numa_.*",
    "huge pages": r"hw:mem_page_size",
    "PCI passthrough": r"pci_passthrough:.*",
    "accelerators": r"accel:.*",
    "persistent memory": r"hw:pmem",
    "encryption": r"hw:(mem|ephemeral)_encryption",
    "host features": r"hw:(tpm_version|viommu_model|virtio_packed_ring|maxphysaddr_bits)",
}
_ASKS_NOTHING = ("shared", "share", "prefer", "false", "no", "off", "")


def spec(flavor: Flavor, warn: Warn) -> Spec:
    if flavor.extra_specs is None:
        warn("has no extra specs field; export with --long, or with compute API 2.61 or later")
    return Spec(
        resources=_resources(flavor), constraints=constraints(flavor.extra_specs or {}, warn)
    )


def _resources(flavor: Flavor) -> dict[str, float]:
    specs = flavor.extra_specs or {}
    amounts = {
        "pcpu" if specs.get("hw:cpu_policy") == "dedicated" else "vcpu": flavor.vcpus,
        "memory_mb": flavor.ram,
        "disk_gb": flavor.disk + flavor.ephemeral + math.ceil(flavor.swap / KIB),
    }
    stated: Counter[str] = Counter()
    for key, value in specs.items():
        if (match := _PLACEMENT_KEY.fullmatch(key)) and match[1] == "resources":
            if not value.isdecimal():
                raise ValueError(f"{key}: takes a whole number, not {value!r:.60}")
            stated[match[3].lower()] += int(value)
    if "pcpu" in stated:
        amounts.pop("vcpu", None)
    return {name: amount for name, amount in {**amounts, **stated}.items() if amount}


def constraints(specs: dict[str, str], warn: Warn) -> list[Constraint]:
    rules = []
    for key, value in specs.items():
        scope, _, rest = key.partition(":")
        with field(key):
            if match := _PLACEMENT_KEY.fullmatch(key):
                if match[2]:
                    warn(f"{key} applies to the whole host, not to one provider in it")
                if match[1] == "trait":
                    rules.append(_trait(match[3], value))
            elif scope == "capabilities" and rest:
                rules.append(_match(key.replace(":", "."), value))
            elif scope == "aggregate_instance_extra_specs" and rest:
                rules.append(_match(f"aggregate.{rest}", value))
            elif not rest and key not in ("group_policy", "hide_hypervisor_id"):
                rules.append(_match(f"aggregate.{key}", value))
            elif (key, value) != ("hw:cpu_policy", "shared"):
                warn(f"{_need(key, value) or f'{key}={value}'} is not honoured")
    return flatten(rules)


def unmodelled(flavor: Flavor) -> list[Constraint]:
    """One for each need without which Nova would not build the server, and that we cannot check."""
    needs = (_need(key, value) for key, value in (flavor.extra_specs or {}).items())
    return [unsupported(need) for need in needs if need]


def _need(key: str, value: str) -> str | None:
    for feature, keys in _NEEDS.items():
        if re.fullmatch(keys, key) and value.lower() not in _ASKS_NOTHING:
            return f"{key}={value} ({feature})"
    return None


def _trait(name: str, value: str) -> Constraint:
    if value not in ("required", "forbidden"):
        raise ValueError(f"takes required or forbidden, not {value!r:.60}")
    has_it = where("traits", "contains", name)
    return has_it if value == "required" else negate(has_it)


def _match(attribute: str, requirement: str) -> Constraint:
    """Text tests are patterns, because those also match any one of an attribute's values."""
    op, *words = requirement.split() or [""]
    if op not in _NUMERIC and op not in _TEXTUAL:
        return has_text(attribute, requirement)
    if not words:
        raise ValueError(f"{op} needs an operand")
    match op:
        case "s==":
            return has_text(attribute, words[0])
        case "s!=":
            return any_of(*(text_order(attribute, side, words[0]) for side in "<>"))
        case "s<" | "s<=" | "s>" | "s>=":
            return text_order(attribute, op[1:], words[0])
        case "<in>":
            return where(attribute, "regex", re.escape(words[0]))
        case "<all-in>":
            return all_of(*(where(attribute, "regex", re.escape(word)) for word in words))
        case "<or>":
            return any_of(*(has_text(attribute, word) for word in words[::2]))
    number = _number(op, words[0])
    if op == "!=":
        return any_of(where(attribute, "<", number), where(attribute, ">", number))
    return where(attribute, _NUMERIC[op], number)


def _number(op: str, word: str) -> float:
    try:
        return int(word) if word.isdecimal() else float(word)
    except ValueError:
        raise ValueError(f"{op} takes a number, not {word!r:.60}; s== compares text") from None
