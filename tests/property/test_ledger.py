"""Every operation on a real ledger, in any order, with repeats, late calls and stale plans."""

from collections import Counter
from contextlib import suppress

from hypothesis import Phase, seed, settings
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from conductor.service.adopting import adopt
from conductor.service.editing import edit
from scheduler_worker.contract import Adoption, Host, Policy, Pool, Quota, Request, Rule
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.hosts import Heartbeat
from scheduler_worker.ledger import ConflictError, NotFoundError, instances, owners, requests, site
from scheduler_worker.ledger.maintenance.audit import audit
from scheduler_worker.ledger.maintenance.findings import DRIFT
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.policy import policy_of
from tests.property import generators
from tests.property.books import Books
from tests.property.generators import seeds
from tests.property.operating import Operating
from tests.property.rig import WORKERS, Rig

HOSTS = [f"h{number}" for number in range(6)]
VMS = [f"vm{number}" for number in range(12)]
BRIEF = 0.001
LEFT_BEHIND = (
    "allocations",
    "groups",
    "places:",
    "occupancy:",
    "residents:",
    "holds",
    "pending",
    "by_instance",
)
LEFT_BEHIND += ("waiting", "deadlines", "accepted", "queued", "sent")


class Operations(Operating, RuleBasedStateMachine):
    def __init__(self, redis_url, seen):
        super().__init__()
        self.rig = Rig(redis_url)
        self.ledger, self.rig.seen, self.seen = self.rig.ledger, seen, seen
        self.claims = []
        """Every instance and request ID that was ever sent, for late calls."""

    @initialize(rng=seeds)
    def start(self, rng):
        self.groups = rng.sample(generators.GROUPS, 3)
        hosts = {f"host/{name}": Host(**generators.host(rng, name)) for name in HOSTS}
        pools = {f"pool/{name}": Pool(**generators.pool(rng, name)) for name in generators.POOLS}
        quotas = {"project/web": Quota(limits={"vcpu": rng.choice([6, 12, 24])})}
        owners.define(self.ledger, hosts | pools | quotas)
        for _ in range(3):
            self.books = Books(self.ledger)
            self.place(rng)

    @rule(rng=seeds)
    def place(self, rng):
        for _ in range(rng.randint(1, 3)):
            names = [name for name in VMS if name not in self.books.vms or rng.random() < 0.1]
            ids = rng.sample(names, min(len(names), rng.choice([1, 1, 2, 3]))) or VMS[:1]
            hold = generators.some(rng, {"hold_s": (0.2, [BRIEF])})
            self.submit(rng, generators.request(rng, ids, self.groups) | hold)
        self.work(rng)

    @rule(rng=seeds)
    def move_resize_or_retry(self, rng):
        for _ in range(rng.randint(1, 2)):
            name, claim = self.some_claim(rng)
            action, vms = rng.choice(["move", "resize", "retry"]), self.books.vms
            ids = {name}
            if name in vms and rng.random() < 0.4:
                ours = [each for each in vms if vms[each]["project"] == vms[name]["project"]]
                ids |= {each for each in ours if vms[each]["groups"] == vms[name]["groups"]}
                ids |= generators.subset(rng, sorted(ours), 0.15)
            request = {"action": action, "instance_ids": sorted(ids)}
            if action == "resize":
                request["resources"] = generators.resources(rng)
                if rng.random() < 0.3:
                    request |= {"replace_rules": True, "labels": generators.labels(rng)}
            if action == "retry":
                request |= generators.some(rng, {"claim": (0.5, [claim]), "hold_s": (0.3, [600])})
            self.submit(rng, request)
        self.work(rng)

    @rule(rng=seeds)
    def work(self, rng):
        """A worker commits what it planned some steps ago, or plans and may commit at once."""
        for worker in rng.sample(WORKERS, 2):
            if worker not in self.rig.plans:
                self.rig.plan(worker, rng.randint(1, 4))
            if rng.random() < 0.6:
                self.rig.commit(worker)

    @rule(rng=seeds)
    def deliver_again(self, rng):
        self.rig.queue.insert(0, rng.choice(self.rig.ever_sent))
        self.rig.send(*requests.offer(self.ledger, requests.waiting_line(self.ledger)[:2], 9)[0])
        self.work(rng)

    @rule(rng=seeds)
    def confirm_or_abort(self, rng):
        moving = [vm for vm in self.books.vms.values() if vm["moving_to"]]
        name, claim = self.some_claim(rng, moving)
        how, expected = rng.choice(["confirm", "abort"]), self.books.holdings()
        newest, sites = expected.get(name, (None, []))
        ends_a_move = len(sites) == 2 and claim == newest
        for _ in range(2):
            with suppress(*(() if ends_a_move else (ConflictError, NotFoundError))):
                instances.settle(self.ledger, how, name, claim)
        found = Books(self.ledger).holdings()
        if ends_a_move:
            self.seen[how] += 1
            assert found.pop(name)[1] == [expected.pop(name)[1][how == "confirm"]]
        assert found == expected

    @rule(rng=seeds)
    def release(self, rng):
        name, claim = self.some_claim(rng)
        claim, expected = rng.choice([claim, None]), self.books.holdings()
        instances.release(self.ledger, [instances.Release(name, claim)] * rng.randint(1, 2))
        if name in expected and claim in (None, expected[name][0]):
            del expected[name]
        assert Books(self.ledger).holdings() == expected

    @rule(rng=seeds)
    def cancel_and_expire(self, rng):
        with suppress(NotFoundError):
            event, _ = requests.cancel(self.ledger, rng.choice(self.claims[-6:])[1])
            self.rig.note_finished([event["request_id"]])
        expired = {name for name, _ in instances.expire(self.ledger, 99)}
        assert all(self.books.vms[name]["state"] == "held" for name in expired)
        assert Books(self.ledger).vms == {
            n: v for n, v in self.books.vms.items() if n not in expired
        }
        self.seen["expired"] += len(expired)

    @rule(rng=seeds)
    def adopt(self, rng):
        wanted = generators.request(rng, [], self.groups)
        fields = {key: wanted[key] for key in ("project", "resources", "groups")}
        vms = {rng.choice(VMS): Adoption(host=rng.choice(HOSTS), **fields)}
        with suppress(InvalidRequestError):
            self.seen.update(adopt(self.rig.cell, vms, "replace").values())
            assert {*adopt(self.rig.cell, vms, "replace").values()} <= {"unchanged", "kept"}

    @rule(rng=seeds)
    def change_the_fleet(self, rng):
        host, pool = rng.choice(HOSTS), rng.choice(generators.POOLS)
        project = f"project/{rng.choice(generators.PROJECTS)}"
        definitions = {
            f"host/{host}": Host(**generators.host(rng, host)),
            f"pool/{pool}": Pool(**generators.pool(rng, pool)),
            project: Quota(limits=generators.quota(rng)),
        }
        owner = rng.choice(list(definitions))
        with suppress(ConflictError, NotFoundError):
            match rng.choice(["define", "define", "remove", "cordon", "report"]):
                case "define":
                    owners.define(self.ledger, {owner: definitions[owner]})
                case "remove":
                    owners.remove(self.ledger, owner)
                case "cordon":
                    owners.cordon(self.ledger, host, rng.choice(["repair", "repair", None]))
                case "report":
                    beat = Heartbeat(free=generators.resources(rng))
                    owners.heartbeats(self.ledger, [(f"host/{host}", beat), (f"pool/{pool}", beat)])
        assert Books(self.ledger).vms == self.books.vms

    @rule(rng=seeds)
    def govern(self, rng):
        """Often between a worker's plan and its commit."""
        name = rng.choice("xyz")
        match rng.choice(["rule", "rule", "rule", "delete", "policy"]):
            case "rule":
                site.store(self.ledger, Rule(**generators.site_rule(rng, name)), "test")
            case "delete":
                site.delete(self.ledger, rng.choice([site.RULE + name, site.POLICY]), "test")
            case "policy":
                site.store(self.ledger, Policy(max_builds_per_host=rng.choice([1, None])), "test")
        self.work(rng)

    @rule(rng=seeds)
    def edit(self, rng):
        name, wanted = self.some_claim(rng)[0], generators.request(rng, [], self.groups)
        patch = {key: wanted[key] for key in rng.sample(["project", "groups", "labels"], 2)}
        expected = dict(self.books.vms)
        with suppress(InvalidRequestError, NotFoundError):
            edit(self.rig.cell, name, patch, "test")
            self.seen["edited"] += 1
            groups = [{"max_per_domain": 1} | each for each in patch.get("groups", ())]
            edited = {"labels": expected[name]["labels"] | wanted["labels"], "groups": groups}
            expected[name] = expected[name] | {key: (patch | edited)[key] for key in patch}
        assert Books(self.ledger).vms == expected

    @invariant()
    def usage_is_the_sum_of_the_allocations(self):
        self.books = Books(self.ledger)
        self.books.check_counters()

    @rule()
    def the_audit_is_clean(self):
        snapshot = take_snapshot(self.ledger)
        findings = audit(self.ledger, snapshot, snapshot.world(policy_of(self.ledger.settings)), 0)
        assert [finding for finding in findings if finding.kind in DRIFT] == []

    def teardown(self):
        for worker in WORKERS:
            self.rig.commit(worker)
        self.the_audit_is_clean()
        instances.release(self.ledger, [instances.Release(name) for name in VMS])
        accounts = take_snapshot(self.ledger).hashes["accounts"]
        assert [owner for owner, account in accounts.items() if account.get("used")] == []
        keys = [key.decode() for key in self.ledger.client.keys(self.ledger.key("*"))]
        assert [key for key in keys if key.partition(":")[2].startswith(LEFT_BEHIND)] == []
        self.ledger.client.delete(*keys)
        self.ledger.close()

    def submit(self, rng, fields):
        wait = generators.some(rng, {"wait_s": (0.25, [600])})
        request = Request(request_id=f"req{len(self.claims)}", **fields, **wait)
        self.claims += [(name, request.request_id) for name in request.instance_ids]
        if rng.random() < 0.8:
            self.rig.send(*requests.accept(self.ledger, [request] * rng.randint(1, 2))[1])
        else:
            self.rig.send([request.canonical()], None)

    def some_claim(self, rng, preferred=()):
        """Mostly an instance's newest claim; else an old one, as a late call would bring."""
        vms = sorted(preferred or self.books.vms.values(), key=lambda vm: vm["instance_id"])
        if vms and rng.random() < 0.75:
            vm = rng.choice(vms)
            return vm["instance_id"], vm["claim"] or "adopted"
        return rng.choice(self.claims)


def test_no_order_of_operations_unbalances_the_ledger(redis_server):
    seen = Counter()
    kinds = {"place", "move", "resize", "retry", "confirm", "abort", "cancelled", "expired"}
    kinds |= {"waiting", "repeat", "planned again", "created", "quota_exceeded", "group_rule"}
    kinds |= {"drain", "evacuation", "edited"}
    # Past ten runs Hypothesis mostly varies earlier ones, so it gets a new seed instead.
    # A step is drawn from a seed too, and shrinking that would only take minutes.
    budget = settings(
        max_examples=10, stateful_step_count=30, phases=[Phase.generate], report_multiple_bugs=False
    )
    for number in range(1, 9):
        machine = seed(number)(lambda: Operations(redis_server.url, seen))
        run_state_machine_as_test(machine, settings=budget)
        if number >= 2 and kinds <= (+seen).keys():
            return
    raise AssertionError(f"No run reached {kinds - (+seen).keys()}")
