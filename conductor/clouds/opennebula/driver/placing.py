"""One call: each waiting VM in turn gets a host, a system datastore and networks, or a reason.

oned has already applied permissions and requirements. The engine judges CPU, memory and site
rules, and chooses among the hosts that OpenNebula's own rules leave and its rank puts first.
"""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from conductor.clouds.opennebula.driver import groups, waiting
from conductor.clouds.opennebula.driver.cloud import Cloud
from conductor.clouds.opennebula.driver.engine import Engine
from conductor.clouds.opennebula.driver.options import Options
from conductor.clouds.opennebula.driver.plan import Action, Plan
from conductor.clouds.opennebula.driver.supplies import ShortageError
from conductor.clouds.opennebula.driver.waiting import Vm
from conductor.clouds.opennebula.elements import text
from conductor.files.report import explain


def place(call: Element, options: Options) -> Plan:
    return _Placer(call, options).run()


class _Placer:
    def __init__(self, call: Element, options: Options) -> None:
        self._options, self._plan = options, Plan()
        self._cloud = Cloud(call, self._plan.warnings.append)
        self._engine = Engine(self._cloud.hosts, options)
        self._waiting = {vm.id: vm for vm in self._read_vms(call)}
        self._roles, self._whereabouts = groups.roles_by_vm(call), groups.whereabouts(call)
        self._given: dict[str, str] = {}
        """The host that this call has given each VM."""

    def run(self) -> Plan:
        for vm in sorted(self._waiting.values(), key=lambda vm: -vm.priority):
            if vm.id in self._waiting:
                self._decide(vm)
        return self._plan

    def _decide(self, vm: Vm) -> None:
        """Affined VMs that have no host to join yet go to one host, all of them or none."""
        role = self._roles.get(vm.id)
        anchors = role.anchors(self._waiting, self._whereabouts) if role else set()
        party = [self._waiting.pop(vm.id)]
        if role and not anchors:
            affined = sorted(role.together & self._waiting.keys(), key=int)
            party += map(self._waiting.pop, affined)
        before = len(self._plan.actions)
        try:
            reason = self._place(party, anchors)
        except Exception as error:
            # Failing the call would keep every other VM pending too, for as long as this one is.
            del self._plan.actions[before:]
            reason = f"The scheduler failed on this VM: {error!r}"
        if reason:
            self._plan.reasons |= {member.id: reason for member in party}

    def _read_vms(self, call: Element) -> Iterator[Vm]:
        allowances = {text(each, "ID"): each for each in call.iterfind("REQUIREMENTS/VM")}
        for element in call.iterfind("VM_POOL/VM"):
            name = text(element, "ID")
            if name in allowances and waiting.is_waiting(element, allowances[name]):
                warnings: list[str] = []
                try:
                    yield waiting.read(element, allowances[name], self._options, warnings.append)
                except ValueError as error:
                    self._plan.reasons[name] = f"Cannot read the VM: {explain(error)}"
                self._plan.warnings += [f"{name} {warning}" for warning in warnings]

    def _place(self, party: list[Vm], anchors: set[str]) -> str | None:
        """Give all these VMs one host, or return why there is none."""
        names = {vm.id for vm in party}
        for vm in party:
            if (role := self._roles.get(vm.id)) and role.repels(names - {vm.id}):
                return f"Role {role.name} is both affined and anti-affined to the same VMs"
        hosts = party[0].hosts & self._cloud.hosts.keys()
        stopped: Counter[str] = Counter()
        for rule, barred in self._bars(party, frozenset(hosts), anchors):
            stopped[rule] += len(hosts & barred)
            hosts -= barred
        needs = [self._cloud.needs(vm, self._options.different_networks) for vm in party]
        for alike in self._cloud.alike(party, hosts):
            try:
                self._cloud.check([need for on in needs for need in on(min(alike))])
            except ShortageError as shortage:
                stopped[str(shortage)] += len(alike)
                hosts -= alike
        if not hosts:
            return _refusal(len(party), stopped)

        best = self._cloud.ranking.best(party[0].rank, hosts)
        for vm, needs_on in zip(party, needs, strict=True):
            host = self._engine.place(vm.request, best)
            best = {host}
            store, networks = self._cloud.take(vm, host, needs_on(host))
            operation = "migrate" if vm.migrates else "deploy"
            self._plan.actions.append(Action(vm.id, operation, host, store, networks))
            self._given[vm.id] = host
            # A VM that migrates still counts where it is: its move may fail.
            self._whereabouts[vm.id].add(host)
        return None

    def _bars(
        self, party: list[Vm], hosts: frozenset[str], anchors: set[str]
    ) -> Iterator[tuple[str, set[str]]]:
        for vm in party:
            yield f"requirements of VM {vm.id}", set(hosts - vm.hosts)
            yield "CURRENT_VMS", {self._given[other] for other in vm.watches & self._given.keys()}
            if role := self._roles.get(vm.id):
                yield from role.bars(vm.id, set(hosts), anchors, self._whereabouts)
        yield from self._engine.bars([vm.request for vm in party])


def _refusal(party: int, stopped: Counter[str]) -> str:
    """The rules that the hosts got furthest with come first. It names no host, for tenants."""
    lead = f"No host fits {party} affined VMs" if party > 1 else "No host fits"
    causes = [f"{rule} ({n} host{'s' * (n > 1)})" for rule, n in reversed(stopped.items()) if n]
    return f"{lead}: {'; '.join(causes) or 'the driver could not read any that is allowed'}"
