"""The loop that keeps one host defined, and says whether it is well."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from conductor.client import ApiError, Client
from conductor.clouds.libvirt import domains, hosts
from conductor.clouds.libvirt.hosts import Offer
from conductor.clouds.libvirt.machine import Machine, Storage, UnreadableError
from conductor.files.loading import parse_xml
from conductor.files.report import Report, explain
from scheduler_worker.contract import Adoption, Host
from scheduler_worker.contract.errors import printable
from scheduler_worker.runtime.logs import log

_LONGEST_REASON = 500


class Reading(NamedTuple):
    """A machine in the contract's terms."""

    host: Host
    domains: dict[str, str]
    """The XML of each, by instance ID."""
    storage: Storage | None
    warnings: list[str]

    @classmethod
    def of(cls, machine: Machine, offer: Offer, by_uuid: bool) -> "Reading":
        try:
            found = {domains.instance_id(parse_xml(xml), by_uuid): xml for xml in machine.domains}
            host = hosts.host(machine, offer)
        except ValueError as error:
            raise UnreadableError(f"cannot define the host: {explain(error)}") from None
        warnings = [f"libvirt lists no device {each}" for each in hosts.absent(offer, host)]
        return cls(host, dict(sorted(found.items())), machine.storage, warnings)

    def adoptions(self) -> tuple[dict[str, Adoption], list[str]]:
        """By instance ID, with any warnings. Raises BadInput."""
        report, found = Report(), {}
        for name, xml in self.domains.items():
            with report.at(f"domain {name}") as warn:
                found[name] = domains.adoption(parse_xml(xml), self.host, self.storage, warn)
        return found, self.warnings + report.finish()


class Agent:
    def __init__(
        self, client: Client, name: str, read: Callable[[], Reading], patience_s: float
    ) -> None:
        self._client, self._name, self._read, self._patience_s = client, name, read, patience_s
        self._pending: Future[Reading] | None = None
        self._defined: Host | None = None
        self._trouble: str | None = None
        """What was last logged, so that a fault that lasts takes one line."""

    def run(self, interval_s: float, stop: threading.Event) -> None:
        while not stop.is_set():
            self.beat()
            stop.wait(interval_s)

    def beat(self) -> None:
        """Report once. Raises ApiError only for a refused token, which waiting does not mend."""
        try:
            trouble = self._report()
        except ApiError as error:
            if error.status in (401, 403):
                raise
            self._defined = None  # the ledger may come back as it was some time ago
            trouble = f"not reported: {error}"
        if trouble != self._trouble:
            if trouble:
                log.warning("the host is in trouble", host=self._name, reason=trouble)
            else:
                log.info("the host is healthy", host=self._name)
        self._trouble = trouble

    def _report(self) -> str:
        """Why the host is not healthy, or nothing."""
        try:
            self._report_healthy(self._reading())
            return ""
        except UnreadableError as error:
            reason = str(error)
        except ApiError as error:
            if error.status not in (400, 409, 413, 422):
                raise
            reason = f"the conductor refuses its report: {error}"
        reason = printable(reason)[:_LONGEST_REASON]
        try:
            # With no list of VMs: an empty one would have the audit take them all for gone.
            self._client.heartbeat(self._name, healthy=False, reason=reason)
        except ApiError as error:
            if error.status != 404:  # a host that was never defined takes no VM anyway
                raise
        return reason

    def _report_healthy(self, reading: Reading) -> None:
        free = {"disk_gb": reading.storage.free // hosts.GIB} if reading.storage else None
        if reading.host == self._defined:
            try:
                return self._client.heartbeat(self._name, free, list(reading.domains))
            except ApiError as error:
                if error.status != 404:
                    raise
        status = self._client.put_host(reading.host)
        self._defined = reading.host
        for warning in reading.warnings:
            log.warning(warning)
        if status.instances < len(reading.domains):
            log.warning(
                "some domains are not in the ledger, so their room may be given away;"
                " run `conductor agent --adopt`",
                domains=len(reading.domains),
                instances=status.instances,
            )
        return self._client.heartbeat(self._name, free, list(reading.domains))

    def _reading(self) -> Reading:
        """In a thread, one at a time: libvirt's calls have no timeout, and hang with its daemon."""

        def read(into: Future[Reading]) -> None:
            try:
                into.set_result(self._read())
            except Exception as error:
                into.set_exception(error)

        # An answer that came too late for its own beat is out of date.
        if self._pending is None or self._pending.done():
            self._pending = Future()
            threading.Thread(target=read, args=[self._pending], daemon=True).start()
        try:
            return self._pending.result(self._patience_s)
        except TimeoutError:
            raise UnreadableError("libvirt does not answer") from None
