"""Site rules and the policy."""

from fastapi import APIRouter, Response

from conductor.api.gate import OPERATORS, READERS, By
from conductor.api.problems import answer
from conductor.api.reading import StrictRoute
from conductor.api.shapes import Page, PathName, returns
from conductor.service import governing
from conductor.service.conductor import Conductor
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.site import Policy, PolicyStatus, Rule, RuleReport
from scheduler_worker.ledger import site
from scheduler_worker.ledger.policy import check_policy, record_of
from scheduler_worker.ledger.site import POLICY, RULE


def routes(conductor: Conductor) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["rules"], route_class=StrictRoute)
    cell, ledger = conductor.cell, conductor.cell.ledger

    @router.get("/rules", dependencies=READERS, responses=returns(Page[Rule]))
    def list_rules() -> Response:
        items = [governing.view(rule) for rule in site.rules_in(site.read(ledger))]
        return answer({"items": items, "next": None})

    @router.get("/rules/{name}", dependencies=READERS, responses=returns(Rule))
    def get_rule(name: PathName) -> Response:
        return answer(governing.view(site.rule(ledger, name)))

    @router.put("/rules/{name}", dependencies=OPERATORS, responses=returns(RuleReport))
    def put_rule(name: PathName, rule: Rule, by: By, dry_run: bool = False) -> Response:
        """It binds every decision from now on. The answer counts the VMs that are against it."""
        if rule.name not in (None, name):
            raise InvalidRequestError(f"name: is {rule.name}, but the path says {name}")
        named = rule.model_copy(update={"name": name})
        return answer(governing.put_rule(cell, named, by, dry_run=dry_run))

    @router.delete("/rules/{name}", dependencies=OPERATORS, status_code=204)
    def delete_rule(name: PathName, by: By) -> Response:
        site.delete(ledger, RULE + name, by)
        return Response(status_code=204)

    @router.get("/policy", dependencies=READERS, responses=returns(PolicyStatus))
    def get_policy() -> Response:
        stored = site.policy_in(site.read(ledger, POLICY))
        return answer((stored or record_of(cell.settings)).model_dump() | {"stored": bool(stored)})

    @router.put("/policy", dependencies=OPERATORS, responses=returns(PolicyStatus))
    def put_policy(policy: Policy, by: By) -> Response:
        """It replaces every process's own settings, with no restart."""
        check_policy(policy)
        site.store(ledger, policy, by)
        return answer(policy.model_dump() | {"stored": True})

    @router.delete("/policy", dependencies=OPERATORS, status_code=204)
    def delete_policy(by: By) -> Response:
        """Each process follows its own settings again."""
        site.delete(ledger, POLICY, by)
        return Response(status_code=204)

    return router
