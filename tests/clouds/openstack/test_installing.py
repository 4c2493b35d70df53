import subprocess
import sys


def test_the_extra_installs_beside_nova_without_conflict():
    done = subprocess.run([sys.executable, "-m", "pip", "check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
