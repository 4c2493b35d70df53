"""What the parts of a request cost, in units of about a microsecond.

A cost follows from the request and the fleet alone, as if nothing were cached. So it is known
before the work is done, and the same question always gets the same answer.
`python -m tests.benchmarks.costs` compares these estimates with the time really taken.
"""

from collections.abc import Sequence

from scheduler_worker.contract.constraints import Constraint
from scheduler_worker.contract.patterns import PATTERN_OPS, compiled
from scheduler_worker.engine.explain.warnings import MOST_HINTS
from scheduler_worker.engine.placement import hardware_costs
from scheduler_worker.engine.rules.demand import Condition, Demand
from scheduler_worker.engine.rules.hardware.need import Need, need_of
from scheduler_worker.engine.rules.suppliers import tested_resource
from scheduler_worker.engine.rules.waste.sample import MOST_WEIGHED
from scheduler_worker.engine.state.attributes import Census
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.mix import MOST_KINDS

_A_HINT = 8000


def of_reading(attribute: str, fleet: Fleet) -> int:
    """Of gathering an attribute's value from every host."""
    return 2 * len(fleet.hosts) if fleet.has_attribute(attribute) else 0


def of_parsing(characters: int) -> int:
    """Of reading rules from JSON."""
    return characters // 5


def of_hints(unknown_names: int) -> int:
    """Of finding the nearest known name for those that no host has."""
    return _A_HINT * min(unknown_names, MOST_HINTS)


def of_resource(resource: str, fleet: Fleet) -> int:
    """Of making its column, and of explaining a refusal by it."""
    is_stocked = resource in fleet.hosts.resources or resource in fleet.pools.resources
    return 30 + (len(fleet.hosts) + len(fleet.pools)) // (3 if is_stocked else 50)


def of_condition(condition: Condition, fleet: Fleet) -> int:
    """Of finding the hosts that meet it."""
    tests = sum(_of_test(test, fleet) for test in condition.constraint.tests())
    if tested_resource(condition, fleet):
        reading = 2 * len(fleet.pools) * sum(1 for _ in condition.constraint.tests())
        tests += reading + of_condition(condition, fleet.pools_as_hosts())
    return tests + of_parsing(len(condition.id))


def of_choice(demand: Demand, fleet: Fleet) -> int:
    """Of choosing a host for one instance, and committing its claim and its groups' places."""
    hosts = len(fleet.hosts)
    pooled = len(demand.resources.keys() & fleet.pools.resources) if fleet.pools.names else 0
    return (
        80
        + hosts // 200
        + len(demand.resources) * (6 + hosts // 5000 + len(fleet.hosts.low) // 10)
        + pooled * (25 + hosts // 5000 + len(fleet.pools) // 100)
        + pooled * len(demand.constraints) * (4 if fleet.pool_attributes else 0)
        + len(demand.groups) * (80 + hosts // 1000)
        + (hosts // 200 if demand.groups or demand.preferences else 0)
        + len(demand.preferences)
        + of_hardware(demand, fleet)
        + (of_waste(fleet) if demand.strategy == "least-waste" else 0)
        + len(demand.excluded) // 4
        + len(demand.keep) * (10 + hosts // 500)
        + sum(_of_showing(each, fleet) for each in demand.constraints)
    )


def of_choices(demands: Sequence[Demand], fleet: Fleet) -> int:
    if demands[0].action == "place":  # its instances are alike
        return len(demands) * of_choice(demands[0], fleet)
    return sum(of_choice(demand, fleet) for demand in demands)


def of_waste(fleet: Fleet) -> int:
    """Of weighing hosts for one instance by `least-waste`, with as many kinds of VM as it reads."""

    def count() -> int:
        shapes = fleet.hardware.blocks
        widest = max([0, *((2 + nodes) * (3 * nodes + devices) for nodes, _, devices in shapes)])
        cells = min(len(fleet.hosts), MOST_WEIGHED) * MOST_KINDS * (16 + widest)
        return 200 * (1 + len(shapes)) + len(fleet.hosts) // 40 + cells // 1000

    return fleet.cached("cost of waste", count)


def of_verdicts(demand: Demand, fleet: Fleet) -> int:
    """Of finding, for every host, the rule that stops it."""
    checks = 6 + 6 * len(demand.resources) + len(demand.constraints) + 3 * len(demand.groups)
    checks += len(demand.keep)
    return checks * (8 + len(fleet.hosts) // 2000) + 8 * of_hardware(demand, fleet)


def of_counting(demand: Demand, fleet: Fleet) -> int:
    """Of working out how many such VMs each domain and pool could take."""
    pooled = len(demand.resources.keys() & fleet.pools.resources)
    on_hardware = 10 * of_hardware(demand, fleet)
    return (1 + len(demand.groups) + 3 * pooled) * (100 + len(fleet.hosts) // 10) + on_hardware


def of_hardware(demand: Demand, fleet: Fleet) -> int:
    """Of finding the hosts whose nodes and devices would do, and a place in one."""
    if not (need := need_of(demand, fleet)):
        return 0
    return fleet.cached(("cost of", need), lambda: hardware_costs.of_need(need, fleet))


def of_device_tests(need: Need, fleet: Fleet) -> int:
    """Of finding the devices of its kinds that meet its constraints."""
    return fleet.cached(("cost of device tests", need), lambda: _of_device_tests(need, fleet))


def _of_device_tests(need: Need, fleet: Fleet) -> int:
    models = fleet.device_models
    conditions = [each for rule in need.devices for each in rule.constraints]
    names = {str(test.attribute) for each in conditions for test in each.constraint.tests()}
    return (
        hardware_costs.of_sorting_devices(need, fleet)
        + of_hints(sum(not models.has_attribute(name) for name in names))
        + sum(of_reading(name, models) for name in names)
        + sum(of_condition(each, models) for each in conditions)
    )


def of_obstacles(demand: Demand, fleet: Fleet) -> int:
    """Of finding what each host lacks, and putting the hosts in that order."""
    return of_verdicts(demand, fleet) + (2 + len(demand.resources)) * (10 + len(fleet.hosts) // 50)


def of_reading_vms(count: int) -> int:
    """Of fetching one host's VMs from the ledger."""
    return 400 + 15 * count


def of_setting_aside(entries: int) -> int:
    """Of taking VMs, reserved places or places in groups out of a world, and putting them back."""
    return 30 * entries


def of_sizing(vms: int) -> int:
    """Of working out what a host would gain by the move of each of its VMs."""
    return 20 + 5 * vms


def of_moving(demands: Sequence[Demand], fleet: Fleet) -> int:
    """Of trying to move other VMs. Reading what they ask for takes twice as long as choosing."""
    rules = sum(of_condition(each, fleet) for demand in demands for each in demand.constraints)
    return 3 * of_choices(demands, fleet) + rules


def _of_test(test: Constraint, fleet: Fleet) -> int:
    values, items, characters, _ = _census(str(test.attribute), fleet)
    if test.op in PATTERN_OPS:
        matching = compiled(str(test.op), str(test.value)).cost(items, characters)
    elif test.op == "contains":
        operands = test.value if isinstance(test.value, list) else [test.value]
        matching = items // 20 + items * sum(not isinstance(each, str) for each in operands)
    else:
        matching = 0
    return 40 + len(fleet.hosts) // 100 + values + characters // 500 + matching


def _of_showing(condition: Condition, fleet: Fleet) -> int:
    """Each instance's explanation has the chosen host's values."""

    def count() -> int:
        tests = list(condition.constraint.tests())
        names = {str(test.attribute) for test in tests}
        long_lists = [n for name in names if (n := _census(name, fleet).longest_list) > 16]
        operands = len(condition.id) // 100 + len(tests)
        return 2 + 2 * len(tests) + sum(length // 8 + operands for length in long_lists)

    return fleet.cached(("cost of showing", condition), count)


def _census(attribute: str, fleet: Fleet) -> Census:
    return fleet.cached(("census", attribute), lambda: fleet.attribute(attribute).census())
