"""What an operator lays down for a whole cell: site rules and the policy."""

from typing import Annotated, Any, Self, get_args

from pydantic import Field, model_validator

from scheduler_worker.contract import limits
from scheduler_worker.contract.constraints import Constraint, Constraints, Preferences, spell
from scheduler_worker.contract.fields import Name, Record, Reply, Seconds, Text, without
from scheduler_worker.contract.requests import Action, Keep, Strategy

LABELS, RESOURCES = "labels.", "resources."
ACTIONS = get_args(Action)

Count = Annotated[int, Field(strict=True, ge=1, le=limits.MAX_AMOUNT)]
NotNegative = Annotated[float, Field(strict=True, ge=0, le=limits.MAX_AMOUNT)]
Plugins = Annotated[list[Name], Field(max_length=limits.MAX_PLUGINS)]


class Rule(Record):
    """A site rule. It binds every decision about the VMs that meet its `when`."""

    name: Name | None = None
    description: Text = ""
    when: Constraints = Field(default_factory=list)
    """Tests of the VM: `project`, `action`, `labels.NAME` and `resources.NAME`."""
    require: Constraints = Field(default_factory=list)
    prefer: Preferences = Field(default_factory=list)
    keep: Keep = Field(default_factory=list)
    """The host attributes that a move or resize may not change; `pools` is the VM's pools."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(("violations", "violators", "warnings"), data)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        if not (self.require or self.prefer or self.keep):
            raise ValueError("a rule needs require, prefer or keep")
        if len(self.canonical().encode()) > limits.MAX_RULE_BYTES:
            raise ValueError(f"a rule takes at most {limits.MAX_RULE_BYTES} bytes as JSON")
        parts = (*self.when, *self.require, *self.prefer)
        if sum(1 for part in parts for _ in part.tests()) > limits.MAX_RULE_TESTS:
            raise ValueError(f"a rule takes at most {limits.MAX_RULE_TESTS} tests")
        for part in self.when:
            for test in part.tests():
                _check_when(test)
        return self


def _check_when(test: Constraint) -> None:
    """A misspelt test would never hold, and its rule would bind nothing."""
    name = str(test.attribute)
    is_named = name.startswith((LABELS, RESOURCES)) and name not in (LABELS, RESOURCES)
    if not is_named and name not in ("project", "action"):
        raise ValueError(f"when: tests project, action, labels.NAME or resources.NAME, not {name}")
    if name == "action" and test.op in ("=", "!=", "in", "not_in"):
        for value in test.value if isinstance(test.value, list) else [test.value]:
            if value not in ACTIONS:
                raise ValueError(f"when: the actions are {spell([*ACTIONS])}, not {spell(value)}")


class RuleReport(Reply):
    """The answer to storing a rule. It has the rule's own fields too."""

    name: str
    violations: int
    """How many VMs are on hosts that the rule does not allow them."""
    violators: list[str]
    """The first few of them."""
    warnings: list[str]


class Policy(Record):
    """How the whole cell decides. A field that is left out has its default."""

    strategy: Strategy = "spread"
    weights: dict[Name, NotNegative] | None = Field(None, max_length=limits.MAX_LIST)
    max_builds_per_host: Count | None = None
    max_attempts: Count = 3
    penalty_s: NotNegative = 600
    grace_s: Seconds = 30
    """What a preempted VM is given to shut down."""
    max_reserved_hosts: Annotated[int, Field(strict=True, ge=0, le=limits.MAX_AMOUNT)] | None = None
    """On how many hosts one project may have room kept. By default a tenth, and at least 8."""
    priority_projects: list[Name] | None = Field(None, max_length=limits.MAX_LIST)
    """If given, the only projects that may preempt, or ask at a priority above 0."""
    filters: Plugins = Field(default_factory=list)
    weighers: Plugins = Field(default_factory=list)
    """With `filters`, the site's own: the names of entry points."""

    @model_validator(mode="before")
    @classmethod
    def _read_back(cls, data: Any) -> Any:
        return without(("stored",), data)


class PolicyStatus(Reply):
    stored: bool
    """If false, each process follows its own settings, and these are one conductor's."""
    strategy: str
    weights: dict[str, float] | None
    max_builds_per_host: int | None
    max_attempts: int
    penalty_s: float
    grace_s: float = 30
    max_reserved_hosts: int | None = None
    priority_projects: list[str] | None = None
    filters: list[str]
    weighers: list[str]
