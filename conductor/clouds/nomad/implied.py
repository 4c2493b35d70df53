"""What Nomad's servers add to a job as it is submitted: proxy tasks, and constraints."""

from collections.abc import Iterator

from conductor.clouds.nomad.records import Lifecycle, Rule, Service, Task, TaskGroup, TaskResources

_PROXY = TaskResources.model_validate({"CPU": 250, "MemoryMB": 128})
_BRIDGE_PLUGINS = ("bridge", "firewall", "host-local", "loopback", "portmap")


def tasks(group: TaskGroup) -> list[Task]:
    """The group's own, and one for each Connect sidecar or gateway that has none yet."""
    served = {task.kind.partition(":")[2] for task in group.tasks if "native" not in task.kind}
    drivers = {task.driver for task in group.tasks}
    driver = "podman" if "podman" in drivers and "docker" not in drivers else "docker"
    proxies = []
    for service in group.services:
        if _is_proxied(service) and service.name not in served:
            stated = service.connect.sidecar_task
            beside = service.connect.sidecar_service is not None
            proxy = {
                "Driver": (stated and stated.driver) or driver,
                "Resources": stated.resources if stated else _PROXY,
                "Lifecycle": Lifecycle.model_validate(
                    {"Hook": "prestart" * beside, "Sidecar": beside}
                ),
            }
            proxies.append(Task.model_validate(proxy))
    return [*group.tasks, *proxies]


def constraints(group: TaskGroup) -> Iterator[Rule]:
    """The agents and plugins that a node needs for the features that the group uses."""
    stated = {rule.l_target for rule in group.constraints}
    yield from (rule for rule in _defaults(group) if rule.l_target not in stated)
    services = [*group.services, *(service for task in group.tasks for service in task.services)]
    for service in services:
        if service.provider == "nomad":
            yield _rule("nomad.service_discovery", "=", "true")
            if service.checks:
                yield _at_least("nomad.version", "1.4.0")
        if _is_proxied(service):
            consul = _agent("consul", service.cluster)
            yield _at_least(f"{consul}.version", "1.8.0")
            yield _rule(f"{consul}.grpc", ">", "0")
    for task in group.tasks:
        own = {rule.l_target for rule in task.constraints}
        yield from (rule for rule in _consul(task.services) if rule.l_target not in own)
        for secret in task.secrets:
            yield _rule(f"plugins.secrets.{secret.provider}.version", "is_set")
        changes = [*task.templates, *([task.vault] if task.vault else [])]
        signals = {each.change_signal for each in changes if each.change_mode == "signal"}
        for signal in sorted({task.kill_signal, *signals} - {""}):
            yield _rule("os.signals", "set_contains", signal.upper())
        if task.resources.numa.get("Affinity", "none") != "none":
            yield _rule("kernel.name", "=", "linux")


def _defaults(group: TaskGroup) -> Iterator[Rule]:
    """Those that give way to a constraint of the group's own on the same attribute."""
    yield from _consul(group.services)
    if any(network.mode == "bridge" for network in group.networks):
        for plugin in _BRIDGE_PLUGINS:
            yield _at_least(f"plugins.cni.version.{plugin}", "0.4.0")
    for service in group.services:
        sidecar = service.connect.sidecar_service
        if sidecar and sidecar.proxy.get("TransparentProxy") is not None:
            yield _at_least("plugins.cni.version.consul-cni", "1.4.2")
            yield _at_least("nomad.version", "1.8.0-dev")
    for task in group.tasks:
        if task.vault:
            vault = _agent("vault", task.vault.cluster)
            yield _at_least(f"{vault}.version", "0.6.1" if vault == "vault" else "1.11.0")
        if task.schedule is not None:
            yield _at_least("nomad.version", "1.8.0-dev")


def _consul(services: list[Service]) -> Iterator[Rule]:
    for service in services:
        if service.provider != "nomad":
            yield _at_least(f"{_agent('consul', service.cluster)}.version", "1.8.0")


def _is_proxied(service: Service) -> bool:
    return service.connect.sidecar_service is not None or service.connect.gateway is not None


def _agent(name: str, cluster: str) -> str:
    return name if cluster in ("", "default") else f"{name}.{cluster}"


def _at_least(attribute: str, version: str) -> Rule:
    return _rule(attribute, "semver", f">= {version}")


def _rule(attribute: str, operand: str, value: str = "") -> Rule:
    fields = {"LTarget": f"${{attr.{attribute}}}", "Operand": operand, "RTarget": value}
    return Rule.model_validate(fields)
