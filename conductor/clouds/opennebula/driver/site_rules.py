"""Site rules from a file, and the labels of a VM that they test."""

from pathlib import Path
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.elements import leaves
from conductor.files import loading
from conductor.files.report import Report
from scheduler_worker.contract import Rule
from scheduler_worker.contract.fields import Json, without
from scheduler_worker.contract.site import LABELS
from scheduler_worker.engine.state.rulebook import Rulebook

_KNOWN = ("project", "resources.vcpu", "resources.memory_mb")


def read(path: Path) -> Rulebook:
    """Raises BadInput, also for a rule that would not bind here as it does in a cell."""
    report, rules = Report(), []
    for entry in loading.entries(path, report):
        with report.at(entry.place):
            rules.append(rule := Rule.model_validate(without(("kind",), entry.data)))
            if rule.name is None:
                raise ValueError("name: is required")
            if rule.keep:
                raise ValueError("keep: oned does not describe the host that a VM leaves")
            for name in _tested(rule):
                if not name.startswith(LABELS) and name not in _KNOWN:
                    raise ValueError(f"when: here it tests labels.NAME or {', '.join(_KNOWN)}")
    report.check()
    return Rulebook(rules)


def labels(vm: Element, rulebook: Rulebook) -> Json:
    """Only those that are tested: a template may hold far more than a request takes."""
    tested = {name for rule in rulebook.rules for name in _tested(rule.record)}
    found = leaves(vm, vm.find("TEMPLATE"), vm.find("USER_TEMPLATE"))
    # Like OpenNebula's expressions, a rule sees the first of a repeated attribute.
    return {name: values[0] for name, values in found.items() if LABELS + name in tested}


def _tested(rule: Rule) -> set[str]:
    return {str(test.attribute) for part in rule.when for test in part.tests()}
