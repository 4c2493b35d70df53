"""The placement engine, on the hosts of one call, which it knows by their OpenNebula IDs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from conductor.clouds.opennebula.driver.cloud import Machine
from conductor.clouds.opennebula.driver.options import Options
from scheduler_worker.contract import Request
from scheduler_worker.engine.explain.verdicts import Verdicts
from scheduler_worker.engine.placement.demands import demands, in_milli
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.engine.state.allocation import HOST
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World

_WORDS = {"vcpu": "not enough CPU", "memory_mb": "not enough memory"}


class Engine:
    def __init__(self, hosts: Mapping[str, Machine], options: Options) -> None:
        fleet = Fleet()
        fleet.define({host.definition.name: host.definition for host in hosts.values()}, {})
        fleet.charge({HOST + h.definition.name: in_milli(h.usage) for h in hosts.values()})
        fleet.tick(0)
        self.world = World(fleet, options.policy)
        ids = {host.definition.name: key for key, host in hosts.items()}
        self.ids = {name: ids[name] for name in fleet.hosts.names}

    def bars(self, requests: list[Request]) -> Iterator[tuple[str, set[str]]]:
        """Each rule, with the hosts that it keeps from taking all these VMs at once."""
        barred = defaultdict(set)
        total: Counter[str] = Counter()
        for request in requests:
            [demand] = demands(request, self.world)
            total.update(demand.resources)
            rules = Verdicts(demand, self.world).texts()
            for host, rule in zip(self.ids.values(), rules, strict=True):
                if rule:
                    barred[rule].add(host)
        for resource, amount in total.items():
            spare = self.world.fleet.hosts.column(resource).spare().tolist()
            hosts = zip(self.ids.values(), spare, strict=True)
            barred[resource] |= {host for host, left in hosts if left < amount}
        for rule, stopped in barred.items():
            yield _WORDS.get(rule, rule), stopped

    def place(self, request: Request, among: set[str]) -> str:
        """Charge the VM to the best of these hosts, none of which is barred."""
        others = {name: "rank" for name, key in self.ids.items() if key not in among}
        [choice] = Planner(self.world).plan(request, others).choices
        return self.ids[choice.site["host"]]
