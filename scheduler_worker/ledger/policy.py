"""The policy that a process decides by: its settings, or what the ledger has instead."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import entry_points
from typing import NoReturn

from scheduler_worker import plugins
from scheduler_worker.contract import site as records
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.engine.rules.registry import WEIGHERS
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.rulebook import Rulebook
from scheduler_worker.ledger import site
from scheduler_worker.runtime.settings import Settings, SettingsError


def policy_of(settings: Settings) -> Policy:
    """Raises SettingsError for a weigher that the engine does not have."""
    record = record_of(settings)
    try:
        check_policy(record)
    except InvalidRequestError as error:
        raise SettingsError(f"Bad settings: {error}") from None
    return _for_engine(record)


def record_of(settings: Settings) -> records.Policy:
    shared = records.Policy.model_fields.keys() & Settings.model_fields.keys()
    return records.Policy.model_construct(**{name: getattr(settings, name) for name in shared})


def governed(default: Policy, stored: site.Stored) -> Policy:
    """With the site's rules, and its policy in place of the default if it has one."""
    record = site.policy_in(stored)
    policy = _for_engine(record) if record else default
    return replace(policy, rulebook=Rulebook(site.rules_in(stored)))


def check_policy(record: records.Policy) -> None:
    """Raises InvalidRequestError for a name that this process cannot use."""
    built_in = [each.id for each in WEIGHERS]
    for field, group in (("filters", plugins.FILTERS), ("weighers", plugins.WEIGHERS)):
        for name in getattr(record, field):
            if field == "weighers" and name in built_in:
                raise InvalidRequestError(f"weighers: {name} is built in, and needs no naming")
            try:
                _load(group, name)
            except ImportError as error:
                raise InvalidRequestError(f"{field}: {error}") from None
    known = [*built_in, *record.weighers]
    if unknown := sorted((record.weights or {}).keys() - known):
        raise InvalidRequestError(
            f"weights: unknown weigher {unknown[0]!r}; known: {', '.join(known)}"
        )


def _for_engine(record: records.Policy) -> Policy:
    return Policy(
        strategy=record.strategy,
        weights=record.weights or None,
        max_builds=record.max_builds_per_host,
        max_attempts=record.max_attempts,
        grace_s=record.grace_s,
        max_reserved_hosts=record.max_reserved_hosts,
        priority_projects=record.priority_projects,
        filters=_plugins(plugins.FILTERS, record.filters),
        weighers=_plugins(plugins.WEIGHERS, record.weighers),
    )


def _plugins(group: str, names: Sequence[str]) -> dict[str, plugins.Plugin]:
    """One that cannot be loaded fails whenever it is asked, so the rest of the process works on."""
    found = {}
    for name in names:
        try:
            found[name] = _load(group, name)
        except ImportError as error:
            found[name] = partial(_missing, str(error))
    return found


def _missing(cause: str, vm: plugins.VM, hosts: plugins.Hosts) -> NoReturn:
    raise ImportError(cause)


def _load(group: str, name: str) -> plugins.Plugin:
    installed = entry_points(group=group)
    if name not in installed.names:
        others = ", ".join(sorted(installed.names)) or "none"
        raise ImportError(f"{name} is not installed; the entry points in {group} are: {others}")
    try:
        plugin: plugins.Plugin = installed[name].load()
    except (Exception, SystemExit) as error:
        raise ImportError(f"{name} cannot be loaded: {error!r:.300}") from error
    if not callable(plugin):
        raise ImportError(f"{name} is not a function")
    return plugin
