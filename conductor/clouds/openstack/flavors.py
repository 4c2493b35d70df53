"""A flavor as resources and constraints, with the meaning that Nova gives its extra specs."""

import math
import re
from collections import Counter, defaultdict
from itertools import starmap

from conductor.clouds.openstack import devices, guests
from conductor.clouds.openstack.records import Flavor, PciAlias
from conductor.clouds.rules import (
    all_of,
    any_of,
    flatten,
    has_text,
    text_order,
    unsupported,
    where,
)
from conductor.clouds.units import KIB
from conductor.files.report import Warn, field
from scheduler_worker.contract import Constraint, Spec
from scheduler_worker.contract.hardware import Numa, check_amounts

# A suffix numbers a group of requests that one provider must meet: resources1:VGPU.
_PLACEMENT_KEY = re.compile(r"(resources|trait)([\w-]*):(.+)")
_NUMERIC = {"=": ">=", "==": "=", "!=": "!=", ">=": ">=", "<=": "<="}
_TEXTUAL = ("s==", "s!=", "s<", "s<=", "s>", "s>=", "<in>", "<all-in>", "<or>")
# Extra specs that rule hosts out in Nova. Any other, such as a watchdog, only shapes the guest.
_NEEDS = {
    "accelerators": r"accel:.*",
    "persistent memory": r"hw:pmem",
    "encryption": r"hw:(mem|ephemeral)_encryption",
    "host features": r"hw:(tpm_version|viommu_model|virtio_packed_ring|maxphysaddr_bits)",
}
_ASKS_NOTHING = ("false", "no", "off", "")
_SIBLINGS = "HW_CPU_HYPERTHREADING"


def spec(flavor: Flavor, aliases: list[PciAlias], warn: Warn) -> Spec:
    """With a constraint that no host passes for each need that we cannot check."""
    if flavor.extra_specs is None:
        warn("has no extra specs field; export with --long, or with compute API 2.61 or later")
    specs = flavor.extra_specs or {}
    by_alias, needs = devices.by_alias(specs, aliases)
    resources = _resources(flavor)
    for each in by_alias:
        resources[each.kind] += each.amount
    numa = guests.numa(specs)
    if not guests.is_even(specs, flavor.vcpus):
        numa, needs = None, [*needs, guests.UNEVEN]
    rules, unlike = devices.rules([*by_alias, *in_groups(specs)], numa is not None, warn)
    needs += unlike
    for need in needs:
        warn(f"{need} is not honoured")
    needs += filter(None, starmap(_need, specs.items()))
    check_amounts(Numa.model_validate(numa) if numa else None, {}, resources)
    return Spec(
        resources=dict(+resources),
        constraints=[*constraints(specs, warn), *map(unsupported, needs)],
        numa=numa,
        devices=rules,
    )


def _resources(flavor: Flavor) -> Counter[str]:
    specs = flavor.extra_specs or {}
    pinned = flavor.vcpus if specs.get("hw:cpu_policy") == "dedicated" else 0
    pinned += len(guests.pinned(specs, flavor.vcpus))
    amounts = {
        "vcpu": flavor.vcpus - pinned,
        "pcpu": pinned,
        "memory_mb": flavor.ram,
        "disk_gb": flavor.disk + flavor.ephemeral + math.ceil(flavor.swap / KIB),
    }
    stated: Counter[str] = Counter()
    for amounts_of_group in _groups(specs).values():
        stated.update(amounts_of_group)
    if stated["pcpu"]:
        # Stated, it includes the emulator's CPU, which `numa` asks for here.
        amounts["vcpu"], stated["pcpu"] = 0, stated["pcpu"] - guests.isolates_emulator(specs)
    return Counter({**amounts, **stated})


def _groups(specs: dict[str, str]) -> dict[str, dict[str, int]]:
    """The stated resources, by the suffix of their group."""
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for key, value in specs.items():
        if (match := _PLACEMENT_KEY.fullmatch(key)) and match[1] == "resources":
            if not value.isdecimal():
                raise ValueError(f"{key}: takes a whole number, not {value!r:.60}")
            found[match[2]][match[3].lower()] = int(value)
    return found


def _of_devices(specs: dict[str, str]) -> set[str]:
    """The numbered groups that ask only for devices."""
    groups = _groups(specs).items()
    return {suffix for suffix, amounts in groups if suffix and all(map(devices.is_kind, amounts))}


def in_groups(specs: dict[str, str]) -> list[devices.Asked]:
    """The devices that `resources` keys ask for, each with the traits of its numbered group."""
    traits, of_devices = defaultdict(list), _of_devices(specs)
    for key, value in sorted(specs.items()):
        match = _PLACEMENT_KEY.fullmatch(key)
        if match and match[1] == "trait" and match[2] in of_devices:
            with field(key):
                traits[match[2]].append(_trait(match[3], value))
    return [
        devices.Asked(kind, amount, traits[suffix])
        for suffix, amounts in _groups(specs).items()
        for kind, amount in amounts.items()
        if amount and devices.is_kind(kind)
    ]


def constraints(specs: dict[str, str], warn: Warn) -> list[Constraint]:
    rules, of_devices = [], _of_devices(specs)
    for key, value in specs.items():
        scope, _, rest = key.partition(":")
        with field(key):
            if match := _PLACEMENT_KEY.fullmatch(key):
                if match[2] in of_devices:
                    continue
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
            elif (key, value) == ("hw:cpu_thread_policy", "isolate"):
                # Where we would leave a thread's siblings idle, Nova wants a host without any.
                rules.append(devices.trait(_SIBLINGS, is_required=False))
            elif not (guests.KEYS.fullmatch(key) or key in (devices.ALIASES, devices.POLICY)):
                warn(f"{_need(key, value) or f'{key}={value}'} is not honoured")
    return flatten(rules)


def _need(key: str, value: str) -> str | None:
    for feature, keys in _NEEDS.items():
        if re.fullmatch(keys, key) and value.lower() not in _ASKS_NOTHING:
            return f"{key}={value} ({feature})"
    return None


def _trait(name: str, value: str) -> Constraint:
    if value not in ("required", "forbidden"):
        raise ValueError(f"takes required or forbidden, not {value!r:.60}")
    return devices.trait(name, is_required=value == "required")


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
