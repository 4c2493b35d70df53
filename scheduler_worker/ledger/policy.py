"""The policy that a process decides by."""

from scheduler_worker.engine.rules.registry import WEIGHERS
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.runtime.settings import Settings, SettingsError


def policy_of(settings: Settings) -> Policy:
    """Raises SettingsError for a weigher that the engine does not have."""
    known = [each.id for each in WEIGHERS]
    if unknown := sorted((settings.weights or {}).keys() - known):
        raise SettingsError(
            f"Bad settings: weights: unknown weigher {unknown[0]!r}; known: {', '.join(known)}"
        )
    return Policy(
        strategy=settings.strategy,
        weights=settings.weights or None,
        max_builds=settings.max_builds_per_host,
        max_attempts=settings.max_attempts,
    )
