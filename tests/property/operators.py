"""The contract's constraints, one host at a time. Like `reference`, it shares no code with us."""

import operator
import re
from fractions import Fraction

ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def meets(rule, attributes):
    if "any" in rule:
        return any(meets(part, attributes) for part in rule["any"])
    if "all" in rule:
        return all(meets(part, attributes) for part in rule["all"])
    if "not" in rule:
        return not meets(rule["not"], attributes)
    if rule["attribute"] not in attributes:
        return rule["op"] in ("!=", "not_in")
    return passes(attributes[rule["attribute"]], rule["op"], rule.get("value"))


def passes(has, op, wanted):
    items = wanted if isinstance(wanted, list) else [wanted]
    match op:
        case "exists":
            return True
        case "=" | "in":
            return any(equal(has, item) for item in items)
        case "!=" | "not_in":
            return not any(equal(has, item) for item in items)
        case "contains":
            return isinstance(has, list) and all(any(equal(h, i) for h in has) for i in items)
        case "glob":
            pattern = re.escape(wanted).replace(r"\*", ".*").replace(r"\?", ".")
            return any(re.fullmatch(pattern, text) for text in texts(has))
        case "regex":
            return any(re.search(wanted, text) for text in texts(has))
        case "version":
            bounds = re.findall(r"([<>]=?)([\d.]+)", wanted)
            found = version(has)
            return bool(found) and all(ORDER[side](found, version(v)) for side, v in bounds)
    return number(has) is not None and ORDER[op](number(has), number(wanted))


def equal(has, wanted):
    if isinstance(wanted, bool | str):
        return type(has) is type(wanted) and has == wanted
    return number(has) == number(wanted)


def number(value):
    try:
        return Fraction(str(value))
    except ValueError:
        return None


def texts(value):
    if isinstance(value, list):
        return value
    return [str(value).lower() if isinstance(value, bool) else str(value)]


def version(value):
    if re.fullmatch(r"\d+(\.\d+)*", str(value)):
        return [*map(int, str(value).split(".")), 0, 0][:3]
    return None
