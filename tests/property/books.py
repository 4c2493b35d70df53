"""The ledger as its readers see it, checked by arithmetic of the tests' own."""

from collections import Counter

from conductor.api import views
from conductor.service import governing
from scheduler_worker.ledger import instances, owners
from scheduler_worker.ledger.site import policy_in, read, rules_in
from tests.property import reference
from tests.property.reference import exact
from tests.property.reference_moves import keeps


def sites(vm):
    return [vm, vm["moving_to"]] if vm["moving_to"] else [vm]


def charges(vm):
    """By owner and resource, the most that either of its sites needs."""
    most = Counter()
    for site in sites(vm):
        amounts = Counter()
        for resource, amount in {**site["resources"], "instances": 1}.items():
            amounts[site["pools"].get(resource, site["host"]), resource] = exact(amount)
            amounts[vm["project"], resource] = exact(amount)
        most |= amounts
    if vm["expires"]:
        most[vm["host"], "builds"] = 1
    return most


class Books:
    """Hosts, pools and projects have distinct names here, so a name is enough for an owner."""

    def __init__(self, ledger):
        stored = read(ledger)
        self.max_builds = (policy_in(stored) or ledger.settings).max_builds_per_host
        self.rules = [governing.view(rule) for rule in rules_in(stored)]
        found = instances.page(ledger, 0, 10_000)[0]
        # Any write moves `since`, such as an edit or a host's new domain.
        self.vms = {n: views.instance(n, vm) | {"since": None} for n, vm in found.items()}
        self.hosts, self.pools, self.quotas = (
            {each.get("name") or each["project"]: each for each in map(views.owner, page)}
            for page, _ in (
                owners.page(ledger, k, None, 99) for k in ("host/", "pool/", "project/")
            )
        )
        self.usage = sum(map(charges, self.vms.values()), Counter())

    def holdings(self):
        """For each VM its claim and sites."""
        fields = ("host", "resources", "pools")
        return {
            name: (vm["claim"], [{field: site[field] for field in fields} for site in sites(vm)])
            for name, vm in self.vms.items()
        }

    def check_counters(self):
        counted = Counter()
        for name, owner in (self.hosts | self.pools | self.quotas).items():
            counted.update({(name, each): exact(amount) for each, amount in owner["used"].items()})
        for name, host in self.hosts.items():
            counted[name, "instances"] = host["instances"]
            counted[name, "builds"] = host["builds"]
        summed = self.usage.copy()
        for name, vm in self.vms.items():
            if vm["moving_to"]:
                # A held VM stays a build while it moves, which its record does not show.
                summed[vm["host"], "builds"] = counted[vm["host"], "builds"]
            assert {site["host"] for site in sites(vm)} <= self.hosts.keys(), name
        unlimited = {vm["project"] for vm in self.vms.values()} - self.quotas.keys()
        assert counted == Counter({k: n for k, n in summed.items() if k[0] not in unlimited})

    def check_claims(self, before, asked):
        """What a commit has added since `before` keeps every limit and every hard rule."""
        for owner, resource in self.usage - before.usage:
            limit = self._limit(owner, resource)
            assert limit is None or self.usage[owner, resource] <= limit, (owner, resource)
        for name, vm in self.vms.items():
            if name in before.vms and before.vms[name]["claim"] == vm["claim"]:
                continue
            site = sites(vm)[-1]
            host = self.hosts[site["host"]]
            request = asked[vm["claim"]]
            grows = any(n > vm["resources"].get(r, 0) for r, n in site["resources"].items())
            if request.action == "resize" and site["host"] == vm["host"] and not grows:
                continue
            assert host["state"] == "ready"
            state = reference.State(self.hosts, self.pools, rules=self.rules)
            wanted = vm | {"resources": site["resources"], "action": request.action}
            if request.replace_rules:
                wanted |= {"constraints": [], "labels": request.labels or vm["labels"]}
            assert not list(reference.objections(state, wanted, host)), name
            for rule in reference.site_rules(state, wanted) if vm["moving_to"] else ():
                sizes = {"resources": dict.fromkeys(vm["resources"], 0) | site["resources"]}
                assert all(keeps(state, vm, sizes, each, host) for each in rule["keep"]), name
            for group in vm["groups"]:
                self._check_group(vm, group, before)

    def _limit(self, owner, resource):
        if resource == "builds":
            return self.max_builds
        if owner in self.quotas:
            limit = self.quotas[owner]["limits"].get(resource)
            return limit and exact(limit)
        stock = (self.hosts | self.pools).get(owner, {"inventory": {}})["inventory"].get(resource)
        return reference.capacity(stock) if stock and stock["enforced"] else None

    def _domains(self, vm, group):
        return [reference.domain(self.hosts[site["host"]], group) for site in sites(vm)]

    def _members(self, project, group):
        """Each member that is in a domain, with its domains and its partition label."""
        return [
            (vm, self._domains(vm, group), theirs.get("partition"))
            for vm in self.vms.values()
            for theirs in vm["groups"]
            if (vm["project"], theirs["name"]) == (project, group["name"])
            and any(self._domains(vm, group))
        ]

    def _check_group(self, vm, group, before):
        *source, domain = self._domains(vm, group)
        if source == [domain]:
            return
        members = self._members(vm["project"], group)
        here = [label for _, domains, label in members if domain in domains]
        if group["policy"] == "anti-affinity":
            assert len(here) <= group["max_per_domain"], group
        elif group["policy"] == "partition":
            assert set(here) == {group["partition"]}, group
        elif group["policy"] == "affinity":
            together = all(domains[-1] == domain for _, domains, _ in members)
            # Adoption, or confirming half of a move, may have left the group split already.
            occupied = any(
                domain in domains and other["instance_id"] != vm["instance_id"]
                for other, domains, _ in before._members(vm["project"], group)
            )
            assert together or occupied, group
