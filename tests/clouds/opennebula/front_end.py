"""A private OpenNebula front end, linked together from a source tree, and set up by the manual."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
PROGRAMS = {
    "bin/oned": "src/nebula/oned",
    "lib/mads/onemonitord": "src/monitor/src/monitor/onemonitord",
    "var/remotes/scheduler/rank/place": "src/schedm_mad/remotes/rank/src/sched/place",
}
LINKS = PROGRAMS | {
    "etc/schedulers/rank.conf": "src/schedm_mad/remotes/rank/etc/rank.conf",
    "lib/mads/madcommon.sh": "src/mad/sh/madcommon.sh",
    "lib/mads/one_sched": "src/schedm_mad/one_sched",
    "lib/mads/one_sched.rb": "src/schedm_mad/one_sched.rb",
    "lib/mads/one_vmm_dummy": "src/vmm_mad/dummy/one_vmm_dummy",
    "lib/mads/one_vmm_dummy.rb": "src/vmm_mad/dummy/one_vmm_dummy.rb",
    "lib/mads/one_tm": "src/tm_mad/one_tm",
    "lib/mads/one_tm.rb": "src/tm_mad/one_tm.rb",
    "lib/mads/one_datastore": "src/datastore_mad/one_datastore",
    "lib/mads/one_datastore.rb": "src/datastore_mad/one_datastore.rb",
    "lib/mads/one_ipam": "src/ipamm_mad/one_ipam",
    "lib/mads/one_ipam.rb": "src/ipamm_mad/one_ipam.rb",
    "var/remotes/ipam/dummy": "src/ipamm_mad/remotes/dummy",
    "var/remotes/vnm/dummy": "src/vnm_mad/remotes/dummy",
    "lib/sh/scripts_common.sh": "src/mad/sh/scripts_common.sh",
    "var/remotes/scripts_common.sh": "src/mad/sh/scripts_common.sh",
    "var/remotes/tm/dummy": "src/tm_mad/dummy",
    "var/remotes/datastore/dummy": "src/datastore_mad/remotes/dummy",
    "var/remotes/scheduler/one_drs": "src/schedm_mad/remotes/one_drs",
}
RUBY_FOLDERS = ("src/mad/ruby", "src/oca/ruby", "src/cli")


class FrontEnd:
    def __init__(self, source, home):
        self.source, self.home = source, home
        for link, target in LINKS.items():
            (home / link).parent.mkdir(parents=True, exist_ok=True)
            (home / link).symlink_to(source / target)
        self.write("etc/oned.conf", (source / "share/etc/oned.conf").read_text())
        self.write("etc/defaultrc", "PRIORITY=0\n")
        self.write("var/config", "SCRIPTS_REMOTE_DIR=/var/tmp/one\n")
        # The real one confines Ruby to the gems that OpenNebula's packages bring.
        self.write("lib/ruby/load_opennebula_paths.rb", "")
        driver = f"{shlex.quote(sys.executable)} -m conductor.clouds.opennebula.driver"
        self.write("opt/bin/scheduler-opennebula", f'#!/bin/sh\nexec {driver} "$@"\n')
        ruby = [home / "lib/ruby", *(source / folder for folder in RUBY_FOLDERS)]
        self.environment = {
            "ONE_LOCATION": str(home),
            "ONE_AUTH": str(home / "var/.one/one_auth"),
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "RUBYLIB": ":".join(map(str, ruby)),
        }

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)

    def run(self, command, given=""):
        return subprocess.run(
            command, input=given, env=self.environment, capture_output=True, text=True, check=True
        )

    def follow(self, heading):
        """Run the first commands under a heading of the manual, and return what they print."""
        section = (ROOT / "docs/opennebula.md").read_text().split(f"# {heading}\n")[1]
        script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
        script, restarts = re.subn(r"systemctl restart opennebula\n$", "", script)
        folders = {"/var/lib/one": "var", "/var/log/one": "var", "/etc/one": "etc"}
        for usual, ours in (folders | {"/opt/vm-scheduler": "opt"}).items():
            script = script.replace(usual, str(self.home / ours))
        printed = self.run(["sh", "-e", "-c", script]).stdout
        if restarts:
            self.restart()
        return printed

    def restart(self):
        """Nothing runs here but what a test starts."""

    def check_schema(self, name, document):
        """OpenNebula's schemas have a namespace that its documents leave out."""
        named = re.sub(
            r"<(\w+)>", r'<\1 xmlns="http://opennebula.org/XMLSchema">', document, count=1
        )
        schema = self.source / f"share/doc/xsd/{name}.xsd"
        self.run(["xmllint", "--nonet", "--noout", "--schema", schema, "-"], named)
